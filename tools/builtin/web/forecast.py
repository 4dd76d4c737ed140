"""The weather at a place, from Open-Meteo."""

from datetime import date, datetime

from pydantic import BaseModel

from handrail.base.settings import Settings
from handrail.tools.builtin.clock.zones import WEEKDAYS
from handrail.tools.builtin.web.geocoding import Place
from handrail.tools.builtin.web.services import Service

DEFAULT_URL = "https://api.open-meteo.com"
CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)"
# The WMO codes that the service uses.
_CONDITIONS = {
    0: "clear sky", 1: "mainly clear", 2: "partly cloudy", 3: "overcast", 45: "fog", 48: "freezing fog",
    51: "light drizzle", 53: "drizzle", 55: "dense drizzle", 56: "light freezing drizzle", 57: "freezing drizzle",
    61: "light rain", 63: "rain", 65: "heavy rain", 66: "light freezing rain", 67: "heavy freezing rain",
    71: "light snow", 73: "snow", 75: "heavy snow", 77: "snow grains",
    80: "light rain showers", 81: "rain showers", 82: "violent rain showers",
    85: "light snow showers", 86: "heavy snow showers",
    95: "thunderstorm", 96: "thunderstorm with hail", 99: "thunderstorm with heavy hail",
}  # fmt: skip


class _Current(BaseModel):
    time: datetime | None = None
    temperature_2m: float | None
    apparent_temperature: float | None = None
    relative_humidity_2m: float | None = None
    weather_code: int | None = None
    wind_speed_10m: float | None = None


class _Daily(BaseModel):
    """A value is null where no weather model covers that day."""

    time: list[date] = []
    weather_code: list[int | None] = []
    temperature_2m_min: list[float | None] = []
    temperature_2m_max: list[float | None] = []
    precipitation_probability_max: list[float | None] = []


class _Forecast(BaseModel):
    current: _Current
    daily: _Daily = _Daily()


def report(place: Place, unit: str, days: int, settings: Settings) -> str:
    address = settings.weather_url.get_secret_value() if settings.weather_url else DEFAULT_URL
    degrees, speed = ("°F", "mph") if unit == "fahrenheit" else ("°C", "km/h")
    found = Service("The weather service", "HANDRAIL_WEATHER_URL", address, "/v1/forecast").get(
        _Forecast,
        latitude=place.latitude,
        longitude=place.longitude,
        current=_variables(_Current),
        daily=_variables(_Daily),
        temperature_unit=unit,
        wind_speed_unit=speed.replace("/", ""),
        timezone="auto",
        forecast_days=days,
    )
    now, daily = found.current, found.daily
    lines = [
        f"Weather in {place}",
        _line(
            f"Now ({now.time:%H:%M} local time)" if now.time else "Now",
            now.weather_code,
            _format_if_known(f"{{}} {degrees}", now.temperature_2m),
            _format_if_known(f"feels like {{}} {degrees}", now.apparent_temperature),
            _format_if_known("humidity {}%", now.relative_humidity_2m),
            _format_if_known(f"wind {{}} {speed}", now.wind_speed_10m),
        ),
    ]
    for index, day in enumerate(daily.time[:days]):
        code, low, high, chance = (next(iter(values[index:]), None) for name, values in daily if name != "time")
        label = f"{('Today, ', 'Tomorrow, ', '')[min(index, 2)]}{WEEKDAYS[day.weekday()]} {day}"
        span = _format_if_known(f"{{}} to {{}} {degrees}", low, high) or _format_if_known(f"up to {{}} {degrees}", high)
        lines.append(_line(label, code, span, _format_if_known("{}% chance of precipitation", chance)))
    return "\n".join([*lines, CREDIT])


def _variables(model: type[BaseModel]) -> str:
    return ",".join(name for name in model.model_fields if name != "time")


def _format_if_known(template: str, *values: float | None) -> str:
    known = [f"{value + 0:g}" for value in values if value is not None]
    return template.format(*known) if len(known) == len(values) else ""


def _line(label: str, code: int | None, *facts: str) -> str:
    sky = "" if code is None else _CONDITIONS.get(code, f"WMO weather code {code}")
    return f"{label}: {', '.join(filter(None, [sky, *facts])) or 'no data'}"
