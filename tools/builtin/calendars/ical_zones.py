"""Finds the time zones that one iCalendar text names."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

import icalendar
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

_DEFINITION = re.compile(r"^BEGIN:VTIMEZONE\n(?:(?!(?:BEGIN|END):VTIMEZONE).*\n)*+END:VTIMEZONE", re.M | re.I)
_OFFSET = r"(?:GMT|UTC) ?(?:(?P<sign>[+-])(?P<hours>\d\d?)(?:[:.]?(?P<minutes>\d\d))?)?"
_DISPLAY_NAME = re.compile(rf"(?:\(?{_OFFSET}(?:\)|$))? *(?P<places>.*)")
"""As Windows shows a zone: "(UTC+01:00) Amsterdam, Berlin". Either half may be missing."""
_OTHER_PLACES = {
    "brasilia": ["America/Sao_Paulo"],
    "cabo verde is.": ["Atlantic/Cape_Verde"],
    "cape verde islands": ["Atlantic/Cape_Verde"],
    "georgetown": ["America/Guyana", "America/Cayenne"],  # Windows has given the name to both zones
    "indiana": ["America/Indiana/Indianapolis"],
    "petropavlovsk-kamchatsky": ["Asia/Kamchatka"],
    "sri jayawardenepura": ["Asia/Colombo"],
    "west central africa": ["Africa/Lagos"],
}
"""Places in those names that neither IANA nor Windows' ids have."""
_FIRST_YEAR_OF_NAMES = 2000


class Zones:
    """Replaces icalendar's look-up, which caches custom zones across files and ignores an unknown zone."""

    def __init__(self, text: str, local: tzinfo) -> None:
        self._definitions = {
            re.sub(r"\\(.)", r"\1", name[1]).strip('" '): block
            for block in _DEFINITION.findall(text)
            if (name := re.search(r"^TZID\b[^:\n]*:(.*)", block, re.M | re.I))
        }
        self._floating = local
        if stated := re.search(r"^X-WR-TIMEZONE\b[^:\n]*:(.+)", text, re.M | re.I):  # Apple adds ;VALUE=TEXT
            with suppress(KeyError, ValueError):
                self._floating = self._resolve(stated[1].strip(), datetime.now(UTC).year)

    def localize(self, value: object, name: str | None, default: str | None = None) -> object:
        """Gives a time its zone. Raises `KeyError` for one that is neither known nor defined."""
        if not isinstance(value, datetime) or (value.tzinfo and not name):
            return value
        name = name or default
        return value.replace(tzinfo=self._resolve(name.strip(), value.year) if name else self._floating)

    def _resolve(self, name: str, year: int) -> tzinfo:
        if zone := _iana_zone(name):
            return zone
        if name in self._definitions:
            return _parse_vtimezone(self._definitions[name])
        return _displayed_zone(name, year)


@lru_cache(maxsize=256)
def _displayed_zone(name: str, year: int) -> tzinfo:
    """Return the zone for a name that Exchange shows to people. Raises `KeyError` unless its summer time is certain.

    The offset in such a name is that of winter, so the places after it decide. They also do where the name is older
    than a change of their offset, as in "(UTC+02:00) Minsk".
    """
    match = _DISPLAY_NAME.fullmatch(name)
    if not match or not name:
        raise KeyError(name)
    zones = _zones_of_places(match["places"])
    if match["places"] != name:
        offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
        offset = -offset if match["sign"] == "-" else offset
        if not match["places"] or match["places"].startswith("Coordinated Universal Time"):
            return timezone(offset)
        # With no place known, all zones of this offset may still agree, as at +05:30.
        current = [zone for zone in zones or _windows_zones() if min(_offsets(zone, year)) == offset]
        zones = current or [zone for zone in zones if _has_had(zone, offset, year)]
    if len({_offsets(zone, year) for zone in zones}) != 1:
        raise KeyError(name)
    return zones[0]


def _has_had(zone: tzinfo, offset: timedelta, year: int) -> bool:
    years = range(_FIRST_YEAR_OF_NAMES, min(year, datetime.now(UTC).year))
    return any(min(_offsets(zone, each)) == offset for each in years)


def _zones_of_places(places: str) -> list[tzinfo]:
    """Look up "Eastern Time (US & Canada)" among Windows' ids, or else "Amsterdam, Berlin" among IANA's cities."""
    region, _, qualifier = places.partition(" - ")[0].partition(" (")  # as in "Mazatlan - Old"
    windows = f"{region.removesuffix(' Time').removesuffix(' Standard')} Standard Time"
    names = [WINDOWS_TO_OLSON[each] for each in (f"{windows} ({qualifier}", windows) if each in WINDOWS_TO_OLSON][:1]
    names = names or [name for city in re.split("[,;] *", region) for name in _cities().get(city.strip().lower(), ())]
    return [zone for name in names if (zone := _iana_zone(name))]


@cache
def _cities() -> dict[str, list[str]]:
    cities = {place: list(names) for place, names in _OTHER_PLACES.items()}
    for name in sorted(available_timezones()):
        if "/" in name:
            cities.setdefault(name.rpartition("/")[2].replace("_", " ").lower(), []).append(name)
    return cities


def _windows_zones() -> list[tzinfo]:
    return [zone for name in WINDOWS_TO_OLSON.values() if (zone := _iana_zone(name))]


def _offsets(zone: tzinfo, year: int) -> tuple[timedelta, ...]:
    """Return the zone's offset in each week of a year."""
    days = (datetime(year, 1, 1, 12) + timedelta(weeks=week) for week in range(52))
    return tuple(zone.utcoffset(day) or timedelta() for day in days)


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
