"""Runs a command as a container would: as process 1, with a mount table of its own."""

import ctypes
import os
import sys
from pathlib import Path
from typing import Union

OPEN_TREE, MOVE_MOUNT = 428, 429
AT_FDCWD, AT_RECURSIVE, OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH = -100, 0x8000, 1, 4
MS_REC, MS_PRIVATE, MNT_DETACH = 0x4000, 0x40000, 2

libc = ctypes.CDLL(None, use_errno=True)


def in_container(bidirectional: Union[Path, str] = "") -> list[str]:
    """The words to put before a command. Mounts pass in and out below one shared mount only."""
    return ["unshare", "--mount", "--propagation=unchanged", "--pid", "--fork", "--kill-child",
            sys.executable, "-I", __file__, str(bidirectional)]


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def enter(shared: bytes, command: list[str]) -> None:
    flags = OPEN_TREE_CLONE | AT_RECURSIVE | os.O_CLOEXEC
    tree = checked(libc.syscall(OPEN_TREE, AT_FDCWD, shared, flags)) if shared else -1
    checked(libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None))
    # This table's copies of other tests' mounts would keep their daemons from ending.
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, directory, kind = line.split()[:3]
        if kind == b"fuse.berthfs":
            libc.umount2(directory.decode("unicode_escape").encode("latin-1"), MNT_DETACH)
    if shared:
        checked(libc.umount2(shared, MNT_DETACH))
        checked(libc.syscall(MOVE_MOUNT, tree, b"", AT_FDCWD, shared, MOVE_MOUNT_F_EMPTY_PATH))
    checked(libc.mount(b"proc", b"/proc", b"proc", 0, None))
    os.execvp(command[0], command)


if __name__ == "__main__":
    enter(os.fsencode(sys.argv[1]), sys.argv[2:])
