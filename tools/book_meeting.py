import hashlib
import secrets
from typing import TYPE_CHECKING

from handrail.base.settings import Settings
from handrail.tools.calendars.meeting import Attendees, Meeting
from handrail.tools.calendars.source import Source, look_up, needs_calendar, own_address, source_of
from handrail.tools.calendars.times import Clock, Minutes
from handrail.tools.core import Context, Effect
from handrail.tools.declare import tool

if TYPE_CHECKING:
    from handrail.tools.calendars.events import Event

_MOST_CLASHES = 10


def _effect(
    title: str, start: str, minutes: int = 0, attendees: Attendees = "", location: str = "", *, settings: Settings
) -> Effect:
    clock = Clock.of(settings)
    meeting, source = Meeting.checked(title, start, minutes, attendees, location, clock), source_of(settings)
    clashes, notes = _clashes(meeting, source, clock, settings)
    lines = [f"Book in {source.name}", f"Title: {meeting.title}", f"When: {_when(meeting, clock)}"]
    lines += [f"Where: {meeting.location}"] * bool(meeting.location)
    lines += [f"With: {meeting.people}"] * bool(meeting.people) + [source.invitations] * bool(meeting.addresses)
    lines += [f"Clashes with {event.line(clock)}" for event in clashes[:_MOST_CLASHES]] or ["No clash."]
    lines += [f"And with {len(clashes) - _MOST_CLASHES} more."] * (len(clashes) > _MOST_CLASHES)
    # The times are part of it, because "tomorrow" is another day when the yes comes after midnight.
    state = f"{source.name} {own_address(source, settings)} {meeting.start} {meeting.end} {clashes}"
    return Effect(
        "\n".join([*lines, *notes]),
        reason="The meeting clashes with another event." if clashes else None,
        basis=hashlib.sha256(state.encode()).hexdigest(),
    )


# The timeout outlasts those of the requests, which can still tell that nothing was booked.
@tool(risk="write", targets=["attendees"], needs=needs_calendar, effect=_effect, timeout=240)
def book_meeting(
    title: str,
    start: str,
    minutes: Minutes = 0,
    attendees: Attendees = "",
    location: str = "",
    *,
    settings: Settings,
    context: Context | None = None,
) -> str:
    """Book a meeting or appointment in the user's calendar.

    Args:
        start: The day and time, such as tomorrow 14:00.
        minutes: The meeting's length.
        attendees: Their email addresses or names.
    """
    clock = Clock.of(settings)
    meeting, source = Meeting.checked(title, start, minutes, attendees, location, clock), source_of(settings)
    clashes, _ = _clashes(meeting, source, clock, settings)
    # Each call has a UID of its own. Only a second attempt at this very call meets it again, and books nothing.
    uid = (context and context.idempotency_key) or secrets.token_hex(16)
    if not source.add(uid, meeting.as_event(uid, own_address(source, settings), clock.now)):
        return f"The first attempt had booked {meeting.title} already. It was not booked twice."
    lines = [f"Booked {meeting.title} for {_when(meeting, clock)}."]
    lines += [f"With: {meeting.people}."] * bool(meeting.people) + [source.invitations] * bool(meeting.addresses)
    return "\n".join([*lines, *(f"It clashes with {event.line(clock)}" for event in clashes[:_MOST_CLASHES])])


def _clashes(meeting: Meeting, source: Source, clock: Clock, settings: Settings) -> tuple[list["Event"], list[str]]:
    source.check_writable()
    found = look_up(source, meeting.start, meeting.end, clock, settings)
    return [event for event in found.events if event.busy and event.end > event.start], found.notes


def _when(meeting: Meeting, clock: Clock) -> str:
    offset = f"UTC{clock.local(meeting.start).isoformat(timespec='seconds')[19:]}"
    zone = clock.zone.name if clock.zone.name in ("UTC", offset) else f"{clock.zone.name}, {offset}"
    return f"{clock.span(meeting.start, meeting.end)} ({zone})"
