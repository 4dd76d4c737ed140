"""Without authentication, the server answers this machine alone, and no web page from elsewhere."""

import ipaddress
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

HOW = "Set HANDRAIL_TOKENS, and make tokens with `handrail token NAME`."


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def objection(client: str | None, headers: Mapping[str, str], origins: Collection[str]) -> str | None:
    """Why a request is refused. A page can send one to loopback, also under its own site's name."""
    proxied = "forwarded" in headers or "x-forwarded-for" in headers
    if proxied or not is_loopback(client) or not is_loopback(_host_in(f"//{headers.get('host', '')}")):
        return f"This server has no authentication, so it answers only on loopback. {HOW}"
    origin = headers.get("origin")
    if origin is not None and origin not in origins and not is_loopback(_host_in(origin)):
        return f"This server has no authentication. List the page in http.cors.allow_origins of aegra.json. Or: {HOW}"
    return None


def _host_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
