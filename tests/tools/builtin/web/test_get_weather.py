"""Against a stand-in that answers as Open-Meteo's OpenAPI files say."""

import pytest

from handrail import Agent, ToolError
from handrail.testing import ScriptedModel, call
from handrail.tools.builtin.web.get_weather import get_weather

FIELDS = ("name", "admin1", "country", "country_code", "population", "latitude", "longitude")
PLACES = [
    ("Paris", "Île-de-France", "France", "FR", 2_138_551, 48.85, 2.35),
    ("Paris", "Texas", "United States", "US", 24_782, 33.66, -95.56),
    ("München", "Brandenburg", "Germany", "DE", 0, 51.6, 13.3),
    ("Munich", "Bavaria", "Germany", "DE", 1_260_391, 48.14, 11.58),
    ("Greenwich", "England", "United Kingdom", "GB", 30_578, 51.48, 0),
]
FORECAST = {
    "current": {"time": "2027-01-02T09:15", "temperature_2m": -0.0, "weather_code": 71, "wind_speed_10m": 12.5},
    "daily": {
        "time": ["2027-01-02", "2027-01-03", "2027-01-04"],
        "weather_code": [3, 42, None],
        "temperature_2m_min": [-2.5, 1, None],
        "temperature_2m_max": [4, 6, None],
        "precipitation_probability_max": [0, None, None],
    },
}


def geocode(request):
    name = request.query["name"].replace("Munich, Bayern", "Munich")
    found = [{field: v for field, v in zip(FIELDS, place, strict=True) if v} for place in PLACES if place[0] == name]
    request.answer({"results": found} if found else {"generationtime_ms": 0.1})


@pytest.fixture
def weather(site):
    site.serve("/v1/search", geocode)
    site.serve("/v1/forecast", FORECAST)
    return get_weather.using(weather_url=f"{site.url}/v1/forecast?apikey=key-of-mine", geocoding_url=site.url)


def test_the_report_names_the_place_the_days_and_the_source(site, weather):
    assert weather("Paris").splitlines() == [
        "Weather in Paris, Île-de-France, France",
        "Now (09:15 local time): light snow, 0 °C, wind 12.5 km/h",
        "Today, Saturday 2027-01-02: overcast, -2.5 to 4 °C, 0% chance of precipitation",
        "Tomorrow, Sunday 2027-01-03: WMO weather code 42, 1 to 6 °C",
        "Monday 2027-01-04: no data",
        "Weather data by Open-Meteo.com (CC BY 4.0)",
    ]
    sent = {"latitude": "48.85", "timezone": "auto", "wind_speed_unit": "kmh", "apikey": "key-of-mine"}
    assert site.requests[-1].query.items() >= sent.items()


@pytest.mark.slow  # it loads the gazetteer
@pytest.mark.parametrize(
    ("location", "found", "longitude"),
    [
        ("Paris, Texas", "Paris, Texas, United States", -95.56),
        ("Paris, TX, USA", "Paris, Texas, United States", -95.56),
        ("Munich, Bayern", "Munich, Bavaria, Germany", 11.58),
        ("Paris Texas", "Paris, Texas, United States", -95.56),
        ("München", "Munich, Bavaria, Germany", 11.58),
        ("München, Brandenburg", "München, Brandenburg, Germany", 13.3),
        ("Greenwich, UK", "Greenwich, England, United Kingdom", 0),
        ("48.1, -11.5", "latitude 48.1, longitude -11.5", -11.5),
    ],
)
def test_the_place_is_the_one_that_was_meant(site, weather, location, found, longitude):
    assert weather(location).startswith(f"Weather in {found}\n")
    assert float(site.requests[-1].query["longitude"]) == longitude


@pytest.mark.slow  # it loads the gazetteer
@pytest.mark.parametrize(
    ("location", "said"),
    [("Xyzzy", "No place"), ("Paris, Japan", "No place"), (" ", "ask which"), ("95, 0", "latitude")],
)
def test_no_other_place_stands_in_for_an_unknown_one(site, weather, location, said):
    with pytest.raises(ToolError, match=said):
        weather(location)
    assert not any("forecast" in path for path in site.paths)


def test_a_day_is_reported_for_each_that_was_asked_for(site, weather):
    assert [weather("Paris", days=days).count("2027-01-0") for days in (1, 2)] == [1, 2]
    site.requests.clear()
    for wrong, said in [({"days": 0}, "from 1"), ({"days": 17}, "to 16"), ({"unit": "F"}, '"fahrenheit"')]:
        with pytest.raises(ToolError, match=said):
            weather("Paris", **wrong)
    assert not site.requests


def test_a_model_that_writes_another_unit_is_told_the_valid_ones(site, weather):
    calls = [call("get_weather", location="Paris", unit=unit) for unit in ("°F", "fahrenheit")]
    model = ScriptedModel(*calls, "ok")
    Agent(model, [weather], store=":memory:").run("go")
    assert "celsius" in model.requests[1][-1].text and "fahrenheit" in model.requests[1][-1].text
    assert "0 °F, wind 12.5 mph" in model.requests[-1][-1].text
    assert site.requests[-1].query.items() >= {"temperature_unit": "fahrenheit", "wind_speed_unit": "mph"}.items()


@pytest.mark.parametrize("path", ["/v1/search", "/v1/forecast"])
@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"error": True, "reason": "Minutely API request limit exceeded."}, 429, "rate limit.*Minutely"),
        ({"error": True, "reason": "Invalid count"}, 400, "HTTP 400.*Invalid count"),
        ("<h1>Oops", 500, "failed .HTTP 500.. Try again later"),
        ("<h1>Log in to this Wi-Fi", 200, "cannot be read.*HANDRAIL_.*_URL"),
        ("", 200, "cannot be read"),
    ],
)
def test_a_failing_service_is_an_error_that_says_why(site, weather, path, body, status, said):
    site.serve(path, body, status)
    with pytest.raises(ToolError, match=said) as raised:
        weather("Paris")
    assert "key-of-mine" not in str(raised.value)
