"""A daemon under load is killed at seeded moments: nothing is mixed, and nothing synced is lost."""

import os
import random
import signal
import sys
import time

import pytest

from mount import workload

KILLS = int(os.environ.get("BERTHFS_KILLS", 36))
KILLS_A_VOLUME = 6


def kill_during_something(berthfs, mount, dice):
    """Returns the last step that the writer had synced."""
    writer = berthfs.start_tool(sys.executable, workload.__file__, "journal", cwd=mount.path)
    first = writer.stdout.readline()
    assert first, writer.stderr.read()
    time.sleep(dice.uniform(0, 0.3))
    during = dice.choice(["work", "commit", "commit", "unmount", "signal"])
    if during == "signal":
        mount.signal(signal.SIGTERM)
    client = {"commit": ["commit"], "unmount": ["unmount", "--force"]}.get(during)
    if client:
        client = berthfs.start(*client, mount.path)
    time.sleep(dice.uniform(0, 0.45) ** 2)
    mount.kill()
    writer.kill()
    if client:
        assert client.wait() in (0, 1, 5), client.stderr.read()
    print(f"killed during {during}")
    return int((first + writer.stdout.read()).split()[-1])


def kill_while_recovering(berthfs, mount, dice):
    recovery = berthfs.start("recover", mount.volume, "--cache-dir", mount.cache)
    time.sleep(dice.uniform(0, 0.1))
    recovery.kill()
    recovery.wait()


@pytest.mark.parametrize("seed", range(-(-KILLS // KILLS_A_VOLUME)))
def test_kills_mix_nothing_and_lose_nothing_synced(berthfs, request, seed):
    volume = request.getfixturevalue("s3_volume" if seed % 2 else "directory_volume")
    dice = random.Random(seed)
    small_cache = ["--cache-size", "16M"] if seed % 3 == 0 else []
    mount = berthfs.mount(volume, "--commit-interval", "1s", *small_cache)
    for _ in range(KILLS_A_VOLUME):
        synced = kill_during_something(berthfs, mount, dice)
        if dice.random() < 0.3:
            kill_while_recovering(berthfs, mount, dice)
        if dice.random() < 0.3:
            berthfs("recover", volume, "--cache-dir", mount.cache)
            mount.cache = berthfs.new_path("cache")
        mount.resume()
        assert workload.check_journal(mount.path) >= synced
    last = mount.unmount()
    assert last["branch"] == "main"
    berthfs("verify", volume)
    progress = []
    for version in range(1, last["version"] + 1):
        copy = berthfs.new_path("version")
        berthfs("get", volume, "/", copy, "--at", version)
        progress.append(workload.check_journal(copy))
    assert progress == sorted(progress) and progress[-1] >= synced
