"""An httpcore backend that connects only to checked IP addresses and enforces one deadline for all I/O."""

import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

import httpcore

_CONNECT_SECONDS = 5
"""The timeout for each of a host's addresses but the last, so that a dead IPv6 route leaves time for IPv4."""


def resolve(host: str, port: int) -> list[str]:
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)))


class CheckedBackend(httpcore.SyncBackend):
    def __init__(self, addresses: Callable[[str, int], list[str]], deadline: float) -> None:
        self._addresses, self._deadline = addresses, deadline

    def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> httpcore.NetworkStream:
        """Resolve the host once and connect by IP address, which prevents DNS rebinding."""
        *others, last = self._addresses(host, port)
        for address in others:
            try:
                return self._connect(address, port, min(_seconds_left(self._deadline), _CONNECT_SECONDS))
            except httpcore.ConnectError, httpcore.ConnectTimeout:
                continue
        return self._connect(last, port, _seconds_left(self._deadline))

    def _connect(self, address: str, port: int, seconds: float) -> httpcore.NetworkStream:
        return _DeadlineStream(super().connect_tcp(address, port, seconds), self._deadline)


class _DeadlineStream(httpcore.NetworkStream):
    """A stream with an overall deadline. A timeout per read would let a server trickle bytes for ever."""

    def __init__(self, stream: httpcore.NetworkStream, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _seconds_left(self._deadline))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, _seconds_left(self._deadline))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        return _DeadlineStream(
            self._stream.start_tls(ssl_context, server_hostname, _seconds_left(self._deadline)), self._deadline
        )

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _seconds_left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise httpcore.TimeoutException
    return seconds
