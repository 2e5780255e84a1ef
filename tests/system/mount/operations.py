"""File operations as data: choosing them at random, and applying them to any directory."""

import contextlib
import errno
import hashlib
import mmap
import os
import random
import stat
from pathlib import Path
from typing import Any, Callable, Iterator, Union

from harness import syscalls, trees
from harness.syscalls import opened

Step = tuple[Any, ...]  # the name of a method, then its arguments
File = Union[str, int]  # a path, or the number of a handle that is held open

# Few names, so that operations collide. Sizes sit around the limits of the stored format.
NAMES = ["a", "b", "c", "d", "x"]
EDGES = [0, 0, 1, 100, 256, 4096, 8192, 65536, 131072]
LARGE_EDGES = [1 << 20, 1 << 20, 2 << 20, 4 << 20, 5 << 20]
OLD = 10**18  # a time before this, in nanoseconds, was set by `touch` and not by the clock


def content(seed: int, size: int) -> bytes:
    """Few seeds, so that equal data recurs. It is zeroes, compressible or random."""
    if seed == 0:
        return bytes(size)
    block = random.Random(seed).randbytes(61 if seed % 2 else size)
    return (block * (size // max(len(block), 1) + 1))[:size]


def store(mapping: mmap.mmap, offset: int, data: bytes) -> None:
    """Has the kernel do the copying, so that a bad page is an error and not the end of pytest."""
    with open(os.memfd_create("data"), "wb", buffering=0) as source, \
            memoryview(mapping)[offset:] as target:
        source.write(data)
        if os.preadv(source.fileno(), [target], 0) != len(data):
            raise OSError(errno.EFAULT, "a page could not be written")


def summary(status: os.stat_result) -> tuple[object, ...]:
    """What any two filesystems agree on."""
    counts = () if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_nlink)
    return (stat.filemode(status.st_mode), status.st_uid, status.st_gid, *counts)


class Actor:
    """Applies steps below one directory."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self.handles: dict[int, int] = {}

    def apply(self, step: Step) -> object:
        try:
            return getattr(self, step[0])(*step[1:])
        except OSError as error:
            return errno.errorcode[error.errno]

    @contextlib.contextmanager
    def _file(self, file: File, flags: int = os.O_RDWR) -> Iterator[int]:
        if isinstance(file, int):
            yield self.handles.get(file, -1)
            return
        with opened(self.top / file, flags | os.O_NONBLOCK) as descriptor:
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                raise OSError(errno.ESPIPE, "a fifo has no content")
            yield descriptor

    def hold(self, number: int, path: str) -> None:
        self.close(number)
        with self._file(path, os.O_RDWR | os.O_CREAT) as descriptor:
            self.handles[number] = os.dup(descriptor)

    def close(self, number: int) -> None:
        if number in self.handles:
            os.close(self.handles.pop(number))

    def close_all(self) -> None:
        for number in list(self.handles):
            with contextlib.suppress(OSError):
                self.close(number)

    def replace(self, path: str, seed: int, size: int) -> int:
        with self._file(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
            return os.write(descriptor, content(seed, size))

    def append(self, path: str, seed: int, size: int) -> int:
        with self._file(path, os.O_WRONLY | os.O_APPEND) as descriptor:
            return os.write(descriptor, content(seed, size))

    def write(self, file: File, offset: int, seed: int, size: int) -> int:
        with self._file(file, os.O_WRONLY) as descriptor:
            return os.pwrite(descriptor, content(seed, size), offset)

    def write_mapped(self, file: File, offset: int, seed: int, size: int) -> None:
        with self._file(file) as descriptor:
            if length := os.fstat(descriptor).st_size:
                with mmap.mmap(descriptor, length) as mapping:
                    offset %= length
                    store(mapping, offset, content(seed, min(size + 1, length - offset)))

    def copy_range(self, source: File, target: File, start: int, offset: int, size: int) -> int:
        with self._file(source) as reader, self._file(target) as writer:
            if os.path.sameopenfile(reader, writer):
                return 0
            done = 0
            while part := os.copy_file_range(reader, writer, size - done, start + done,
                                             offset + done):
                done += part
            return done

    def read(self, file: File, offset: int, size: int) -> tuple[int, str]:
        with self._file(file, os.O_RDONLY) as descriptor:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            data = os.pread(descriptor, size, offset)
        return len(data), hashlib.sha256(data).hexdigest()[:16]

    def truncate(self, file: File, size: int) -> None:
        with self._file(file) as descriptor:
            os.ftruncate(descriptor, size)

    def fallocate(self, file: File, mode: int, offset: int, size: int) -> None:
        with self._file(file) as descriptor:
            syscalls.fallocate(descriptor, mode, offset, size + 1)
            os.utime(descriptor)  # filesystems differ on whether it counts as a modification

    def fsync(self, file: File) -> None:
        with self._file(file, os.O_RDONLY) as descriptor:
            os.fsync(descriptor)

    def stat(self, file: File) -> object:
        with self._file(file, os.O_PATH | os.O_NOFOLLOW) as descriptor:
            return summary(os.fstat(descriptor))

    def names(self, path: str) -> object:
        with os.scandir(self.top / path) as entries:
            return sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)

    def mkdir(self, path: str) -> None:
        os.mkdir(self.top / path)

    def mkfifo(self, path: str) -> None:
        os.mkfifo(self.top / path)

    def symlink(self, path: str, target: str) -> None:
        os.symlink(target, self.top / path)

    def link(self, source: str, target: str) -> None:
        os.link(self.top / source, self.top / target, follow_symlinks=False)

    def unlink(self, path: str) -> None:
        os.unlink(self.top / path)

    def rmdir(self, path: str) -> None:
        os.rmdir(self.top / path)

    def rename(self, source: str, target: str, flags: int) -> None:
        syscalls.rename(self.top / source, self.top / target, flags)

    def chmod(self, path: str, mode: int) -> None:
        os.chmod(self.top / path, mode)

    def chown(self, path: str, user: int, group: int) -> None:
        os.lchown(self.top / path, user, group)

    def touch(self, path: str, when: int) -> None:
        os.utime(self.top / path, ns=(when, when), follow_symlinks=False)

    def set_xattr(self, path: str, name: str, seed: int, size: int, flags: int) -> None:
        os.setxattr(self.top / path, f"user.{name}", content(seed, size), flags)

    def remove_xattr(self, path: str, name: str) -> None:
        os.removexattr(self.top / path, f"user.{name}")


class Chooser:
    """Picks steps that mostly make sense in a plain directory as it is, and sometimes do not."""

    def __init__(self, seed: int, plain: Actor) -> None:
        self.random = random.Random(seed)
        self.plain = plain
        self._modes: dict[str, int] = {}

    def _existing(self, wanted: Callable[[int], bool] = bool) -> str:
        found = [name for name, mode in self._modes.items() if wanted(mode) and name != "."]
        return self.random.choice(found) if found and self.random.random() < 0.95 else self._place()

    def _place(self) -> str:
        parents = [name for name, mode in self._modes.items()
                   if stat.S_ISDIR(mode) and name.count("/") < 3]
        return os.path.normpath(f"{self.random.choice(parents)}/{self.random.choice(NAMES)}")

    def _file(self) -> File:
        if self.plain.handles and self.random.random() < 0.3:
            return self.random.choice(sorted(self.plain.handles))
        return self._existing(stat.S_ISREG)

    def _size(self) -> int:
        edge = self.random.choice(LARGE_EDGES if self.random.random() < 0.15 else EDGES)
        return max(edge + self.random.choice([0, 0, -1, 1, self.random.randint(-999, 999)]), 0)

    def _menu(self) -> list[tuple[int, Callable[[], Step]]]:
        pick, file, size, place, existing = (self.random.choice, self._file, self._size,
                                             self._place, self._existing)
        seed, handle, name = pick(range(12)), pick(range(4)), pick(NAMES)
        flags = pick([0, 0, 0, syscalls.RENAME_NOREPLACE])
        return [
            (8, lambda: ("replace", place(), seed, size())),
            (4, lambda: ("append", existing(stat.S_ISREG), seed, size())),
            (10, lambda: ("write", file(), size(), seed, size())),
            (4, lambda: ("write_mapped", file(), size(), seed, size())),
            (2, lambda: ("copy_range", file(), file(), size(), size(), size())),
            (8, lambda: ("read", file(), size(), size())),
            (5, lambda: ("truncate", file(), size())),
            (4, lambda: ("fallocate", file(), pick([0, syscalls.KEEP_SIZE, syscalls.PUNCH_HOLE,
                                                    syscalls.PUNCH_HOLE]), size(), size())),
            (1, lambda: ("fsync", file())),
            (3, lambda: ("hold", handle, existing(stat.S_ISREG))),
            (1, lambda: ("close", handle)),
            (4, lambda: ("stat", pick([existing(), file()]))),
            (3, lambda: ("names", existing(stat.S_ISDIR))),
            (8, lambda: ("mkdir", place())),
            (1, lambda: ("mkfifo", place())),
            (2, lambda: ("symlink", place(), pick([name, existing()]))),
            (6, lambda: ("link", existing(lambda mode: not stat.S_ISDIR(mode)), place())),
            (7, lambda: ("unlink", existing(lambda mode: not stat.S_ISDIR(mode)))),
            (3, lambda: ("rmdir", existing(stat.S_ISDIR))),
            (6, lambda: ("rename", existing(), place(), flags)),
            (5, lambda: ("rename", existing(stat.S_ISDIR), place(), flags)),
            (4, lambda: ("rename", existing(), existing(), syscalls.RENAME_EXCHANGE)),
            (2, lambda: ("chmod", existing(), 0o700 | pick([0o55, 0o1077, 0o2050, 0o4011, 0]))),
            (1, lambda: ("chown", existing(), pick([-1, 0, 1234]), pick([-1, 4321]))),
            (3, lambda: ("touch", existing(), self.random.randrange(OLD))),
            (3, lambda: ("set_xattr", existing(), name, seed, pick([0, 5, 300]), pick([0, 1, 2]))),
            (1, lambda: ("remove_xattr", existing(), name)),
        ]

    def step(self) -> Step:
        self._modes = {name: status.st_mode for name, status in trees.walk(self.plain.top)}
        weights, makers = zip(*self._menu())
        step: Step = self.random.choices(makers, weights)[0]()
        return step
