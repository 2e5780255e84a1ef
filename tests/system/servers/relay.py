"""A TCP relay that adds latency for benchmarks. The bytes stay in the kernel (splice)."""

import fcntl
import os
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

_PIPE_SIZE = 1 << 20
_splice = getattr(os, "splice")  # missing from the stubs of Debian 12's mypy


class Relay:
    """Delays each round trip: whatever a client sends first, or first after a reply.

    It reads no HTTP, so it treats every client alike. `requests` counts those round trips, and
    the byte counts include headers.
    """

    def __init__(self, upstream: str, delay: float = 0.02) -> None:
        self.delay = delay
        self.requests = self.bytes_up = self.bytes_down = 0
        self._lock = threading.Lock()  # guards the counts
        address = urlsplit(upstream)
        self._upstream = (address.hostname, address.port or 80)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def reset_counts(self) -> None:
        with self._lock:
            self.requests = self.bytes_up = self.bytes_down = 0

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(self._upstream) as store:
            for end in (client, store):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answered = threading.Event()
            answered.set()
            down = threading.Thread(target=self._pump, args=(store, client, answered, False),
                                    daemon=True)
            down.start()
            self._pump(client, store, answered, True)
            down.join()

    def _pump(self, source: socket.socket, sink: socket.socket, answered: threading.Event,
              upward: bool) -> None:
        pipe_out, pipe_in = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(pipe_in, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        with suppress(OSError):
            while size := _splice(source.fileno(), pipe_in, _PIPE_SIZE):
                starts_request = upward and answered.is_set()
                with self._lock:
                    self.requests += starts_request
                    self.bytes_up += size if upward else 0
                    self.bytes_down += 0 if upward else size
                if starts_request:
                    answered.clear()
                    time.sleep(self.delay)
                elif not upward:
                    answered.set()
                while size:
                    size -= _splice(pipe_out, sink.fileno(), size)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
        os.close(pipe_out)
        os.close(pipe_in)

    def __enter__(self) -> "Relay":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
