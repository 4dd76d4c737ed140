"""Reads a length of time."""

import re
from datetime import timedelta

from handrail.base.errors import SetupError

Duration = float | str | timedelta
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_SECONDS = 36525 * _UNITS["d"]


def seconds_in(duration: object, option: str) -> float:
    """Raises `SetupError`, which names the `option`."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, str) and (parts := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", duration.strip().lower())):
        duration = float(parts[1]) * _UNITS[parts[2] or "s"]
    if isinstance(duration, bool) or not isinstance(duration, int | float) or not 0 < duration <= _MAX_SECONDS:
        raise SetupError(f"{option} takes seconds, a timedelta, or text such as 15m, 2h or 7d, not {duration!r:.60}.")
    return duration


def in_words(seconds: float) -> str:
    """Write a length of time in the largest unit that it fills evenly, as in "2 hours"."""
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit, size = next(((unit, size) for unit, size in units.items() if seconds % size == 0), ("second", 1))
    return f"{seconds / size:g} {unit}{'' if seconds == size else 's'}"
