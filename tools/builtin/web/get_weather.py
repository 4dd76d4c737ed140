from typing import Literal, get_args

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.web.invisible import one_line
from handrail.tools.definition.decorator import tool

MAX_DAYS = 16
_MAX_LOCATION_CHARS = 200
Unit = Literal["celsius", "fahrenheit"]


@tool(risk="read", targets=["location"], outbound="query", public=True)
def get_weather(location: str, unit: Unit = "celsius", days: int = 7, *, settings: Settings) -> str:
    """Get the current weather and the forecast for a place.

    Args:
        location: A city, with its state or country if the user gave one.
        days: 2 is today and tomorrow.
    """
    from handrail.tools.builtin.web.forecast import report
    from handrail.tools.builtin.web.geocoding import geocode

    if not 0 < len(location := one_line(location)) <= _MAX_LOCATION_CHARS:
        raise ToolError("Give the name of a town as the location. If the user has named none, ask which.")
    if unit not in get_args(Unit):
        raise ToolError('The unit is "celsius" or "fahrenheit".')
    if not 1 <= days <= MAX_DAYS:
        raise ToolError(f"Give days from 1 (today only) to {MAX_DAYS}.")
    return report(geocode(location, settings), unit, days, settings)
