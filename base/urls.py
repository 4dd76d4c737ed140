"""Normalises web addresses, so that the one that is checked and shown is the one that is requested."""

import ipaddress
import re
import socket
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

MAX_LENGTH = 8_000
_PORTS = {"http": 80, "https": 443}
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):(?![0-9]+(?:[/?#]|$))(//)?", re.IGNORECASE)
_PARTS = re.compile(r"(?P<host>\[[0-9a-fA-F:.]+\]|[^\s:/?#\[\]\\]+)(?::(?P<port>[0-9]{0,5}))?(?P<rest>[/?#].*)?")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?")
_ENDS_IN_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)\.?$")
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")


class Url(NamedTuple):
    scheme: str
    host: str
    """In lower case and ASCII. An IPv6 address has no brackets."""
    port: int
    target: str
    """The path and the query."""
    fragment: str = ""

    @property
    def site(self) -> str:
        """The host, with its port unless that is the usual one."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.site}{self.target}{self.fragment}"


def parse(text: str, scheme: str | None = None) -> Url:
    """Parse an address, or raise `ValueError`. `scheme` is for one without, in place of a browser's default."""
    text = text.strip().removeprefix("<").removesuffix(">")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"an address has at most {MAX_LENGTH:,} characters")
    if named := _SCHEME.match(text):
        scheme, text = named[1].lower(), text[named.end() :]
        if scheme not in _PORTS or not named[2]:
            raise ValueError("only addresses that start with http:// or https:// can be opened")
    if re.match(r"[^/?#]*@", text):
        raise ValueError("an address with a user name or password cannot be opened")
    parts = _PARTS.fullmatch(text)
    if not parts or (parts["port"] and not 0 < int(parts["port"]) < 65536):
        raise ValueError("this is no web address; write one like https://example.com/page")
    host, port = _host(parts["host"]), int(parts["port"] or 0)
    scheme = scheme or ("https" if port == 443 or not (port or host == "localhost" or as_ip(host)) else "http")
    target, mark, fragment = _escaped(parts["rest"] or "").partition("#")
    return Url(scheme, host, port or _PORTS[scheme], "/" + target.removeprefix("/"), mark + fragment)


def parsed(value: object, scheme: str | None = None) -> Url | None:
    with suppress(ValueError):
        return parse(value, scheme) if isinstance(value, str) else None
    return None


def as_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def _host(text: str) -> str:
    with suppress(ValueError, OSError):
        if text.startswith("["):
            return str(ipaddress.IPv6Address(text[1:-1]))
        if not text.isascii():
            import idna

            text = idna.encode(text, uts46=True).decode()
        if len(text) <= 254 and _NAME.fullmatch(text := text.lower()):
            # 2130706433, 0x7f.1 and 0177.0.0.1 are all 127.0.0.1.
            return socket.inet_ntoa(socket.inet_aton(text.rstrip("."))) if _ENDS_IN_NUMBER.search(text) else text
    raise ValueError("its host is not a valid name; write an address like https://example.com/page")


def _escaped(text: str) -> str:
    return _ESCAPE.sub(lambda code: code[0].upper(), quote(text, safe="%/?#[]@!$&'()*+,;=:", errors="replace"))
