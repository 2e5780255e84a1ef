"""While the store keeps a request waiting, other work goes on and nothing gets mixed."""

import errno
import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import trees
from harness.processes import wait_until
from harness.syscalls import fails_with, sync_everything
from mount.traffic import head_swap, pack_download, pack_upload

DATA = random.Random(1).randbytes(3 << 20)


@pytest.fixture
def mount(berthfs, proxy, s3_volume):
    return berthfs.mount(s3_volume, foreground=True)


@pytest.mark.threads
def test_a_rewrite_during_a_commit_belongs_to_the_next_one(berthfs, proxy, s3_volume):
    mount = berthfs.mount(s3_volume, "--no-stage")  # so that the first upload follows the cut
    data = DATA[:1500000]
    first = {"small": b"old", "large": data, "d/gone": b"there"}
    with proxy.hold(pack_upload) as hold:
        trees.write_files(mount.path, first)
        commit = berthfs.start("commit", "--json", mount.path)
        hold.wait()
        (mount / "small").write_text("new")
        with (mount / "large").open("r+b") as file:
            file.write(b"new")
            os.fsync(file.fileno())
        (mount / "d/gone").unlink()
        (mount / "d").rename(mount / "e")
        assert commit.poll() is None
    version = json.loads(commit.communicate()[0])["version"]
    mount.unmount()
    assert berthfs.stored_files(mount.volume, "--at", version) == first
    assert berthfs.stored_files(mount.volume) == {"small": b"new", "large": b"new" + data[3:]}


def test_a_rename_over_a_placeholder_wins_against_its_upload(berthfs, proxy, mount):
    with proxy.hold(pack_upload) as hold:
        trees.write_files(mount.path, {"x.part": DATA[:99999], "x": ""})
        commit = berthfs.start("commit", mount.path)
        hold.wait()
        (mount / "x.part").rename(mount / "x")
    assert commit.wait() == 0
    mount.unmount()
    assert berthfs.stored_files(mount.volume) == {"x": DATA[:99999]}


@pytest.mark.threads
def test_a_cold_read_stalls_neither_a_rename_above_it_nor_cached_work(proxy, mount):
    trees.write_files(mount.path, {f"d/cold{n}": DATA[n:] for n in range(3)})
    mount.remount()
    os.listdir(mount / "d")
    files = [(mount / f"d/cold{n % 3}").open("rb") for n in range(24)]
    with ThreadPoolExecutor(len(files)) as pool, proxy.hold(pack_download) as hold:
        reads = [pool.submit(file.read) for file in files]
        hold.wait()
        (mount / "d").rename(mount / "e")
        trees.write_synced(mount / "e/warm", b"warm")
        assert sorted(os.listdir(mount / "e")) == ["cold0", "cold1", "cold2", "warm"]
        assert not any(read.done() for read in reads)
    assert [read.result() for read in reads] == [DATA[n % 3:] for n in range(24)]
    for file in files:
        file.close()


def test_unmount_returns_only_once_the_head_is_swapped(berthfs, proxy, mount):
    (mount / "file").write_text("work")
    with proxy.hold(head_swap) as hold:
        unmount = berthfs.start("unmount", mount.path)
        hold.wait()
        assert berthfs.stored_files(mount.volume) == {}
        assert unmount.poll() is None
    assert unmount.wait() == 0
    assert berthfs.stored_files(mount.volume) == {"file": b"work"}


@pytest.mark.parametrize("cache", ["same", "other"])
def test_a_mount_that_follows_a_plain_umount_never_shows_the_old_version(
        berthfs, proxy, mount, tmp_path, cache):
    (mount / "file").write_text("work")
    with proxy.hold(pack_upload) as hold:
        berthfs.tool("fusermount3", "-u", mount.path)
        hold.wait()
        where = ["--cache-dir", mount.cache if cache == "same" else berthfs.new_path("cache")]
        assert berthfs("mount", mount.volume, tmp_path, *where, status=None).status in (1, 3)
        patient = berthfs.start("mount", mount.volume, tmp_path, *where, "--lock-wait", "60s")
    assert (mount.wait(), patient.wait()) == (0, 0)
    assert (tmp_path / "file").read_text() == "work"


def test_a_mount_that_is_shutting_down_takes_no_new_work(berthfs, proxy, mount):
    (mount / "file").write_text("work")
    directory = os.open(mount.path, os.O_PATH)
    with proxy.hold(pack_upload) as hold:
        mount.signal(signal.SIGTERM)
        hold.wait()
        with fails_with(errno.EROFS, errno.ENOTCONN):
            os.mkdir("late", dir_fd=directory)
        mount.signal(signal.SIGTERM)
    assert mount.wait() == 0
    os.close(directory)
    assert list(berthfs.stored_tree(mount.volume)) == [".", "file"]


def test_a_backlog_does_not_keep_the_next_mount_waiting(berthfs, proxy, mount):
    with proxy.hold(pack_upload):
        trees.write_files(mount.path, {str(n): DATA[n:] for n in range(5)})
        sync_everything(mount.path)
        mount.kill()
        mount.resume()
        assert (mount / "4").read_bytes() == DATA[4:]
    assert mount.unmount()["created"] == 5


@pytest.mark.parametrize("lands", ["before the recovery", "after the recovery"])
def test_a_swap_that_outlives_its_daemon_makes_one_version(berthfs, proxy, mount, lands):
    before = mount.status()["version"]
    (mount / "file").write_text("work")
    with proxy.hold(head_swap) as hold:
        berthfs.start("commit", mount.path)
        hold.wait()
        mount.kill()
        hold.matches = lambda request: False
        if lands == "after the recovery":
            berthfs("recover", mount.volume, "--cache-dir", mount.cache)
        answered = len(proxy.log)
    wait_until(lambda: len(proxy.log) > answered, "the late swap is answered")
    mount.resume()
    report = mount.unmount()
    assert (report["branch"], report["version"]) == ("main", before + 1)
    assert berthfs.stored_files(mount.volume) == {"file": b"work"}
