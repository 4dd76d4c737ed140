"""Parses iCalendar text and expands recurring events within a time range."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import icalendar
import recurring_ical_events

from handrail.base.text import clip
from handrail.tools.builtin.calendars.ical_zones import Zones
from handrail.tools.builtin.calendars.times import Clock, format_day

MARGIN = timedelta(days=2)
"""Covers any difference between time zones."""
_BLOCK = re.compile(r"^BEGIN:VEVENT\b(?:\n?(?!BEGIN:VEVENT|END:VEVENT).*+)*+(?:\nEND:VEVENT)?", re.M | re.I)
_DATED = re.compile(r"^(?:(?:DTSTART|DTEND|RECURRENCE-ID)\b.*:|RRULE:.*UNTIL=)(\d{8})", re.M)
_OPEN_ENDED = re.compile(
    r"^(?:RRULE(?!.*UNTIL=)|RDATE|DURATION.*(?:\d[DW]|\d\dH|\d{4}[MS])|RECURRENCE-ID.*RANGE)", re.M | re.I
)
_TIMES = ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE")
_ZONED = re.compile(rf"^((?:{'|'.join(_TIMES)})(?:;[^:;\n]*)*?);TZID=", re.M | re.I)
_MAX_OCCURRENCES = 200_000
WEEKDAY_CODES = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_DAY = timedelta(days=1)


@dataclass(frozen=True, order=True)
class Event:
    start: datetime
    end: datetime
    title: str
    location: str
    all_day: bool
    busy: bool
    uid: str
    recurrence_id: date | None = field(default=None, compare=False, repr=False)
    """When its series has it, before any move."""
    source: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The VEVENT blocks of its series."""

    def line(self, clock: Clock) -> str:
        when = clock.span(self.start, self.end)
        if self.all_day:
            first, last = clock.local(self.start).date(), clock.local(self.end).date() - _DAY
            when = f"{format_day(first)}{f' to {format_day(last)}' if last > first else ''}, all day"
        notes = ", ".join(filter(None, [self.location, "" if self.busy else "does not block the time"]))
        return f"{when}: {self.title}" + (f" ({notes})" if notes else "")


@dataclass(frozen=True)
class Agenda:
    events: list[Event]
    notes: list[str]
    """Warnings for the reader, such as which events were skipped."""
    complete: bool

    @property
    def busy(self) -> list[tuple[datetime, datetime]]:
        return [(event.start, event.end) for event in self.events if event.busy]


def read_agenda(texts: Iterable[str], start: datetime, end: datetime, clock: Clock, owner: str | None) -> Agenda:
    """Return the events between `start` and `end`. A damaged series is skipped and reported, and the rest is read."""
    events: list[Event] = []
    skipped: list[str] = []
    for text in map(unfold_lines, texts):
        zones = Zones(text, clock.zone.info)
        # Google names an exported calendar after its owner's address.
        own_addresses = {
            f"mailto:{each}".lower()
            for each in [owner, *re.findall(r"(?m)^X-WR-CALNAME\b[^:\n]*:(\S+@\S+)$", text)]
            if each
        }
        for series in split_series(text):
            if _may_overlap("\n".join(series), start, end):
                try:
                    events += list(_occurrences(series, zones, start, end, clock, own_addresses))
                except Exception:  # the libraries raise many kinds for damaged data
                    title = re.search(r"^SUMMARY\b[^:\n]*:(.*)", series[0], re.M)
                    skipped.append(_one_line(title[1] if title else "") or "(no title)")
    note = f"[{len(skipped)} damaged or unsupported events were left out: {clip(', '.join(skipped), 200)}.]"
    return Agenda(sorted(events), [note] if skipped else [], not skipped)


def unfold_lines(text: str) -> str:
    text = re.sub(r"\n[ \t]", "", text.replace("\r\n", "\n").replace("\r", "\n"))
    # Outlook's name for a zone has a colon, which ends a parameter if it is not in quotes.
    lines = text.replace("tzone://Microsoft/Utc", "UTC").replace("tzone://Microsoft/", "").split("\n")
    return "\n".join(filter(None, map(str.rstrip, lines)))


def split_series(text: str) -> Iterable[list[str]]:
    """Group the VEVENT blocks by UID, which a series shares with its exceptions."""
    by_uid: dict[object, list[str]] = defaultdict(list)
    for block in _BLOCK.findall(text):
        own = re.sub(r"(?s)BEGIN:VALARM.*?END:VALARM", "", block)  # an alarm may have a UID too
        uid = re.search(r"^UID\b[^:\n]*:(.+)", own, re.M | re.I)
        by_uid[uid[1] if uid else object()].append(own)
    for blocks in by_uid.values():
        # Some exports give one UID to unrelated events. Versions of one event differ in SEQUENCE.
        versions = {tuple(re.findall(r"(?im)^(SEQUENCE:.*|RECURRENCE-ID)", block)) for block in blocks}
        unrelated = len(versions) == 1 and "RECURRENCE-ID" not in blocks[0].upper()
        yield from [[block] for block in dict.fromkeys(blocks)] if unrelated else [blocks]


