"""Dirty pages of shared mappings, more of them than the kernel sends at once."""

import contextlib
import mmap
import os
import sys

import pytest

from harness.processes import wait_until

STRIDE = 2 * mmap.PAGESIZE  # so that each page is a request of its own
NAMES = [f"file{number}" for number in range(60)]
PAGES = 25

RENAME_FOREVER = """
import itertools, os
for number in itertools.count():
    os.rename(str(number), str(number + 1))
"""


@contextlib.contextmanager
def mapped_files(directory):
    with contextlib.ExitStack() as stack:
        mappings = []
        for name in NAMES:
            with open(directory / name, "w+b") as file:
                file.truncate(PAGES * STRIDE)
                mappings.append(stack.enter_context(mmap.mmap(file.fileno(), 0)))
        yield mappings


def assert_commit_has_marks(mount, mappings, mark, stored_directory):
    for mapping in mappings:
        mapping[::STRIDE] = bytes([mark]) * PAGES
    mount.commit()
    directory = stored_directory()
    stored = mount.berthfs("cat", mount.volume, *(f"{directory}{name}" for name in NAMES)).data
    assert stored[::STRIDE] == bytes([mark]) * PAGES * len(NAMES)


def test_every_dirty_page_of_many_mappings_is_in_the_next_commit(mount):
    with mapped_files(mount.path) as mappings:
        for mark in b"12":
            assert_commit_has_marks(mount, mappings, mark, lambda: "")


@pytest.mark.threads
def test_mapped_files_whose_paths_keep_changing_are_committed_whole(berthfs, mount):
    def stored_directory():
        return berthfs("ls", mount.volume).stdout.strip().rstrip("/") + "/"

    (mount / "0").mkdir()
    with mapped_files(mount / "0") as mappings:
        renamer = berthfs.start_tool(sys.executable, "-c", RENAME_FOREVER, cwd=mount.path)
        wait_until(lambda: not (mount / "0").exists(), "the renames have begun")
        for mark in b"123":
            assert_commit_has_marks(mount, mappings, mark, stored_directory)
        assert renamer.poll() is None
        renamer.kill()
        renamer.wait()


def test_mapped_files_whose_other_names_were_never_looked_up_are_committed_whole(mount):
    (mount / "kept").mkdir()
    (mount / "gone").mkdir()
    for name in NAMES:
        (mount / "kept" / name).touch()
        os.link(mount / "kept" / name, mount / "gone" / name)
    mount.remount()
    with mapped_files(mount / "gone") as mappings:
        for name in NAMES:
            (mount / "gone" / name).unlink()
        assert_commit_has_marks(mount, mappings, ord("1"), lambda: "kept/")
