"""The HTTP server that the fault proxy and every stand-in are built on."""

import socket
import ssl
import struct
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Optional, TypeVar
from urllib.parse import parse_qsl

Server = TypeVar("Server", bound="LoopbackServer")


@dataclass
class Request:
    method: str
    path: str  # as sent, with the query
    headers: dict[str, str]  # by lower-case name
    body: bytes
    connection: int  # the client's port

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.path.partition("?")[2], keep_blank_values=True))


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)  # by lower-case name
    cut_at: Optional[int] = None  # close the connection after this much of the body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "_Listener"

    def serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        size = int(headers.get("content-length", 0))
        body = self.rfile.read(size)
        request = Request(self.command, self.path, headers, body, self.client_address[1])
        reply = self.server.owner.answer(request) if len(body) == size else None
        if reply is None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        defaults = {"content-length": str(len(reply.body)), "date": formatdate(usegmt=True)}
        for name, value in (defaults | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(memoryview(reply.body)[:reply.cut_at])
        self.close_connection |= reply.cut_at is not None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, owner: "LoopbackServer") -> None:
        self.owner = owner
        self.clients: set[socket.socket] = set()
        super().__init__(("127.0.0.1", 0), _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        self.clients.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self.clients.discard(request)
        request.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], (ConnectionError, ssl.SSLError)):
            super().handle_error(request, client_address)


class LoopbackServer:
    """Serves answer() on a free loopback port, a thread a connection, inside a `with` block."""

    def __init__(self, tls: Optional[ssl.SSLContext] = None) -> None:
        self._listener = _Listener(self)
        if tls:
            self._listener.socket = tls.wrap_socket(
                self._listener.socket, server_side=True, do_handshake_on_connect=False)
        self.port = self._listener.server_port
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.closing = threading.Event()

    def answer(self, request: Request) -> Optional[Reply]:
        """Returns the reply, or None to reset the connection."""
        raise NotImplementedError

    def __enter__(self: Server) -> Server:
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self._listener.shutdown()
        self._listener.server_close()
        for client in list(self._listener.clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
