"""Checks a meeting, and writes it as an iCalendar event."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from email.headerregistry import Address
from typing import Annotated, Self

from handrail.base.errors import ToolError
from handrail.tools.builtin.calendars.times import Clock, ParsedTime, duration
from handrail.tools.builtin.mail import message

DEFAULT_MINUTES = 30
MAX_TEXT_LENGTH = 500
_NOT_ONE_LINE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class MissingTime(ToolError):
    """The start names a day, or part of one, but no time."""


def _parse_attendees(attendees: str | list[str]) -> tuple[list[Address], list[str]]:
    """Return the addresses and the bare names. Refusing a name would make a model invent an address."""
    texts = [text.strip() for text in ([attendees] if isinstance(attendees, str) else attendees)]
    if len(texts) > message.MAX_RECIPIENTS:
        raise ToolError(f"A meeting has at most {message.MAX_RECIPIENTS} attendees.")
    addresses = [text for text in texts if "@" in text]
    names = [_check_line(text, "A name") for text in texts if text and "@" not in text]
    return message.parse_recipients(addresses) if addresses else [], names


def _split_attendees(attendees: str | list[str]) -> list[str]:
    addresses, names = _parse_attendees(attendees)
    return [*map(str, addresses), *names]


Attendees = Annotated[str | list[str], message.as_validator(_split_attendees)]
"""Normalised to one attendee a value, since a permission is checked against each value."""


@dataclass(frozen=True)
class Meeting:
    title: str
    start: datetime
    end: datetime
    addresses: list[Address]
    names: list[str]
    location: str

    @classmethod
    def checked(cls, title: str, start: str, minutes: int, people: str | list[str], place: str, clock: Clock) -> Self:
        if not title.strip():
            raise ToolError("Give the meeting a title.")
        begin, end = meeting_times(clock.parse(start), minutes, clock, duration(DEFAULT_MINUTES))
        title = _check_line(title, "The title")
        return cls(title, begin, end, *_parse_attendees(people), _check_line(place, "The location"))

    @property
    def people(self) -> str:
        uninvited = [f"{name} (no address, not invited)" for name in self.names]
        return ", ".join([*map(message.display_address, self.addresses), *uninvited])

    def as_event(self, uid: str, organizer: str | None, now: datetime) -> str:
        """Return the VEVENT text. Its times are in UTC, which every program reads alike."""
        import icalendar

        event = icalendar.Event()
        fields = {"UID": uid, "DTSTAMP": now.replace(microsecond=0), "DTSTART": self.start, "DTEND": self.end}
        fields |= {"SUMMARY": self.title, "LOCATION": self.location}
        fields |= {"DESCRIPTION": self.names and f"With {', '.join(self.names)}"}
        fields |= {"ORGANIZER": self.addresses and organizer and f"mailto:{organizer}"}
        for name, value in fields.items():
            if value:
                event.add(name, value)
        for address in self.addresses:
            parameters = {"PARTSTAT": "NEEDS-ACTION", "RSVP": "TRUE"}
            parameters |= {"CN": address.display_name} if address.display_name else {}
            event.add("ATTENDEE", f"mailto:{message.with_ascii_domain(address).addr_spec}", parameters=parameters)
        return str(event.to_ical(), "utf-8")


def _check_line(text: str, what: str) -> str:
    if len(text) > MAX_TEXT_LENGTH or _NOT_ONE_LINE.search(text.strip()):
        raise ToolError(f"{what} must be one line of plain text, at most {MAX_TEXT_LENGTH} characters.")
    return text.strip()


def meeting_times(when: ParsedTime, minutes: int, clock: Clock, length: timedelta) -> tuple[datetime, datetime]:
    """Return a meeting's start and end. It lasts `length` unless `when` or `minutes` says otherwise."""
    if not when.days or when.days.first != when.days.last or when.start is None or when.vague:
        kind = MissingTime if when.days and (when.start is None or when.vague) else ToolError
        raise kind(f"Give one day and a time, such as tomorrow 14:00. find_free_time shows some. {clock.today_hint}")
    day, zone = when.days.first, when.zone or clock.zone.info
    if when.days.by_weekday and clock.at(day, when.start, zone) < clock.now:
        day += timedelta(days=7)
    start = clock.at(day, when.start, zone)
    if start != clock.at(day, when.start.replace(fold=1), zone):
        raise ToolError(
            f"The clocks change on {day}, which has {when.start:%H:%M} twice or never. Choose another time."
        )
    if start < clock.now - timedelta(minutes=15):
        raise ToolError(f"{clock.span(start, start)} is in the past. It is now {clock.span(clock.now, clock.now)}.")
    if when.end is None:
        return start, start + (duration(minutes) if minutes else length)
    end = clock.at(day + timedelta(days=when.end == time(0)), when.end, zone)
    # A free stretch is often copied whole, with the length beside it.
    if end <= start or (minutes and start + duration(minutes) > end):
        raise ToolError("Give only the time at which it starts, and the length in minutes.")
    return start, start + duration(minutes) if minutes else end
