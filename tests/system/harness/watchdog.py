"""Ends a test's daemons when it overruns or pytest dies.

No signal frees a thread whose request a daemon has taken, and a page fault in a mount holds the
interpreter's lock. So the watchdog is a process of its own, and frees the test by killing daemons.
"""

import json
import os
import select
import shutil
import subprocess
import sys
from pathlib import Path

from harness.processes import end_everything, started_under

OVERRUN_REPORT = "overrun"


class Watchdog:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__], cwd=Path(__file__).parent.parent, bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def watch(self, scratch: Path, seconds: float) -> None:
        self._tell([str(scratch), seconds])

    def rest(self) -> None:
        self._tell([None, None])

    def close(self) -> None:
        self._process.communicate()

    def _tell(self, order: object) -> None:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        self._process.stdout.read(1)


def describe(pid: int) -> str:
    try:
        command = Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ")
        text = f"process {pid}: {command.decode(errors='replace')}\n"
        if Path(f"/proc/{pid}/exe").readlink().name == "berthfs" and shutil.which("gdb"):
            gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", str(pid),
                   "-ex", "thread apply all backtrace -frame-arguments none 16"]
            text += subprocess.run(["timeout", "-s", "KILL", "15", *gdb], capture_output=True,
                                   errors="replace").stdout
        return text
    except OSError as error:
        return f"process {pid}: {error}\n"


def main() -> None:
    scratch, seconds = None, None
    while True:
        if not select.select([0], [], [], seconds)[0]:
            assert scratch
            report = Path(scratch, "reports", OVERRUN_REPORT)
            if not report.exists():
                report.write_text(f"the test took more than {seconds} s\n" +
                                  "".join(map(describe, started_under(Path(scratch)))))
            end_everything(Path(scratch))
            seconds = 5
        elif order := os.read(0, 65536):
            scratch, seconds = json.loads(order)
            os.write(1, b".")
        else:
            break
    if scratch:
        end_everything(Path(scratch))


if __name__ == "__main__":
    main()
