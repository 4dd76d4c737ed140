from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.meeting import USUAL_MINUTES
from handrail.tools.builtin.calendars.periods import Period
from handrail.tools.builtin.calendars.source import look_up, needs_calendar, source_of
from handrail.tools.builtin.calendars.times import Clock, Minutes, length
from handrail.tools.definition.decorator import tool

_MOST_GAPS = 8


@tool(risk="read", needs=needs_calendar)
def find_free_time(start: str = "", end: str = "", minutes: Minutes = USUAL_MINUTES, *, settings: Settings) -> str:
    """Find when the user is free on a day: a slot or gap in the calendar.

    Args:
        start: The day as the user said it, such as tomorrow, Monday or next week.
        minutes: The length. An hour is 60.
    """
    clock = Clock.of(settings)
    minutes = minutes or USUAL_MINUTES
    period, least = Period.of(start, end, clock), length(minutes)
    if period.end <= clock.now:
        raise ToolError(f"The time {period} is in the past. {clock.told}")
    found = look_up(source_of(settings), period.start, period.end, clock, settings)
    gaps = list(period.gaps([(event.start, event.end) for event in found.events if event.busy], least))
    hours = "" if period.own_hours else f", between {period.daily[0]:%H:%M} and {period.daily[1]:%H:%M}"
    if not gaps:
        return "\n".join([f"No {minutes} minutes are free {period}{hours}. Try another day.", *found.notes])
    lines = [f"Free for {minutes} minutes or more{hours} ({clock.zone.name}):"]
    lines += [clock.span(*gap) for gap in gaps[:_MOST_GAPS]]
    if gaps[_MOST_GAPS:]:
        lines.append(f"[{len(gaps) - _MOST_GAPS} more. For those, call again with a later start.]")
    return "\n".join([*lines, *found.notes])
