from datetime import datetime

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.clock.places import Zone
from handrail.tools.builtin.clock.zones import WEEKDAYS, default_zone, find_zone
from handrail.tools.definition.decorator import tool


@tool(risk="read", neutral=True)
def get_time(timezone: str = "", *, settings: Settings) -> str:
    """Get the current date and time.

    Args:
        timezone: A city or time zone. Empty for local time.
    """
    zone = _find(timezone) if timezone.strip() else default_zone(settings)
    now = datetime.now(zone.info)
    offset = f"UTC{now.isoformat(timespec='seconds')[-6:]}"
    where = zone.name if zone.name in ("UTC", offset) else f"{zone.name} ({offset})"
    # A small model likes to answer with AM or PM, and converts wrongly.
    spoken = f"{now.hour % 12 or 12}:{now:%M} {'AM' if now.hour < 12 else 'PM'}"
    return f"{WEEKDAYS[now.weekday()]}, {now:%Y-%m-%d %H:%M:%S} ({spoken}) in {where}"


def _find(timezone: str) -> Zone:
    try:
        return find_zone(timezone)
    except ToolError as error:
        raise ToolError(f'{error} For local time, give "".') from None
