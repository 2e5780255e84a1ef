"""Finding and ending what one test started, daemons included.

Everything a test starts inherits MARK, set to the test's own scratch directory. That is how a
daemon that has left its parent is told from every other process on the machine.
"""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Callable

MARK = "BERTHFS_TEST_SCRATCH"


def wait_until(probe: Callable[[], Any], what: str, seconds: float = 60) -> Any:
    """Polls until the probe gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return result


def wait_for_exit(pid: int, seconds: float = 60) -> bool:
    """Waits until every thread of a process is gone. It need not be a child."""
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return True
    try:
        return bool(select.select([handle], [], [], seconds)[0])
    finally:
        os.close(handle)


def pause(pid: int) -> None:
    """Stops a process, and waits until each of its threads has stopped."""
    def all_stopped() -> bool:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a thread has just ended
            return all("(stopped)" in status.read_text()
                       for status in Path(f"/proc/{pid}/task").glob("*/status"))
        return False

    os.kill(pid, signal.SIGSTOP)
    wait_until(all_stopped, f"process {pid} stops")


def started_under(scratch: Path) -> list[int]:
    mark = os.fsencode(f"{MARK}={scratch}")
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if mark in Path("/proc", name, "environ").read_bytes().split(b"\0"):
                found.append(int(name))
    return found


def mount_table() -> list[tuple[Path, str]]:
    """Each mount's directory and type, oldest first. Touches no mount."""
    table = []
    for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]:
        fields = line.split(b" ")
        directory = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), fields[4])
        table.append((Path(os.fsdecode(directory)), fields[fields.index(b"-") + 1].decode()))
    return table


def is_mounted(directory: Path) -> bool:
    return (directory, "fuse.berthfs") in mount_table()


def detach(directory: Path) -> None:
    as_root = ["umount", "--lazy", "--internal-only", "--no-canonicalize"]
    command = as_root if os.geteuid() == 0 else ["fusermount3", "-u", "-z"]
    subprocess.run([*command, str(directory)], capture_output=True, timeout=30)


def end_everything(scratch: Path) -> None:
    """Kills a test's processes and detaches its mounts, which frees whoever waits in one."""
    while pids := started_under(scratch):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if not all(wait_for_exit(pid, 10) for pid in pids):
            break
    for directory, _ in reversed(mount_table()):
        if scratch in directory.parents:
            detach(directory)
