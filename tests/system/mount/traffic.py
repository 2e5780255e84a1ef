"""Telling a volume's requests apart at the proxy, and adding them up."""

from contextlib import contextmanager
from dataclasses import dataclass
from typing import Iterator, Union

from servers.loopback import Request
from servers.proxy import Exchange, FaultProxy

Message = Union[Request, Exchange]


def pack_upload(request: Message) -> bool:
    return request.method == "PUT" and "/packs/" in request.path


def pack_download(request: Message) -> bool:
    return request.method == "GET" and "/packs/" in request.path


def head_swap(request: Message) -> bool:
    return request.method == "PUT" and request.path.endswith("/head")


@dataclass
class Traffic:
    requests: int = 0
    sent: int = 0
    received: int = 0


@contextmanager
def pack_traffic(proxy: FaultProxy) -> Iterator[Traffic]:
    """Filled in at the block's end. The head is left out, since renewals come with time."""
    start = len(proxy.log)
    traffic = Traffic()
    yield traffic
    for exchange in proxy.log[start:]:
        if "/packs/" in exchange.path:
            traffic.requests += 1
            traffic.sent += exchange.bytes_up
            traffic.received += exchange.bytes_down
    print(traffic)
