"""Directory trees as values: making them, reading them whole, and telling how two differ."""

import errno
import hashlib
import os
import stat
from pathlib import Path
from typing import Any, Collection, Iterator, Mapping, Union

Tree = dict[str, dict[str, Any]]  # the attributes of each path; the top is "."

# What a faithful copy on another filesystem cannot be expected to share with its original.
PLACE_BOUND = ("inode", "ctime", "extents")


def write_files(top: Path, files: Mapping[str, Union[str, bytes]]) -> None:
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(os.fsencode(content))


def write_synced(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def read_files(top: Path) -> dict[str, bytes]:
    """The content of each regular file."""
    return {name: (top / name).read_bytes() for name, status in walk(top)
            if stat.S_ISREG(status.st_mode)}


def walk(top: Path, name: str = ".") -> Iterator[tuple[str, os.stat_result]]:
    status = os.lstat(top / name)
    yield name, status
    if stat.S_ISDIR(status.st_mode):
        children = sorted(os.listdir(top / name))
        assert len(set(children)) == len(children), f"{name} lists a name twice: {children}"
        for child in children:
            yield from walk(top, child if name == "." else f"{name}/{child}")


def data_extents(descriptor: int) -> list[tuple[int, int]]:
    """The start and end of each stretch that is not a hole."""
    extents: list[tuple[int, int]] = []
    end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return extents
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        extents.append((start, end))


def describe(path: Path, status: os.stat_result) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "mode": stat.filemode(status.st_mode),
        "owner": (status.st_uid, status.st_gid),
        "inode": status.st_ino,
        "mtime": status.st_mtime_ns,
        "ctime": status.st_ctime_ns,
        "xattrs": {name: os.getxattr(path, name, follow_symlinks=False)
                   for name in os.listxattr(path, follow_symlinks=False)},
    }
    if not stat.S_ISDIR(status.st_mode):
        entry.update(size=status.st_size, links=status.st_nlink, device=status.st_rdev)
    if stat.S_ISLNK(status.st_mode):
        entry["target"] = os.readlink(path)
    if stat.S_ISREG(status.st_mode):
        digest = hashlib.sha256()
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 20):
                digest.update(block)
            entry.update(sha256=digest.hexdigest(), extents=data_extents(file.fileno()))
    return entry


def snapshot(top: Path) -> Tree:
    """Everything that a volume promises to give back. Hard links share a `first_name`."""
    tree: Tree = {}
    first_names: dict[int, str] = {}
    for name, status in walk(top):
        tree[name] = describe(top / name, status)
        tree[name]["first_name"] = first_names.setdefault(status.st_ino, name)
    return tree


def differences(actual: Tree, expected: Tree, ignore: Collection[str] = ()) -> list[str]:
    lines = [f"{name!r} is missing" for name in sorted(expected.keys() - actual.keys())]
    lines += [f"{name!r} should not be there" for name in sorted(actual.keys() - expected.keys())]
    for name in sorted(actual.keys() & expected.keys()):
        for field, value in expected[name].items():
            if field not in ignore and actual[name].get(field) != value:
                lines.append(f"{name!r}: {field} is {actual[name].get(field)!r}, not {value!r}")
    return lines


def assert_same(actual: Tree, expected: Tree, ignore: Collection[str] = ()) -> None:
    lines = differences(actual, expected, ignore)
    assert not lines, "\n".join([f"{len(lines)} differences", *lines[:20]])
