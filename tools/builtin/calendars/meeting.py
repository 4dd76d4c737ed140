"""Checks a meeting, and writes it as an iCalendar event."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator

from handrail.base.errors import ToolError
from handrail.tools.builtin.calendars.times import Clock, length
from handrail.tools.builtin.mail.message import MOST_RECIPIENTS, on_wire, parse_recipients, shown

if TYPE_CHECKING:
    from email.headerregistry import Address

USUAL_MINUTES = 30
LONGEST_TEXT = 500
_NOT_ONE_LINE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_NOBODY = ("", "none", "null", "nobody", "me", "[]")


class NoTime(ToolError):
    """The start names a day, or part of one, but no time."""


def _people(attendees: str | list[str]) -> tuple[list["Address"], list[str]]:
    """Those with an address, and those with only a name. Refusing a name would make a model invent an address."""
    texts = [text.strip() for text in ([attendees] if isinstance(attendees, str) else attendees)]
    if len(texts) > MOST_RECIPIENTS:
        raise ToolError(f"A meeting has at most {MOST_RECIPIENTS} attendees.")
    addresses = [text for text in texts if "@" in text]
    names = [_line(text, "A name") for text in texts if "@" not in text and text.lower() not in _NOBODY]
    return parse_recipients(addresses) if addresses else [], names


def _one_each(attendees: str | list[str]) -> list[str]:
    """A permission is checked against each value, so no value may hold two attendees."""
    try:
        addresses, names = _people(attendees)
    except ToolError as error:
        raise ValueError(str(error)) from None
    return [*map(str, addresses), *names]


Attendees = Annotated[str | list[str], AfterValidator(_one_each)]


@dataclass(frozen=True)
class Meeting:
    title: str
    start: datetime
    end: datetime
    addresses: list["Address"]
    names: list[str]
    location: str

    @classmethod
    def checked(cls, title: str, start: str, minutes: int, people: str | list[str], place: str, clock: Clock) -> Self:
        if not title.strip():
            raise ToolError("Give the meeting a title.")
        begin, end = _times(start, minutes, clock)
        return cls(_line(title, "The title"), begin, end, *_people(people), _line(place, "The location"))

    @property
    def people(self) -> str:
        return ", ".join([*map(shown, self.addresses), *(f"{name} (no address, not invited)" for name in self.names)])

    def as_event(self, uid: str, organizer: str | None, now: datetime) -> str:
        """In UTC, which every program reads alike."""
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
            event.add("ATTENDEE", f"mailto:{on_wire(address).addr_spec}", parameters=parameters)
        return str(event.to_ical(), "utf-8")


def _line(text: str, what: str) -> str:
    if len(text) > LONGEST_TEXT or _NOT_ONE_LINE.search(text.strip()):
        raise ToolError(f"{what} must be one line of plain text, at most {LONGEST_TEXT} characters.")
    return text.strip()


def _times(text: str, minutes: int, clock: Clock) -> tuple[datetime, datetime]:
    when = clock.read(text)
    if not when.days or when.days.first != when.days.last or when.start is None or when.vague:
        kind = NoTime if when.days and (when.start is None or when.vague) else ToolError
        raise kind(f"Give one day and a time, such as tomorrow 14:00. find_free_time shows some. {clock.told}")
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
        return start, start + length(minutes or USUAL_MINUTES)
    end = clock.at(day + timedelta(days=when.end == time(0)), when.end, zone)
    # A free stretch is often copied whole, with the length beside it.
    if end <= start or (minutes and start + length(minutes) > end):
        raise ToolError("Give only the start in start, and the length in minutes.")
    return start, start + length(minutes) if minutes else end
