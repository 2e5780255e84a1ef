"""A mount and a plain directory that are put through the same steps, and must agree."""

import os
import shutil
import stat
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

from harness import syscalls, trees
from harness.program import Berthfs
from mount.operations import OLD, Actor, Chooser, Step


@dataclass
class Setting:
    options: tuple[str, ...] = ()
    # Restates the options' rules for a path, given as its names.
    in_scope: Callable[[list[str]], bool] = lambda names: True
    # Directories that only lead to what is included. One that was stored may stay when emptied.
    leads: Callable[[list[str]], bool] = lambda names: False
    idles: bool = False


def with_set_times_only(tree: trees.Tree) -> trees.Tree:
    return {name: {**entry, "mtime": entry["mtime"] if entry["mtime"] < OLD else "recent"}
            for name, entry in tree.items()}


def assert_alike(actual: trees.Tree, plain: trees.Tree, *ignore: str) -> None:
    trees.assert_same(with_set_times_only(actual), with_set_times_only(plain),
                      (*trees.PLACE_BOUND, *ignore))


def remove_keeping_times(path: Path) -> None:
    parent = path.parent.stat()
    if stat.S_ISDIR(path.lstat().st_mode):
        shutil.rmtree(path)
    else:
        path.unlink()
    os.utime(path.parent, ns=(parent.st_atime_ns, parent.st_mtime_ns))


class Model:
    """Takes an Actor's steps, and the events that are its own public methods.

    Reading a whole mount loads it, which would hide faults in what is loaded lazily. So it is read
    only now and then, and what was stored is read through a second mount.
    """

    def __init__(self, berthfs: Berthfs, volume: str, setting: Setting) -> None:
        self.setting = setting
        self.mount = berthfs.mount(volume, *setting.options)
        self.mounted = Actor(self.mount.path)
        self.plain = Actor(berthfs.new_directory("plain"))
        self.plain.top.chmod(self.mount.path.stat().st_mode)
        self.history: list[Step] = []

    def random_steps(self, seed: int, count: int) -> Iterator[Step]:
        chooser = Chooser(seed, self.plain)
        events = ["commit"] * 3 + ["remount"] * 3 + ["crash"] * 2 + ["forget"] * 3 + ["compare"]
        for number in range(1, count):
            if self.setting.idles and number % (count // 3 + 1) == 0:
                yield ("idle",)
            elif chooser.random.random() < 0.03:
                yield (chooser.random.choice(events),)
            else:
                yield chooser.step()
        yield ("compare",)
        yield ("finish",)

    def take(self, step: Step) -> None:
        self.history.append(step)
        if hasattr(self, step[0]):
            getattr(self, step[0])()
        else:
            expected, actual = self.plain.apply(step), self.mounted.apply(step)
            assert actual == expected, f"{step} gave {actual}, not {expected}"

    def close_handles(self) -> None:
        self.plain.close_all()
        self.mounted.close_all()

    def _kept(self, tree: trees.Tree, stored: trees.Tree) -> trees.Tree:
        names = {name for name in tree if name == "." or self.setting.in_scope(name.split("/"))}
        names |= {name for name in tree.keys() & stored.keys()
                  if tree[name]["mode"][0] == "d" and self.setting.leads(name.split("/"))}
        names |= {str(parent) for name in names for parent in Path(name).parents}
        return {name: tree[name] for name in names}

    def _stored(self) -> trees.Tree:
        return self.mount.berthfs.stored_tree(self.mount.volume)

    def _drop_what_is_out_of_scope(self, stored: trees.Tree) -> None:
        tree = trees.snapshot(self.plain.top)
        for name in sorted(tree.keys() - self._kept(tree, stored).keys(), reverse=True):
            remove_keeping_times(self.plain.top / name)

    def compare(self) -> None:
        assert_alike(self.mount.tree(), trees.snapshot(self.plain.top))

    def commit(self) -> None:
        self.mount.commit()
        plain, stored = trees.snapshot(self.plain.top), self._stored()
        kept = self._kept(plain, stored)
        assert_alike(stored, kept, *(() if kept == plain else ("links", "first_name")))

    def remount(self) -> None:
        self.close_handles()
        self.mount.remount()
        stored = self._stored()
        self._drop_what_is_out_of_scope(stored)
        assert_alike(stored, trees.snapshot(self.plain.top))

    def crash(self) -> None:
        syscalls.sync_everything(self.mount.path)
        self.mount.kill()
        self.close_handles()
        self.mount.resume()

    def forget(self) -> None:
        syscalls.forget_inodes(self.mount.path)

    def idle(self) -> None:
        """Long enough for quiet data to be staged."""
        time.sleep(5)

    def finish(self) -> None:
        self.close_handles()
        before = self.mount.tree()
        self.mount.unmount()
        stored = self._stored()
        kept = self._kept(before, stored)
        trees.assert_same(stored, kept,
                          ["extents"] if kept == before else ["extents", "links", "first_name"])
        self.mount.berthfs("verify", self.mount.volume)
