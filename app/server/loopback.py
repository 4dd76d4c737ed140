"""Limits a server without authentication to clients and web pages on this machine."""

import ipaddress
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

AUTH_HINT = "Set HANDRAIL_TOKENS, and make tokens with `handrail token NAME`."


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def refusal_reason(client: str | None, headers: Mapping[str, str], origins: Collection[str]) -> str | None:
    """Return why a request is refused, or None. Host and Origin count, since any web page can call loopback."""
    proxied = "forwarded" in headers or "x-forwarded-for" in headers
    if proxied or not is_loopback(client) or not is_loopback(_host_in(f"//{headers.get('host', '')}")):
        return f"This server has no authentication, so it answers only on loopback. {AUTH_HINT}"
    origin = headers.get("origin")
    if origin is not None and origin not in origins and not is_loopback(_host_in(origin)):
        fix = "List the page in http.cors.allow_origins of aegra.json."
        return f"This server has no authentication. {fix} Or: {AUTH_HINT}"
    return None


def _host_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
