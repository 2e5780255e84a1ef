"""`mount` as a process: going into the background, logging, and what a dead one leaves."""

import json
import os
import re
import shlex
import signal
import socket
from pathlib import Path

import pytest

from harness.processes import is_mounted, wait_for_exit


def test_the_daemon_keeps_nothing_of_its_caller(berthfs, tmp_path):
    (tmp_path / "here").mkdir()
    (tmp_path / "key").write_text("ab" * 32)
    env = {"BERTHFS_RUNTIME_DIR": "run"}
    reader, writer = os.pipe()
    status = berthfs.json("mount", "volume", "here", "--cache-dir", "cache", "--key-file", "key",
                          cwd=tmp_path, env=env, pass_fds=[writer])
    os.close(writer)
    with open(reader, "rb") as inherited:
        assert inherited.read() == b""
    assert os.readlink(f"/proc/{status['pid']}/cwd") == "/"
    assert os.getsid(status["pid"]) == status["pid"]
    assert status["volume"] == str(tmp_path / "volume")
    (tmp_path / "here" / "file").write_text("text")
    assert berthfs.json("unmount", ".", cwd=tmp_path / "here",
                        env={"BERTHFS_RUNTIME_DIR": "../run"})["created"] == 1
    assert wait_for_exit(status["pid"]) and not os.listdir(tmp_path / "run")


def test_a_failed_start_is_told_once_by_the_caller(berthfs, directory_volume, tmp_path):
    log = berthfs.new_path("log")
    for options in [], ["--log-file", log], ["-f", "--log-file", log]:
        result = berthfs("mount", directory_volume, tmp_path, "--must-exist", *options, status=1)
        assert directory_volume in result.stderr and result.stderr.count("\n") == 1
    assert len(re.findall(r"^20\S+Z berthfs: error: ", log.read_text(), re.M)) == 2
    assert not os.path.exists(directory_volume)


def test_status_names_the_log(berthfs, directory_volume):
    with berthfs.mount(directory_volume, "--log-level=info", "--log-format=json") as mount:
        log = Path(mount.status()["log_file"])
        (mount / "file").write_text("text")
    events = [json.loads(line) for line in log.read_text().splitlines()]
    assert events and all(set(event) >= {"time", "level", "message"} for event in events)


def test_a_json_log_in_the_foreground_holds_nothing_else(berthfs, directory_volume, tmp_path):
    result = berthfs("mount", "-f", "--log-format=json", "--must-exist", directory_volume, tmp_path,
                     status=1)
    assert json.loads(result.stderr)["level"] == "error"


def test_in_the_foreground_a_service_manager_is_told_and_the_commit_reported(
        berthfs, directory_volume, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(berthfs.scratch / "notify"))
        daemon = berthfs.start("mount", "-f", "--json", directory_volume, tmp_path,
                               env={"NOTIFY_SOCKET": manager.getsockname()})
        assert manager.recv(100) == b"READY=1" and is_mounted(tmp_path)
    (tmp_path / "file").write_text("text")
    daemon.send_signal(signal.SIGTERM)
    assert json.loads(daemon.communicate()[0])["result"] == "committed"
    assert daemon.returncode == 0


@pytest.fixture
def dead_mount(berthfs, directory_volume):
    mount = berthfs.mount(directory_volume, cache=berthfs.scratch / "it's a cache")
    with open(mount / "file", "wb") as file:
        os.fsync(file)
    mount.kill()
    return mount


def test_a_dead_mount_gives_5_until_its_work_is_recovered(berthfs, dead_mount):
    for command in "status", "diff", "commit", "unmount", "unmount":
        answer = berthfs.json(command, dead_mount.path, status=5)
        assert answer["error"]["code"] == "unstored"
        assert answer["error"]["message"].endswith(answer["recover"])
    assert not is_mounted(dead_mount.path)
    assert "Committed version 1" in berthfs.tool(*shlex.split(answer["recover"])).stdout
    assert "no volume is mounted" in berthfs("unmount", dead_mount.path, status=1).stderr


def test_a_dead_mount_with_nothing_left_to_store_is_cleared(berthfs, dead_mount):
    berthfs("recover", dead_mount.volume, "--cache-dir", dead_mount.cache)
    reader = berthfs.mount(dead_mount.volume, "--read-only")
    reader.kill()
    for mount in dead_mount, reader:
        assert mount.unmount()["result"] == "unchanged" and not is_mounted(mount.path)
    assert berthfs.json("health")["mounts"] == []


def test_a_daemon_that_dies_during_an_unmount_gives_5(berthfs, proxy, s3_volume):
    mount = berthfs.mount(s3_volume)
    (mount / "file").write_text("text")
    with proxy.hold(lambda request: "/packs/" in request.path) as upload:
        unmounting = berthfs.start("unmount", mount.path)
        upload.wait()
        mount.kill()
        assert b"berthfs recover" in unmounting.communicate()[1]
    assert unmounting.returncode == 5


def test_a_slow_commit_shows_progress_on_a_terminal(berthfs, proxy, s3_volume):
    controller, terminal = os.openpty()
    with berthfs.mount(s3_volume) as mount, open(controller, "rb", 0) as screen, open(terminal):
        (mount / "file").write_bytes(os.urandom(100000))
        with proxy.hold(lambda request: "/packs/" in request.path):
            committing = berthfs.start("commit", mount.path, stderr=terminal)
            assert screen.read(100).startswith(b"\rCommitting: ")
        assert committing.wait() == 0
