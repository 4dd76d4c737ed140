"""Finds the time zones that one iCalendar text names."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import icalendar
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

_DEFINITION = re.compile(r"^BEGIN:VTIMEZONE\n(?:(?!(?:BEGIN|END):VTIMEZONE).*\n)*+END:VTIMEZONE", re.M)


class Zones:
    """Replaces icalendar's look-up, which caches custom zones across files and ignores an unknown zone."""

    def __init__(self, text: str, local: tzinfo) -> None:
        self._definitions = {
            re.sub(r"\\(.)", r"\1", name[1]).strip('" '): block
            for block in _DEFINITION.findall(text)
            if (name := re.search(r"^TZID\b[^:\n]*:(.*)", block, re.M))
        }
        stated = re.search(r"^X-WR-TIMEZONE:(.*)", text, re.M)
        self._floating = (_iana_zone(stated[1].strip()) if stated else None) or local

    def localize(self, value: object, name: str | None) -> object:
        """Gives a time its zone. Raises `KeyError` for one that is neither known nor defined."""
        if not isinstance(value, datetime) or (value.tzinfo and not name):
            return value
        return value.replace(tzinfo=self._resolve(name.strip()) if name else self._floating)

    def _resolve(self, name: str) -> tzinfo | None:
        if zone := _iana_zone(name):
            return zone
        offset = re.fullmatch(r"(?:GMT|UTC) ?([+-]\d\d:?\d\d)", name)
        if offset and name not in self._definitions:
            return datetime.strptime(offset[1], "%z").tzinfo
        return _parse_vtimezone(self._definitions[name])


@lru_cache(maxsize=256)
def _iana_zone(name: str) -> tzinfo | None:
    """Return the zone with this IANA or Windows name. A prefix such as /mozilla.org/20050126_1/ is skipped."""
    parts = WINDOWS_TO_OLSON.get(name, name).split("/")
    for skipped in range(len(parts) if name.startswith("/") else 1):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo("/".join(parts[skipped:]))
    return None


@lru_cache(maxsize=32)
def _parse_vtimezone(block: str) -> tzinfo:
    definition = icalendar.Timezone.from_ical(block.replace("\n", "\r\n"))
    assert isinstance(definition, icalendar.Timezone)
    zone: tzinfo = definition.to_tz(lookup_tzid=False)
    return zone
