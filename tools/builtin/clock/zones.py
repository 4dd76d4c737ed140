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
_STANDARD_NAMES = {
    "America/New_York": ("ET", "EST", "EDT", "Eastern"),
    "America/Chicago": ("CT", "CDT", "Central"),
    "America/Denver": ("MT", "MST", "MDT", "Mountain"),
    "America/Los_Angeles": ("PT", "PST", "PDT", "Pacific"),
    "CET": ("CEST", "MEZ", "MESZ"),
    "Asia/Tokyo": ("JST",),
    "Asia/Seoul": ("KST",),
}
"""Official names that the tz database lacks, or has only without summer time. CST, IST and BST name several zones."""


def default_zone(settings: Settings) -> Zone:
    if settings.timezone:
        try:
            return find_zone(settings.timezone)
        except ToolError as error:
            raise ToolError(f"The setting HANDRAIL_TIMEZONE is wrong. {error}") from None
    import tzlocal

    try:
        return _named(tzlocal.get_localzone_name())
    except LookupError, ValueError, TypeError, OSError:  # a machine may know its offset but no name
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
    if name := _zone_cities("America|Antarctica|Atlantic|Indian|Pacific").get(key(text)):  # as small as Nome
        return _named(name)
    raise ToolError(f"Unknown time zone {text!r}. Give a large city, a zone like Europe/Berlin, or UTC+2.")


def _named(name: str) -> Zone:
    return Zone(name, ZoneInfo(name))


@cache
def _all_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime"})  # some systems keep this link among the zones


def _zone_cities(areas: str) -> dict[str, str]:
    return {key(name.rpartition("/")[2]): name for name in _all_zones() if re.match(f"({areas})/", name)}


@cache
def _zone_names() -> dict[str, str]:
    return (
        # Elsewhere, as in America/Cordoba and Australia/Victoria, a zone's city has well-known namesakes.
        _zone_cities("Africa|Asia|Europe")
        | {key(name): name for name in _all_zones()}
        | {key(short): name for name, shorts in _STANDARD_NAMES.items() for short in shorts}
    )