def _may_overlap(series: str, start: datetime, end: datetime) -> bool:
    """Rule out a series without parsing it, which takes a millisecond an event. Most events lie years back."""
    days = sorted(_DATED.findall(series))
    if not days:
        return True
    # The last occurrence of a series starts by its UNTIL, but may last long.
    since = start - (366 * _DAY if "\nRRULE" in series else MARGIN)
    return days[0] <= f"{end + MARGIN:%Y%m%d}" and (days[-1] >= f"{since:%Y%m%d}" or bool(_OPEN_ENDED.search(series)))


def parse_series(series: list[str], zones: Zones, end: datetime) -> icalendar.Calendar:
    """Parse VEVENT blocks, with each time in its zone. Raises if they cannot be expanded up to `end`."""
    calendar = icalendar.Calendar()
    for block in series:
        block = re.sub(r"(?m)^RRULE:.*", lambda rule: rule[0].replace(" ", ""), block)  # Exchange writes MO, TU
        block = re.sub(r"(?m)^(DURATION:[+-]?P)T(?=\d+[WD])", r"\1", block)  # some feeds write PT1W for P1W
        # Renaming TZID keeps icalendar from resolving the zone, which `Zones` does.
        component = icalendar.Event.from_ical(re.sub(r"\n+", "\r\n", _ZONED.sub(r"\1;X-ZONE=", block)))
        if any(name in (*_TIMES, "RRULE", "DURATION") for name, _ in component.errors):
            raise ValueError("a time cannot be read")
        if any(name == "SEQUENCE" for name, _ in component.errors):
            component.pop("SEQUENCE", None)
        _set_zones(component, zones)
        _drop_early_end(component)
        _check_rules(component, end)
        calendar.add_component(component)
    _align_exceptions(calendar.subcomponents)
    return calendar


def _occurrences(
    series: list[str], zones: Zones, start: datetime, end: datetime, clock: Clock, own_addresses: set[str]
) -> Iterator[Event]:
    calendar, source = parse_series(series, zones, end), tuple(series)
    for found in _expand(calendar, start - MARGIN, end + MARGIN):
        event = _event(found, clock, own_addresses, source)
        overlaps = event.start < end and (event.end > start or event.start >= start)
        if overlaps and _text(found, "STATUS").upper() != "CANCELLED":
            yield event


def _expand(calendar: Any, start: datetime, end: datetime) -> list[Any]:
    """Expand a series on its own clock, without zones.

    With zones, the library applies an exception to each occurrence that has its clock time either locally or in UTC.
    Cancelling 11:00 in Berlin would also cancel 09:00 and 13:00.
    """
    masters = [each for each in calendar.subcomponents if "RECURRENCE-ID" not in each]
    master: Any = max(masters, key=lambda each: each.get("SEQUENCE", 0), default={})
    zone = getattr(master["DTSTART"].dt, "tzinfo", None) if "RRULE" in master or "RDATE" in master else None
    if zone is None:
        return list(recurring_ical_events.of(calendar).between(start, end))

    def on_own_clock(value: Any) -> Any:
        if not isinstance(value, datetime):
            return value
        is_convertible = value.tzinfo and value.year < 9999  # "forever" would overflow
        return (value.astimezone(zone) if is_convertible else value).replace(tzinfo=None)

    for component in calendar.subcomponents:
        _convert_times(component, lambda value, _: on_own_clock(value))
        for rule in properties(component, "RRULE"):
            if "UNTIL" in rule:
                rule["UNTIL"] = [on_own_clock(until) for until in rule["UNTIL"]]
    found = list(recurring_ical_events.of(calendar).between(on_own_clock(start), on_own_clock(end)))
    for component in found:
        _convert_times(component, lambda value, _: value.replace(tzinfo=zone) if isinstance(value, datetime) else value)
    return found


def _set_zones(component: Any, zones: Zones) -> None:
    """Give each time its zone. An end or an exception that states none is in the zone of the start."""
    start_zone = component["DTSTART"].params.get("X-ZONE")
    _convert_times(component, lambda value, zone: zones.localize(value, zone, start_zone))


def _convert_times(component: Any, convert: Callable[[Any, str | None], Any]) -> None:
    """Replace each of an event's times. `convert` also gets the name of the zone that the time's line states."""
    for name in _TIMES:
        for line in properties(component, name):
            for value in getattr(line, "dts", [line]):
                parts = value.dt if type(value.dt) is tuple else [value.dt]
                converted = [convert(part, line.params.get("X-ZONE")) for part in parts]
                value.dt = tuple(converted) if converted[1:] else converted[0]


