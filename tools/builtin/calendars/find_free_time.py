from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.meeting import DEFAULT_MINUTES
from handrail.tools.builtin.calendars.periods import Period
from handrail.tools.builtin.calendars.times import Clock, Minutes, duration
from handrail.tools.builtin.calendars.user_calendar import UserCalendar, needs_calendar
from handrail.tools.definition.decorator import tool

_MAX_GAPS = 8


@tool(risk="read", needs=needs_calendar)
def find_free_time(start: str = "", end: str = "", minutes: Minutes = DEFAULT_MINUTES, *, settings: Settings) -> str:
    """Find when the user is free on a day: a slot or gap in the calendar.

    Args:
        start: The day as the user said it, such as tomorrow, Monday or next week.
        minutes: The length. An hour is 60.
    """
    clock = Clock.of(settings)
    minutes = minutes or DEFAULT_MINUTES
    period, min_length = Period.of(start, end, clock), duration(minutes)
    if period.end <= clock.now:
        raise ToolError(f"The time {period} is in the past. {clock.today_hint}")
    agenda = UserCalendar(settings, clock).agenda(period.start, period.end)
    gaps = list(period.gaps(agenda.busy, min_length))
    hours = "" if period.explicit_hours else f", between {period.daily[0]:%H:%M} and {period.daily[1]:%H:%M}"
    if not gaps:
        return "\n".join([f"No {minutes} minutes are free {period}{hours}. Try another day.", *agenda.notes])
    lines = [f"Free for {minutes} minutes or more{hours} ({clock.zone.name}):"]
    lines += [clock.span(*gap) for gap in gaps[:_MAX_GAPS]]
    if gaps[_MAX_GAPS:]:
        lines.append(f"[{len(gaps) - _MAX_GAPS} more. For those, call again with a later start.]")
    return "\n".join([*lines, *agenda.notes])
