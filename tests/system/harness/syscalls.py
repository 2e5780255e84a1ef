"""The system calls that Python's os module lacks."""

import ctypes
import errno
import os
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE = 1, 3, 16  # punching implies keeping the size

_libc = ctypes.CDLL(None, use_errno=True)
_AT_FDCWD = -100
_REMOUNT_NOSUID_NODEV = 32 | 2 | 4


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def rename(source: Path, target: Path, flags: int) -> None:
    _check(_libc.renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(target), flags))


def fallocate(descriptor: int, mode: int, offset: int, size: int) -> None:
    _check(_libc.fallocate64(descriptor, mode, ctypes.c_int64(offset), ctypes.c_int64(size)))


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY, mode: int = 0o644) -> Iterator[int]:
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_everything(top: Path) -> None:
    """Has the kernel hand a mount its dirty pages, and the mount make all it has durable."""
    with opened(top) as descriptor:
        _check(_libc.syncfs(descriptor))
        os.fsync(descriptor)


def forget_inodes(top: Path) -> None:
    """Has the kernel drop what it caches of one writable mount. Without root, does nothing."""
    if os.geteuid() == 0:
        _check(_libc.mount(None, bytes(top), None, ctypes.c_ulong(_REMOUNT_NOSUID_NODEV), None))


@contextmanager
def fails_with(*codes: int) -> Iterator[None]:
    expected = " or ".join(errno.errorcode[code] for code in codes)
    try:
        yield
    except OSError as error:
        assert error.errno in codes, f"expected {expected}: {error}"
    else:
        raise AssertionError(f"expected {expected}, but it succeeded")
