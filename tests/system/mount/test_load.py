"""Many threads at once, with commits, staging and eviction under way. Made for ThreadSanitizer."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import syscalls, trees
from mount.model import assert_alike
from mount.operations import Actor, Chooser

WORKERS = 4


def work(seed, plain, mounted):
    """Each worker has a directory of its own, so its results can still be predicted."""
    actors = Actor(plain), Actor(mounted)
    chooser = Chooser(seed, actors[0])
    try:
        for _ in range(200):
            step = chooser.step()
            assert actors[1].apply(step) == actors[0].apply(step), step
    finally:
        for actor in actors:
            actor.close_all()


def contend(seed, top):
    """All of these work on the same few names, so only the kinds of failure can be predicted."""
    actor = Actor(top)
    dice = random.Random(seed)
    for _ in range(400):
        one, other = (os.path.join(*dice.choices("ab", k=dice.randint(1, 3))) for _ in "12")
        step = dice.choice([("mkdir", one), ("rmdir", one), ("unlink", one), ("names", one),
                            ("replace", one, 2, 70000), ("read", one, 0, 99999),
                            ("truncate", one, 5), ("link", one, other), ("rename", one, other, 0)])
        result = actor.apply(step)
        assert not isinstance(result, str) or result in (
            "ENOENT", "EEXIST", "EISDIR", "ENOTDIR", "ENOTEMPTY", "EINVAL", "EPERM"), step


@pytest.mark.threads
def test_concurrent_work_comes_out_right(berthfs, volume, tmp_path):
    mount = berthfs.mount(volume, "--commit-interval", "1s", "--cache-size", "16M")
    for name in [*map(str, range(WORKERS)), "contended"]:
        (tmp_path / name).mkdir()
        (mount / name).mkdir()
    for round in range(2):
        with ThreadPoolExecutor(2 * WORKERS) as pool:
            jobs = [pool.submit(work, round * 10 + n, tmp_path / str(n), mount / str(n))
                    for n in range(WORKERS)]
            jobs += [pool.submit(contend, round * 10 + n, mount / "contended") for n in range(3)]
            while not all(job.done() for job in jobs):
                mount.commit()
                berthfs("diff", mount.path)
                syscalls.forget_inodes(mount.path)
        for job in jobs:
            job.result()
        before = mount.tree()
        mount.remount()
        trees.assert_same(berthfs.stored_tree(volume), before, ["extents"])
    for n in range(WORKERS):
        assert_alike(trees.snapshot(mount / str(n)), trees.snapshot(tmp_path / str(n)))
    mount.unmount()
    berthfs("verify", volume)
