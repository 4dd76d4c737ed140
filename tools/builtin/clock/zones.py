"""Finds the time zone that a person means by a zone name, an offset, a city or a country."""

import re
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.clock.places import Zone, find_place, key

# `strftime` would follow the process's locale.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MAX_NAME_CHARS = 100
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-]) ?([0-9]{1,2})(?::?([0-5][0-9]))?")
# People say EST all year, while the zone of that name has no summer time. CST, IST and BST are
# missing because each stands for several zones.
_ALIASES = {
    "America/New_York": ("new york", "et", "est", "edt", "eastern", "eastern standard", "eastern daylight"),
    "America/Chicago": ("ct", "cdt", "central", "central standard", "central daylight"),
    "America/Denver": ("mt", "mst", "mdt", "mountain", "mountain standard", "mountain daylight"),
    "America/Los_Angeles": ("pt", "pst", "pdt", "pacific", "pacific standard", "pacific daylight"),
    "Europe/London": ("uk", "england"),
    "CET": ("cest", "mez", "mesz", "central european"),
    "Asia/Tokyo": ("jst",),
    "Asia/Seoul": ("kst",),
}


def default_zone(settings: Settings) -> Zone:
    if settings.timezone:
        try:
            return find_zone(settings.timezone)
        except ToolError as error:
            raise ToolError(f"The setting HANDRAIL_TIMEZONE is wrong. {error}") from None
    import tzlocal

    try:
        return _named(tzlocal.get_localzone_name())
    except (LookupError, ValueError, TypeError, OSError):  # a machine may know its offset but no name
        return Zone("local time", datetime.now().astimezone().tzinfo or UTC)


def find_zone(text: str) -> Zone:
    text = text.strip()[:_MAX_NAME_CHARS]
    # Before zone names, because the database's own GMT+5 lies five hours west.
    if match := _OFFSET.fullmatch(text.lower().replace("\u2212", "-")):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        if offset > timedelta(hours=14):
            raise ToolError("UTC offsets reach from -12:00 to +14:00.")
        info = timezone(-offset if match[1] == "-" else offset)
        return Zone(str(info), info)
    if name := _zone_names().get(key(text).removesuffix(" time")):
        return _named(name)
    if found := find_place(text):
        return found
    if name := next((name for name in _zone_names().values() if key(name.rpartition("/")[2]) == key(text)), None):
        return _named(name)
    raise ToolError(f"Unknown time zone {text!r}. Give a large city, a zone like Europe/Berlin, or UTC+2.")


def _named(name: str) -> Zone:
    return Zone(name, ZoneInfo(name))


@cache
def _zone_names() -> dict[str, str]:
    names = sorted(available_timezones())
    # Elsewhere, as in America/Cordoba and Australia/Victoria, a zone's city has well-known namesakes.
    cities = [name for name in names if re.fullmatch(r"(Africa|Asia|Europe)/[^/]+", name)]
    return (
        {key(name.partition("/")[2]): name for name in cities}
        | {key(name): name for name in names}
        | {spoken: name for name, words in _ALIASES.items() for spoken in words}
    )
