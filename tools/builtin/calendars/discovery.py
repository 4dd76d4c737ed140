"""Finds an account's calendar from the URL of its server (RFC 6764), and decides which hosts get the password."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import httpx

DAV, CALDAV = "{DAV:}", "{urn:ietf:params:xml:ns:caldav}"
NAMESPACES = 'xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"'
PROPERTIES = f"""<propfind {NAMESPACES}><prop><resourcetype/><displayname/><current-user-principal/>
    <current-user-privilege-set/><c:calendar-home-set/><c:supported-calendar-component-set/>
    <c:schedule-default-calendar-URL/><c:schedule-calendar-transp/></prop></propfind>"""
_ICLOUD = re.compile(r"(?:p\d+-)?caldav\.(icloud\.com(?:\.cn)?)")
_WRITING = {f"{DAV}{name}" for name in ("all", "write", "write-content", "bind")}

Propfind = Callable[[httpx.URL, int], tuple[httpx.URL, Element]]
"""Takes a URL and a depth. Returns the URL after redirects, and the `PROPERTIES` there."""


@dataclass(frozen=True)
class Collection:
    url: httpx.URL
    name: str
    writable: bool
    default: bool
    transparent: bool
    """Whether the user has set that its events do not make them busy (RFC 6638, section 9.1)."""


def may_send_password(named: httpx.URL, target: httpx.URL) -> bool:
    """Whether `target` is the named server or, over TLS, a subdomain of it or another of iCloud's calendar hosts."""
    if (target.scheme, target.host, target.port) == (named.scheme, named.host, named.port):
        return True
    if (named.scheme, target.scheme) != ("https", "https") or target.port not in (None, 443, named.port):
        return False
    ours, theirs = _ICLOUD.fullmatch(named.host), _ICLOUD.fullmatch(target.host)
    return f".{target.host}".endswith(f".{named.host}") or bool(ours and theirs and ours[1] == theirs[1])


def find_calendars(url: httpx.URL, propfind: Propfind) -> list[Collection]:
    """Return the calendar at `url`, or else all those of the account that it leads to."""
    url, found = propfind(url, 0)
    if _is_calendar(found):
        return [_collection(url, found, set())]
    defaults = _default_paths(url, found)
    for link in (f"{DAV}current-user-principal", f"{CALDAV}calendar-home-set"):
        if target := found.findtext(f".//{link}/{DAV}href"):
            url, found = propfind(url.join(target.strip()), 0)
            defaults |= _default_paths(url, found)
    url, found = propfind(url, 1)
    defaults |= _default_paths(url, found)  # the inbox among the calendars names it (RFC 6638, section 9.2)
    return [
        _collection(url.join(each.findtext(f"{DAV}href", "").strip()), each, defaults)
        for each in found
        if _is_calendar(each)
    ]


def choose(calendars: list[Collection]) -> Collection | None:
    """Return the only calendar, or the account's default one, or the only one that can be written."""
    defaults, writable = [each for each in calendars if each.default], [each for each in calendars if each.writable]
    return next((group[0] for group in (calendars, defaults, writable) if len(group) == 1), None)


def own_calendars(calendars: list[Collection]) -> list[Collection]:
    """Return those that hold the user's time. One that can only be read is a subscription, or someone else's."""
    chosen = choose(calendars)
    return [each for each in calendars if each is chosen or (each.writable and not each.transparent)]


def _collection(url: httpx.URL, found: Element, defaults: set[str]) -> Collection:
    privileges = {each.tag for each in found.iterfind(f".//{DAV}privilege/*")}
    name = " ".join(found.findtext(f".//{DAV}displayname", "").split())
    writable, default = not privileges or bool(privileges & _WRITING), url.path.rstrip("/") in defaults
    transparent = found.find(f".//{CALDAV}schedule-calendar-transp/{CALDAV}transparent") is not None
    return Collection(url, name, writable, default, transparent)


def _default_paths(url: httpx.URL, found: Element) -> set[str]:
    links = ["".join(each.itertext()).strip() for each in found.iter(f"{CALDAV}schedule-default-calendar-URL")]
    return {url.join(link).path.rstrip("/") for link in links if link}


def _is_calendar(found: Element) -> bool:
    """A list of tasks is a calendar too, but takes no events."""
    kinds = [each.get("name") for each in found.iter(f"{CALDAV}comp")]
    return found.find(f".//{DAV}resourcetype/{CALDAV}calendar") is not None and (not kinds or "VEVENT" in kinds)
