"""One GET request, capped in size and in time."""

import os
import socket
import ssl
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from email.message import Message
from functools import lru_cache
from urllib.parse import unquote, urlsplit

import httpcore

from handrail.base.errors import NeedsUser, ToolError
from handrail.base.urls import Url
from handrail.tools.builtin.web.network_backend import CheckedBackend, resolve

MEGABYTE = 1_000_000
TRANSIENT_STATUSES = (502, 503, 504)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Handrail)",
    "Accept": "text/html,*/*;q=0.8",
    "Accept-Encoding": "gzip",
    "Accept-Language": "*",
}


class NoResponse(ToolError):
    """The host was not found, timed out, or closed the connection."""


class Unreachable(NoResponse, ConnectionError):
    """A failed connection. It is a `ConnectionError` so that the call is retried."""


class ServerBusy(ToolError, ConnectionError):
    """A response with one of the `TRANSIENT_STATUSES`. It is a `ConnectionError` so that the call is retried."""


@dataclass(frozen=True)
class Response:
    url: Url
    status: int
    headers: Message
    body: bytes


def download(
    url: Url,
    *,
    deadline: float,
    max_bytes: int,
    proxy: str | None = None,
    headers: Mapping[str, str] | None = None,
    addresses: Callable[[str, int], list[str]] = resolve,
) -> Response:
    """Send a GET request without following redirects. `addresses` resolves a host and port to the IPs to try."""
    target = httpcore.URL(scheme=url.scheme, host=url.host, port=url.port, target=url.target)
    sent = {"Host": url.site, **_HEADERS, **(headers or {})}
    try:
        with (
            httpcore.ConnectionPool(
                ssl_context=_ssl_context(os.environ.get("SSL_CERT_FILE")) if url.scheme == "https" else None,
                proxy=parse_proxy(proxy) if proxy else None,
                network_backend=CheckedBackend(addresses, deadline),
            ) as pool,
            pool.stream("GET", target, headers=list(sent.items())) as stream,
        ):
            received = Message()
            for name, value in stream.headers:
                received[name.decode("latin-1")] = value.decode("utf-8", "replace")
            body = b"" if 300 <= stream.status < 400 else _read_body(stream.iter_stream(), received, max_bytes)
            return Response(url, stream.status, received, body)
    except httpcore.TimeoutException:
        raise NoResponse(f"{url.site} took too long to answer. Try again later, or try another source.") from None
    except socket.gaierror:
        raise NoResponse(f"The host {url.host} was not found. Check its spelling, and the network.") from None
    except (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise ToolError(f"The certificate of {url.site} is not valid, so nothing was read from it.") from None
        cause = f" ({error})" if isinstance(error, httpcore.NetworkError) else ""  # the others quote the server
        raise Unreachable(f"The connection to {url.site} failed{cause}. Try again later.") from None
    except zlib.error:
        raise ToolError(f"The answer of {url.site} is damaged. Try another source.") from None


def _read_body(chunks: Iterable[bytes], headers: Message, max_bytes: int) -> bytes:
    too_large = ToolError(
        f"The answer is larger than {max_bytes / MEGABYTE:g} MB, so it was not read. Try another source."
    )
    length, encoding = str(headers.get("Content-Length", "")), str(headers.get("Content-Encoding", "")).lower()
    if length.isdecimal() and int(length) > max_bytes:
        raise too_large
    if encoding not in ("", "identity", "none", "utf-8", "gzip", "x-gzip", "deflate"):
        raise ToolError("The answer is compressed in a way that was not asked for. Try another source.")
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32) if encoding.endswith(("gzip", "deflate")) else None
    body, received = bytearray(), 0
    for chunk in chunks:
        received += len(chunk)
        body += decompressor.decompress(chunk, max_bytes + 1 - len(body)) if decompressor else chunk
        if max(received, len(body)) > max_bytes:
            raise too_large
    if decompressor and received and not decompressor.eof:
        raise zlib.error
    return bytes(body)


def parse_proxy(text: str) -> httpcore.Proxy:
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError
        url = httpcore.URL(scheme=parts.scheme, host=parts.hostname, port=parts.port, target="/")
    except ValueError, TypeError:
        raise NeedsUser("The proxy is not set to an address such as http://host:3128. Correct it.") from None
    login = (unquote(parts.username).encode(), unquote(parts.password or "").encode()) if parts.username else None
    return httpcore.Proxy(url, auth=login)


@lru_cache(maxsize=1)
def _ssl_context(_file: str | None) -> ssl.SSLContext:
    """Return the TLS context. Loading certificates is slow, so it is cached by the value of `SSL_CERT_FILE`."""
    import httpx

    return httpx.create_ssl_context()