def _drop_early_end(component: Any) -> None:
    """Drop an end that lies before the start. The library would swap the two, and so move the event."""
    start, end = component["DTSTART"].dt, getattr(component.get("DTEND"), "dt", None)
    if end and type(end) is type(start) and end < start:
        del component["DTEND"]


def _align_exceptions(components: list[Any]) -> None:
    """Move exceptions from midnight, where Outlook puts them, to the series' time, or they would match nothing."""
    for series in components:
        start, rules = series["DTSTART"].dt, properties(series, "RRULE")
        once_a_day = all(rule["FREQ"][0] != "HOURLY" and "BYHOUR" not in rule for rule in rules)
        if rules and once_a_day and isinstance(start, datetime) and "RECURRENCE-ID" not in series:
            moved = [each["RECURRENCE-ID"] for each in components if "RECURRENCE-ID" in each]
            for value in [*moved, *(value for line in properties(series, "EXDATE") for value in line.dts)]:
                if isinstance(value.dt, datetime) and value.dt.astimezone(start.tzinfo).time() == time():
                    value.dt = datetime.combine(value.dt.astimezone(start.tzinfo), start.timetz())


def _check_rules(component: Any, end: datetime) -> None:
    start = component["DTSTART"].dt
    zone: tzinfo | None = getattr(start, "tzinfo", None)
    for rule in properties(component, "RRULE"):
        if rule.get("INTERVAL", [1])[0] < 1 or _max_occurrences(rule, end.year - start.year + 1) > _MAX_OCCURRENCES:
            raise ValueError("the rule would take too long to follow")
        if "BYWEEKNO" in rule and not any(part.endswith("DAY") for part in rule):  # or it would repeat all week
            rule["BYDAY"] = [WEEKDAY_CODES[start.weekday()]]
        # The library would end such a series at midnight UTC, and lose its last meeting.
        if zone and (until := rule.get("UNTIL", [None])[0]) and not getattr(until, "tzinfo", None):
            last = until if isinstance(until, datetime) else datetime.combine(until, time(23, 59, 59))
            rule["UNTIL"] = [last.replace(year=min(last.year, 9996), tzinfo=zone).astimezone(UTC)]


def _max_occurrences(rule: Any, years: int) -> int:
    """Return an upper bound on a rule's occurrences in `years`. Anyone can send an invitation with a costly rule."""
    frequency = rule["FREQ"][0]
    if rule.get("COUNT", [0])[0] > 0 and not any(part.startswith("BY") for part in rule):
        return int(rule["COUNT"][0])
    if frequency in ("SECONDLY", "MINUTELY") or (frequency == "HOURLY" and "BYSETPOS" in rule):
        return _MAX_OCCURRENCES + 1
    days = 1 if frequency == "YEARLY" and not any(part.endswith(("DAY", "NO")) for part in rule) else 366
    hours = len(rule.get("BYHOUR", range(24 if frequency == "HOURLY" else 1)))
    return years * days * hours * len(rule.get("BYMINUTE", [0])) * len(rule.get("BYSECOND", [0]))


def _event(found: Any, clock: Clock, own_addresses: set[str], source: tuple[str, ...]) -> Event:
    first, last = found["DTSTART"].dt, found["DTEND"].dt
    if isinstance(first, datetime) and _text(found, "X-MICROSOFT-CDO-ALLDAYEVENT") == "TRUE" and first.time() == time():
        first, last = first.date(), last.date()
    all_day = not isinstance(first, datetime)
    start, end = clock.to_utc(first), clock.to_utc(max(last, first + _DAY) if all_day else last)
    declined = any(
        str(each).lower() in own_addresses and each.params.get("PARTSTAT") == "DECLINED"
        for each in properties(found, "ATTENDEE")
    )
    free = _text(found, "TRANSP").upper() == "TRANSPARENT" or _text(found, "X-MICROSOFT-CDO-BUSYSTATUS") == "FREE"
    title = _text(found, "SUMMARY") or "(no title)"
    location, uid, recurrence_id = _text(found, "LOCATION"), _text(found, "UID"), found["RECURRENCE-ID"].dt
    return Event(start, end, title, location, all_day, not (free or declined), uid, recurrence_id, source)


def properties(component: Any, name: str) -> list[Any]:
    value = component.get(name, [])
    return value if isinstance(value, list) else [value]


def _text(component: Any, name: str) -> str:
    return _one_line(str(next(iter(properties(component, name)), "")))


def _one_line(text: str) -> str:
    """Collapse and clip the text, so that a title cannot pose as further events."""
    return clip(" ".join(text.split()), 120)
