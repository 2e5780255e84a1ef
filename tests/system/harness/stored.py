"""Volumes in a directory, seen from the store's side, and files that can be found there."""

import random
from pathlib import Path
from typing import Any, Mapping, Union

from harness import trees
from harness.program import Argument, Berthfs


def noise(seed: int, size: int = 5000) -> bytes:
    """Bytes that do not compress, so that a plain volume stores them as they are."""
    return random.Random(seed).randbytes(size)


def packs(volume: str) -> list[Path]:
    return sorted(Path(volume).glob("packs/*/*"))


def holds(volume: str, content: bytes) -> bool:
    """Whether any pack has the start of some noise. A pack may be deleted meanwhile."""
    for pack in packs(volume):
        try:
            if content[:32] in pack.read_bytes():
                return True
        except FileNotFoundError:
            pass
    return False


def commit_files(berthfs: Berthfs, volume: str, files: Mapping[str, Union[str, bytes]],
                 *options: Argument) -> Any:
    """Makes one version through a mount, and returns the report."""
    mount = berthfs.mount(volume, *options)
    trees.write_files(mount.path, files)
    return mount.unmount()


def stored_files(berthfs: Berthfs, volume: str, *options: Argument) -> dict[str, bytes]:
    with berthfs.mount(volume, "--read-only", *options) as mount:
        return trees.read_files(mount.path)
