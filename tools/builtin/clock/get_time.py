from datetime import datetime

from handrail.base.settings import Settings
from handrail.tools.builtin.clock.zones import WEEKDAYS, default_zone, find_zone
from handrail.tools.definition.decorator import tool

# What models write when they want no particular zone.
_LOCAL_ALIASES = {"", "local", "localtime", "local time", "here", "now", "current", "default", "none", "null"}


@tool(risk="read", neutral=True)
def get_time(timezone: str = "", *, settings: Settings) -> str:
    """Get the current date and time.

    Args:
        timezone: A city or time zone. Empty for local time.
    """
    zone = default_zone(settings) if timezone.strip().lower() in _LOCAL_ALIASES else find_zone(timezone)
    now = datetime.now(zone.info)
    offset = f"UTC{now.isoformat(timespec='seconds')[-6:]}"
    where = zone.name if zone.name in ("UTC", offset) else f"{zone.name} ({offset})"
    # A small model likes to answer with AM or PM, and converts wrongly.
    spoken = f"{now.hour % 12 or 12}:{now:%M} {'AM' if now.hour < 12 else 'PM'}"
    return f"{WEEKDAYS[now.weekday()]}, {now:%Y-%m-%d %H:%M:%S} ({spoken}) in {where}"
