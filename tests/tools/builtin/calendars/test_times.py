from datetime import timedelta
from importlib import import_module

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handrail.base.settings import Settings
from handrail.tools import ToolError, find_free_time
from handrail.tools.builtin.calendars.meeting import Meeting
from handrail.tools.builtin.calendars.periods import Period
from handrail.tools.builtin.calendars.times import Clock


@pytest.fixture
def clock():
    return Clock.of(Settings.load())


STARTS = {
    "Thursday 2027-03-25 14:00 to 14:30": [
        *("tomorrow 14:00", "Tomorrow at 2 p.m.", "2pm tomorrow", "morgen um 14 Uhr", "Thursday 14.00", "thu 2PM"),
        *("2027-03-25T14:00:00", "2027-03-25 14:00", "2027-03-25T13:00:00.000Z", "2027-03-25T09:00-04:00"),
        *("2027-03-25T14:00:00+01:00", "20270325T130000Z", "25.03.2027 14:00", "25/03/2027 14:00", "March 25 at 2pm"),
        *("Thursday, 25th of March 2027, 2:00 PM", "25. März 14:00", "tomorrow afternoon at 2", "tomorrow 9am EST"),
        *("tomorrow 13:00 (Europe/London)", "tomorrow 14:00-14:30", "tomorrow from 2 to 2:30pm", "in 1 day at 14:00"),
        *("2027-03-25 14:00 CET", "tomorrow 15:00 UTC+2", "next Thursday 14:00", "this week Thursday 14:00."),
    ],
    "Wednesday 2027-03-31 09:00 to 09:30": ["Wednesday 9:00", "next Wednesday 9am", "Wednesday next week at 9"],
    "Wednesday 2027-03-24 12:00 to 12:30": ["Wednesday noon", "today 12pm"],
    "Monday 2027-03-29 11:00 to 13:00": ["Monday 11-1pm", "2027-03-29 11:00-13:00", "Monday 9:00 to 11:00 UTC"],
    "Monday 2028-01-03 10:00 to 10:30": ["Jan 3 10:00"],
}


def test_a_start_is_read_as_models_write_it(clock):
    for meant, texts in STARTS.items():
        meetings = {text: Meeting.checked("A", text, 0, [], "", clock) for text in texts}
        assert {text: clock.span(m.start, m.end) for text, m in meetings.items()} == dict.fromkeys(texts, meant)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("2023-05-01T10:00", "in the past. It is now Wednesday 2027-03-24 10:05"),
        ("Monday 2027-03-25 10:00", "2027-03-25 is a Thursday, not a Monday"),
        ("04/05/2027 10:00", "either way round"),
        ("tomorrow at 3", "am or pm"),
        ("2027-03-28 02:30", "clocks change"),
        ("2027-10-31 02:30", "clocks change"),
        ("2027-02-30 10:00", "Today is Wednesday 2027-03-24"),
        ("14:00", "one day and a time"),
        ("tomorrow morning", "one day and a time"),
        ("next week 10:00", "one day and a time"),
        ("every Monday 10:00", "'every' is not understood"),
        ("not tomorrow 10:00", "is not understood"),
        ("Monday in May 10:00", "several"),
    ],
)
def test_a_doubtful_start_is_refused(clock, text, said):
    with pytest.raises(ToolError, match=said):
        Meeting.checked("A", text, 30, [], "", clock)


def test_a_period_is_read_as_models_write_it(clock):
    thursday = "on Thursday 2027-03-25"
    periods = {
        ("", ""): "from Wednesday 2027-03-24 to Tuesday 2027-03-30",
        ("next week", ""): "from Monday 2027-03-29 to Sunday 2027-04-04",
        ("Monday", "Friday"): "from Monday 2027-03-29 to Friday 2027-04-02",
        ("Monday to Friday", ""): "from Monday 2027-03-29 to Friday 2027-04-02",
        ("this weekend", ""): "from Saturday 2027-03-27 to Sunday 2027-03-28",
        ("April", ""): "from Thursday 2027-04-01 to Friday 2027-04-30",
        ("", "tomorrow"): "from Wednesday 2027-03-24 to Thursday 2027-03-25",
        ("tomorrow", "tomorrow"): thursday,
        ("2027-03-25T00:00:00", "2027-03-26T00:00:00"): thursday,
        ("2027-03-25T00:00:00", "2027-03-25T00:00:00"): thursday,
        ("2027-03-25T00:00:00", "2027-03-25T23:59:59"): thursday,
        ("tomorrow 14:00", "16:00"): "from Thursday 2027-03-25 14:00 to 16:00",
        ("tomorrow afternoon", ""): "from Thursday 2027-03-25 12:00 to 17:00",
        ("tomorrow afternoon", "tomorrow afternoon"): "from Thursday 2027-03-25 12:00 to 17:00",
    }
    assert {given: str(Period.of(*given, clock)) for given in periods} == periods


def test_a_length_may_be_given_in_words():
    texts = ["45", "1 hour", "1.5h", "1h 30m", "PT2H", "an hour", 20]
    assert [find_free_time.arguments.validate({"minutes": text}).values["minutes"] for text in texts] == [
        *(45, 60, 90, 90, 120, 60, 20)
    ]


words = st.sampled_from(
    [
        "next",
        "Monday",
        "3",
        "pm",
        "14:00",
        "-",
        "to",
        "may",
        "31",
        "2027-03-28",
        "9999-12-31",
        "T",
        "0",
        "24:00",
        "week",
        "+99:00",
        "Z",
    ]
)
with_clock = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@with_clock
@given(st.lists(words, max_size=4).map(" ".join), st.lists(words, max_size=2).map(" ".join))
def test_any_text_is_a_period_or_a_clear_error(clock, monkeypatch, start, end):
    monkeypatch.setattr(import_module("handrail.tools.builtin.clock.zones"), "find_place", lambda text: None)
    try:
        period = Period.of(start, end, clock)
    except ToolError:
        return
    assert period.start < period.end and period.days


@with_clock
@given(st.lists(st.tuples(st.integers(0, 47), st.integers(0, 12)), max_size=6), st.integers(1, 4))
def test_the_gaps_are_exactly_the_long_enough_free_stretches(clock, events, least):
    period, half = Period.of("tomorrow", "", clock), timedelta(minutes=30)
    busy = [(period.start + at * half, period.start + (at + length) * half) for at, length in events]
    gaps = [((a - period.start) // half, (b - period.start) // half) for a, b in period.gaps(busy, least * half)]
    free = {slot for slot in range(18, 34) if not any(at <= slot < at + length for at, length in events)}
    fitting = {slot for slot in free if free >= set(range(slot, slot + least))}
    assert {slot for a, b in gaps for slot in range(a, b - least + 1)} == fitting
