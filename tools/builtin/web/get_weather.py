from typing import Annotated, Literal

from pydantic import BeforeValidator

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.web.invisible import one_line
from handrail.tools.definition.decorator import tool

MAX_DAYS = 16
_UNITS = {"celsius": ("", "c", "centigrade", "metric"), "fahrenheit": ("f", "imperial")}
# What models write when the user has named no place. There is a town called Here.
_PLACEHOLDERS = {"", "here", "local", "current", "current location", "my location", "unknown", "none", "null"}


def _unit(given: object) -> object:
    word = str(given).lower().replace("degrees", "").strip(" °")
    return next((unit for unit, others in _UNITS.items() if word in (unit, *others)), given)


@tool(risk="read", targets=["location"], outbound="query", public=True)
def get_weather(
    location: str,
    unit: Annotated[Literal["celsius", "fahrenheit"], BeforeValidator(_unit)] = "celsius",
    days: int = 7,
    *,
    settings: Settings,
) -> str:
    """Get the current weather and the forecast for a place.

    Args:
        location: A city, with its state or country if the user gave one.
    """
    from handrail.tools.builtin.web.forecast import report
    from handrail.tools.builtin.web.geocoding import geocode

    if (location := one_line(location)).lower() in _PLACEHOLDERS or len(location) > 200:
        raise ToolError("Give the name of a town as the location. If the user has named none, ask which.")
    if days > MAX_DAYS:
        raise ToolError(f"The forecast reaches {MAX_DAYS} days. Use days={MAX_DAYS} or fewer.")
    # A model that is asked about tomorrow often writes days=1.
    return report(geocode(location, settings), str(_unit(unit)), max(days, 2), settings)
