"""A small tree with one of everything that a volume keeps, and what became of it."""

import os
import random
import stat
from pathlib import Path

from harness import trees
from harness.program import Argument, Berthfs

ODD_NAMES = ["new\nline", "back\\slash", "esc\x1b[2J", "caf\u00e9", "cafe\u0301", "-dash", "a b",
             "n" * 255, os.fsdecode(b"latin\xe9")]


def make_varied_tree(top: Path) -> Path:
    trees.write_files(top, {"empty": "", "src/deep/main.c": "int main;\n", "locked/inside": "x",
                            "large": random.Random(1).randbytes(2_500_000),
                            **{f"odd/{name}": name for name in ODD_NAMES}})
    (top / "nothing").mkdir()
    (top / "dangling").symlink_to("/no/such/place")
    (top / "relative").symlink_to("src/deep")
    os.link(top / "large", top / "src/second")
    os.link(top / "large", top / "locked/third")
    os.mkfifo(top / "pipe")
    with (top / "sparse").open("wb") as file:
        file.seek(1 << 20)
        file.write(b"m" * 4096)
        file.truncate(3 << 20)
    with (top / "hole").open("wb") as file:
        file.truncate(1 << 20)
    os.setxattr(top / "empty", "user.binary", b"\0\1\xff")
    os.setxattr(top / "src", "user.note", b"on a directory")
    if os.geteuid() == 0:
        os.mknod(top / "device", stat.S_IFCHR | 0o640, os.makedev(1, 3))
        for name in ("src", "src/deep/main.c", "relative"):
            os.lchown(top / name, 1234, 5678)
    (top / "src/deep/main.c").chmod(0o4751)
    (top / "locked").chmod(0o555)
    for number, (name, _) in enumerate(trees.walk(top)):
        time = 1_500_000_000_123_456_789 + number
        os.utime(top / name, ns=(time, time), follow_symlinks=False)
    return top


def stored_paths(berthfs: Berthfs, volume: Argument, *options: Argument) -> list[str]:
    """Every path of a version, read without a mount."""
    return [entry["path"] for entry in berthfs.json("ls", "-R", volume, *options)["entries"]]
