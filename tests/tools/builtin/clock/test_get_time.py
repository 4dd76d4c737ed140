from datetime import UTC, datetime

import pytest
import tzlocal

from handrail.tools import ToolError, get_time


@pytest.fixture(autouse=True)
def noon_in_july(monkeypatch):
    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2026, 7, 3, 12, tzinfo=UTC).astimezone(tz)

    monkeypatch.setitem(get_time.run.function.__globals__, "datetime", Clock)


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("utc", "Friday, 2026-07-03 12:00:00 (12:00 PM) in UTC"),
        ("EUROPE/berlin", "Friday, 2026-07-03 14:00:00 (2:00 PM) in Europe/Berlin (UTC+02:00)"),
        ("Auckland", "Saturday, 2026-07-04 00:00:00 (12:00 AM) in Auckland, New Zealand, Pacific/Auckland (UTC+12:00)"),
        ("GMT+5", "Friday, 2026-07-03 17:00:00 (5:00 PM) in UTC+05:00"),
        ("UTC−3:30", "Friday, 2026-07-03 08:30:00 (8:30 AM) in UTC-03:30"),
        ("EST", "Friday, 2026-07-03 08:00:00 (8:00 AM) in America/New_York (UTC-04:00)"),
    ],
)
def test_the_result_names_weekday_time_and_zone(asked, answer):
    assert get_time(asked) == answer


PLACES = {
    "tokyo": "Asia/Tokyo",
    "Tokio": "Asia/Tokyo",
    "new york": "America/New_York",
    "San Francisco": "America/Los_Angeles",
    "Mumbai": "Asia/Kolkata",
    "München": "Europe/Berlin",
    "Koeln": "Europe/Berlin",
    "Moskau": "Europe/Moscow",
    "Peking": "Asia/Shanghai",
    "sao paulo": "America/Sao_Paulo",
    "Europe/Munich": "Europe/Berlin",
    "America/Birmingham": "America/Chicago",
    "Paris, TX": "America/Chicago",
    "Washington, D.C.": "America/New_York",
    "München, Deutschland": "Europe/Berlin",
    "Spain": "Europe/Madrid",
    "UK": "Europe/London",
    "Eastern Time": "America/New_York",
    "Nome": "America/Nome",
}


@pytest.mark.parametrize(("place", "zone"), PLACES.items())
def test_a_place_gives_its_zone(place, zone):
    assert f" {zone} (UTC" in get_time(place)


@pytest.mark.parametrize(
    ("place", "choice"), [("USA", "America/Chicago"), ("San Jose", "Costa_Rica"), ("London, Ontario", "Toronto")]
)
def test_a_name_with_several_times_lists_them(place, choice):
    with pytest.raises(ToolError, match=f"several time zones.*{choice}"):
        get_time(place)


@pytest.mark.parametrize("name", ["Mars/Olympus", "../../etc/passwd", "IST", ",", "Tokyo, France", "x" * 9999])
def test_an_unknown_zone_says_what_to_give(name):
    with pytest.raises(ToolError, match="like Europe/Berlin"):
        get_time(name)


@pytest.mark.parametrize("word", ["local", "localtime", "here", "none", "North"])
def test_a_word_that_names_no_zone_is_told_how_to_get_local_time(word):
    with pytest.raises(ToolError, match='For local time, give ""'):
        get_time(word)


def test_the_default_is_the_setting_then_the_machines_zone(monkeypatch):
    monkeypatch.setattr(tzlocal, "get_localzone_name", lambda: "Asia/Kolkata")
    assert get_time().endswith("17:30:00 (5:30 PM) in Asia/Kolkata (UTC+05:30)")
    assert get_time.using(timezone="lisbon")().endswith("13:00:00 (1:00 PM) in Europe/Lisbon (UTC+01:00)")
    with pytest.raises(ToolError, match="HANDRAIL_TIMEZONE"):
        get_time.using(timezone="nowhere at all")()


def test_a_machine_without_a_zone_name_still_tells_the_time(monkeypatch):
    monkeypatch.setattr(tzlocal, "get_localzone_name", lambda: None)
    assert "in local time (UTC" in get_time()
