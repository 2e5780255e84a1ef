"""The store, the relay and the scratch space of one benchmark run, and how work is measured."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator, Union

from bench.results import Results, Sample
from harness import processes
from harness.program import clean_environment
from servers.minio import Minio
from servers.relay import Relay

Word = Union[str, int, Path]

DELAY = 0.02
TIMEOUT = 3600


class Failure(Exception):
    """A command failed, or data came back wrong."""


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise Failure(f"{what} came back wrong: {found!r:.200} is not {wanted!r:.200}")


class Rig:
    def __init__(self, scratch: Path, minio: Minio, relay: Relay, results: Results) -> None:
        self.scratch, self.minio, self.relay, self.results = scratch, minio, relay, results
        self.env = {**clean_environment(scratch, relay.endpoint),
                    **minio.environment(relay.endpoint), "CCACHE_DISABLE": "1"}
        self._numbers = itertools.count(1)
        self._peaks = scratch / "peaks"
        (scratch / "home").mkdir()

    def new_name(self, kind: str) -> str:
        return f"{kind}{next(self._numbers)}"

    def new_directory(self, kind: str) -> Path:
        path = self.scratch / self.new_name(kind)
        path.mkdir()
        return path

    def scaled(self, amount: int, least: int = 1) -> int:
        return max(round(amount * self.results.scale), least)

    def _command(self, script: str, arguments: tuple[Word, ...], watch: bool) -> list[str]:
        watcher = ["/usr/bin/time", "-q", "-f", "%M", "-a", "-o", str(self._peaks)]
        return [*(watcher if watch else []), "bash", "-euo", "pipefail", "-c", script, "bench",
                *map(str, arguments)]

    def shell(self, script: str, *arguments: Word, watch: bool = False) -> str:
        """Runs a script on $1, $2... With `watch`, its largest process counts for peak memory."""
        process = subprocess.Popen(
            self._command(script, arguments, watch), env=self.env, cwd=self.scratch, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            start_new_session=True)
        try:
            output, errors = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise Failure(f"{script}: no end after {TIMEOUT} s") from None
        if process.returncode:
            raise Failure(f"{script}: exit status {process.returncode}\n{errors[-2000:]}")
        return output

    def serve(self, directory: Path, *command: Word) -> "subprocess.Popen[bytes]":
        """Starts a watched daemon in the foreground, and waits until it has mounted a directory."""
        log = self.scratch / self.new_name("log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                self._command('exec "$@"', command, watch=True), env=self.env,
                stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
        deadline = time.monotonic() + 120
        while os.fsencode(f" {directory} ") not in Path("/proc/self/mountinfo").read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{command[0]} did not mount:\n{log.read_text(errors='replace')}")
            time.sleep(0.001)
        return process

    @contextlib.contextmanager
    def measure(self, case: str, tool: str) -> Iterator[Sample]:
        """Records the block's time and traffic, and the peak of what was watched and ended in it.
        The block may add figures of its own."""
        sample: Sample = {}
        self.shell('sync -f "$1"', self.scratch)
        self._peaks.write_text("")
        self.relay.reset_counts()
        start = time.perf_counter()
        yield sample
        sample.update(seconds=time.perf_counter() - start, requests=self.relay.requests,
                      sent=self.relay.bytes_up, received=self.relay.bytes_down)
        if peaks := self._peaks.read_text().split():
            sample["peak"] = max(map(int, peaks)) * 1024
        self.results.add(case, tool, sample)
        print(f"{case}, {tool}: {sample['seconds']:.3f} s", file=sys.stderr)

    @contextlib.contextmanager
    def without_delay(self) -> Iterator[None]:
        """For preparing a volume."""
        self.relay.delay = 0
        try:
            yield
        finally:
            self.relay.delay = DELAY


@contextlib.contextmanager
def new_rig(results: Results) -> Iterator[Rig]:
    """Whatever was started, mounted or stored through the rig is gone afterwards."""
    scratch = Path(tempfile.mkdtemp(prefix="berthfs-bench-")).resolve()
    try:
        with Minio(scratch / "minio") as minio, Relay(minio.endpoint, DELAY) as relay:
            yield Rig(scratch, minio, relay, results)
    finally:
        processes.end_everything(scratch)
        shutil.rmtree(scratch)
