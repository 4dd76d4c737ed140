"""The weather at a place, from Open-Meteo."""

from datetime import date, datetime

from pydantic import BaseModel

from handrail.base.settings import Settings
from handrail.tools.builtin.clock.zones import WEEKDAYS
from handrail.tools.builtin.web.geocoding import Place
from handrail.tools.builtin.web.services import Service

PUBLIC = "https://api.open-meteo.com"
CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)"
# The WMO codes that the service uses.
_SKIES = {
    0: "clear sky", 1: "mainly clear", 2: "partly cloudy", 3: "overcast", 45: "fog", 48: "freezing fog",
    51: "light drizzle", 53: "drizzle", 55: "dense drizzle", 56: "light freezing drizzle", 57: "freezing drizzle",
    61: "light rain", 63: "rain", 65: "heavy rain", 66: "light freezing rain", 67: "heavy freezing rain",
    71: "light snow", 73: "snow", 75: "heavy snow", 77: "snow grains",
    80: "light rain showers", 81: "rain showers", 82: "violent rain showers",
    85: "light snow showers", 86: "heavy snow showers",
    95: "thunderstorm", 96: "thunderstorm with hail", 99: "thunderstorm with heavy hail",
}  # fmt: skip


class _Now(BaseModel):
    time: datetime | None = None
    temperature_2m: float | None
    apparent_temperature: float | None = None
    relative_humidity_2m: float | None = None
    weather_code: int | None = None
    wind_speed_10m: float | None = None


class _Days(BaseModel):
    """A value is null where no weather model covers that day."""

    time: list[date] = []
    weather_code: list[int | None] = []
    temperature_2m_min: list[float | None] = []
    temperature_2m_max: list[float | None] = []
    precipitation_probability_max: list[float | None] = []


class _Forecast(BaseModel):
    current: _Now
    daily: _Days = _Days()


def report(place: Place, unit: str, days: int, settings: Settings) -> str:
    address = settings.weather_url.get_secret_value() if settings.weather_url else PUBLIC
    degrees, speed = ("°F", "mph") if unit == "fahrenheit" else ("°C", "km/h")
    found = Service("The weather service", "HANDRAIL_WEATHER_URL", address, "/v1/forecast").ask(
        _Forecast,
        latitude=place.latitude,
        longitude=place.longitude,
        current=_variables(_Now),
        daily=_variables(_Days),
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
            _filled(f"{{}} {degrees}", now.temperature_2m),
            _filled(f"feels like {{}} {degrees}", now.apparent_temperature),
            _filled("humidity {}%", now.relative_humidity_2m),
            _filled(f"wind {{}} {speed}", now.wind_speed_10m),
        ),
    ]
    for index, day in enumerate(daily.time[:days]):
        code, low, high, chance = (next(iter(values[index:]), None) for name, values in daily if name != "time")
        label = f"{('Today, ', 'Tomorrow, ', '')[min(index, 2)]}{WEEKDAYS[day.weekday()]} {day}"
        span = _filled(f"{{}} to {{}} {degrees}", low, high) or _filled(f"up to {{}} {degrees}", high)
        lines.append(_line(label, code, span, _filled("{}% chance of precipitation", chance)))
    return "\n".join([*lines, CREDIT])


def _variables(shape: type[BaseModel]) -> str:
    return ",".join(name for name in shape.model_fields if name != "time")


def _filled(template: str, *values: float | None) -> str:
    known = [f"{value + 0:g}" for value in values if value is not None]
    return template.format(*known) if len(known) == len(values) else ""


def _line(label: str, code: int | None, *facts: str) -> str:
    sky = "" if code is None else _SKIES.get(code, f"WMO weather code {code}")
    return f"{label}: {', '.join(filter(None, [sky, *facts])) or 'no data'}"
