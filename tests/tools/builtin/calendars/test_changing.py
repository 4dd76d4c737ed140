import random
from datetime import date, timedelta

import pytest

from handrail import Agent
from handrail.testing import ScriptedModel, call
from handrail.tools import Context, ToolError, cancel_meeting, list_events, move_meeting
from support.calendars import event, ics, timed
from support.effects import effect

REVIEW = timed("Review", "20270325T0900", "20270325T1000")
LUNCH = timed("Lunch", "20270325T1200", "20270325T1300")
ALARM = (
    "BEGIN:VALARM",
    "ACTION:DISPLAY",
    "DESCRIPTION:Soon",
    "TRIGGER:-PT5M",
    "DURATION:PT1M",
    "REPEAT:1",
    "END:VALARM",
)


def weekly(rule="FREQ=WEEKLY;BYDAY=TH;UNTIL=20270415T070000Z", *lines):
    return timed("Sync", "20270325T0900", "20270325T0930", f"RRULE:{rule}", *lines)


def instead(day, *given):
    return timed(*given, f"RECURRENCE-ID;TZID=Europe/Berlin:{day}T090000", uid="Sync")


def listed(start="2027-03-22", end="2027-04-30"):
    """The events, without weekday and year."""
    return [line.partition(" 2027-")[2] for line in list_events(start, end).splitlines()[1:]]


@pytest.mark.parametrize(
    ("to", "minutes", "moved"),
    [
        ("15:00", 0, "03-25 15:00 to 16:00"),
        ("Monday", 0, "03-29 09:00 to 10:00"),
        ("Friday 14:00-14:20", 0, "03-26 14:00 to 14:20"),
        ("9:00", 90, "03-25 09:00 to 10:30"),
    ],
)
def test_a_move_keeps_what_it_does_not_name(fill, to, minutes, moved):
    fill(REVIEW)
    assert effect(move_meeting, title="review", day="tomorrow", to=to, minutes=minutes).reason is None
    move_meeting("review", "tomorrow", to, minutes)
    assert listed() == [f"{moved}: Review"]


def test_a_cancelled_meeting_is_gone_and_the_others_stay(fill):
    fill(REVIEW, LUNCH)
    agent = Agent(ScriptedModel([call("cancel_meeting", title="Review", day="tomorrow"), "Done."]), [cancel_meeting])
    (approval,) = agent.run("Cancel the review").pending
    assert ("Thursday 2027-03-25 09:00 to 10:00: Review" in approval.preview, len(listed())) == (True, 2)
    agent.approve(approval.id)
    assert listed() == ["03-25 12:00 to 13:00: Lunch"]


def test_occurrences_are_moved_and_cancelled_one_by_one(fill):
    fill(weekly())
    move_meeting("Sync", "2027-04-01", "2027-04-02 11:00")
    move_meeting("Sync", "2027-04-02", "12:00")
    move_meeting("Sync", "2027-04-08", "16:00")
    cancel_meeting("Sync", "2027-04-08")
    cancel_meeting("Sync", "tomorrow")
    assert listed() == ["04-02 12:00 to 12:30: Sync", "04-15 09:00 to 09:30: Sync"]
    cancel_meeting("Sync", "2027-04-02", series=True)
    assert listed() == []


def test_a_series_moves_with_its_end_and_its_exceptions_across_summer_time(fill):
    fill(
        weekly("FREQ=WEEKLY;BYDAY=TH;UNTIL=20270422T070000Z", "EXDATE:20270401T070000Z"),
        instead("20270408", "Sync with cake", "20270408T0900", "20270408T0930"),
        instead("20270415", "Sync", "20270414T1600", "20270414T1630"),
    )
    with pytest.raises(ToolError, match="moved on its own"):
        move_meeting("Sync", "2027-04-14", "17:00", series=True)
    move_meeting("Sync", "tomorrow", "Monday 14:00", series=True)
    assert listed() == [
        "03-29 14:00 to 14:30: Sync",
        "04-12 14:00 to 14:30: Sync with cake",
        "04-14 16:00 to 16:30: Sync",
        "04-26 14:00 to 14:30: Sync",
    ]


def test_a_series_stays_in_its_own_zone(fill):
    fill(timed("Call", "20270325T0900", "20270325T1000", "RRULE:FREQ=WEEKLY;COUNT=2", zone="America/New_York"))
    move_meeting("Call", "tomorrow", "15:00", 30, series=True)
    assert listed() == ["03-25 15:00 to 15:30: Call", "04-01 16:00 to 16:30: Call"]


def test_all_day_events_stay_so(fill):
    fill(event("Bins", "DTSTART;VALUE=DATE:20270325", "RRULE:FREQ=WEEKLY;UNTIL=20270408"))
    cancel_meeting("Bins", "2027-04-01")
    move_meeting("Bins", "tomorrow", "Monday", series=True)
    move_meeting("Bins", "2027-04-12", "2027-04-13")
    assert listed() == ["03-29, all day: Bins", "04-13, all day: Bins"]


@pytest.mark.parametrize(
    "times",
    [
        ("DTSTART:20270325T080000Z", "DURATION:PT1H"),
        ("DTSTART:20270325T090000", "DTEND:20270325T100000"),
        ('DTSTART;TZID="W. Europe Standard Time":20270325T090000', "DTEND:20270325T090000Z"),
    ],
)
def test_times_in_any_form_are_changed(file, times):
    file.write_bytes(ics(event("Sync", *times, "RRULE:FREQ=DAILY;UNTIL=20270327")).encode())
    cancel_meeting("Sync", "Friday")
    move_meeting("Sync", "Saturday", "11:00", series=True)
    move_meeting("Sync", "tomorrow", "16:00")
    assert listed() == ["03-25 16:00 to 17:00: Sync", "03-27 11:00 to 12:00: Sync"]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("windows-1252", "\n")])
def test_every_other_line_of_a_file_stays(file, encoding, line_end):
    kept = ("X-APPLE-TRAVEL:Büro", "DESCRIPTION:folded\r\n  here", *ALARM)
    text = ics(LUNCH, timed("Büro", "20270325T0900", "20270325T1000", *kept), REVIEW).replace("\r\n", line_end)
    file.write_bytes(text.encode(encoding))
    move_meeting("Büro", "tomorrow", "15:00")
    after = file.read_bytes().decode(encoding)
    assert all(part.replace("\r\n", line_end) in after for part in (LUNCH, REVIEW, *kept, "SEQUENCE:1\r\n"))
    cancel_meeting("Büro", "tomorrow")
    assert file.read_bytes() == ics(LUNCH, REVIEW).replace("\r\n", line_end).encode(encoding)


def test_a_character_that_a_fold_splits_survives(file):
    file.write_bytes(ics(REVIEW.replace("Review", "Büro")).encode().replace(b"\xc3", b"\xc3\r\n "))
    move_meeting("Büro", "tomorrow", "15:00")
    assert listed() == ["03-25 15:00 to 16:00: Büro"]


def test_of_two_meetings_with_one_title_and_uid_the_time_picks_one(file):
    file.write_bytes(ics(REVIEW, timed("Review", "20270325T1500", "20270325T1600")).encode())
    with pytest.raises(ToolError, match=r"(?s)2 meetings fit.*09:00.*15:00"):
        cancel_meeting("Review", "tomorrow")
    cancel_meeting("Review", "Thursday 2027-03-25 15:00 to 16:00")
    assert listed() == ["03-25 09:00 to 10:00: Review"]


@pytest.mark.parametrize(
    ("events", "arguments", "said"),
    [
        (REVIEW, ("Retro", "tomorrow", "15:00"), r"(?s)no meeting 'Retro'.*Review"),
        (REVIEW, ("Review", "tomorrow 8:00", "15:00"), "no meeting"),
        (REVIEW, ("", "tomorrow", "15:00"), "title"),
        (REVIEW, ("Review", "tomorrow", "9:00"), "already at"),
        (REVIEW, ("Review", "tomorrow", "today 8:00"), "in the past"),
        (REVIEW, ("Review", "tomorrow", "next week"), "one day"),
        (weekly("FREQ=WEEKLY;BYDAY=MO,TH"), ("Sync", "tomorrow", "Friday", 0, True), "not to other days"),
        (weekly("FREQ=MONTHLY"), ("Sync", "tomorrow", "2027-03-31", 0, True), "cannot be changed safely"),
        (weekly("FREQ=DAILY;BYHOUR=9"), ("Sync", "tomorrow", "11:00", 0, True), "cannot be changed safely"),
    ],
    ids=range(9),
)
def test_a_move_that_is_unclear_or_would_go_wrong_changes_nothing(file, events, arguments, said):
    file.write_bytes(ics(events).encode())
    with pytest.raises(ToolError, match=said):
        move_meeting(*arguments)
    assert file.read_bytes() == ics(events).encode()


def test_moving_a_series_shows_the_clashes_of_all_its_coming_meetings(file):
    others = [
        timed("Past", "20270318T1100", "20270318T1200"),
        timed("Before", "20270325T1115", "20270325T1200"),
        timed("Between", "20270409T1100", "20270409T1200"),
        timed("Touches", "20270415T1130", "20270415T1200"),
        timed("Later", "20280302T0800", "20280302T1800"),
    ]
    file.write_bytes(ics(timed("Sync", "20270318T0900", "20270318T0930", "RRULE:FREQ=WEEKLY"), *others).encode())
    found = effect(move_meeting, title="Sync", day="2027-04-01", to="11:00", series=True)
    clashes = [line.rpartition(": ")[2] for line in found.preview.splitlines() if line.startswith("Clashes with")]
    assert (clashes, "would clash" in found.reason) == (["Before", "Later"], True)


@pytest.mark.parametrize(
    ("lines", "change", "reason", "shown"),
    [
        ((), {"to": "12:30"}, "clash", "Clashes with Thursday 2027-03-25 12:00 to 13:00: Lunch"),
        ((), {"series": True}, "whole series", "past meetings included"),
        ((), {"title": "Syn"}, "part of", "The rest of its series stays"),
        (("ORGANIZER:mailto:ada@example.com",), {}, "Other people", "ada@example.com organises it"),
    ],
)
def test_what_a_permission_cannot_foresee_always_asks(file, lines, change, reason, shown):
    file.write_bytes(ics(weekly("FREQ=WEEKLY", *lines), LUNCH).encode())
    found = effect(move_meeting, **{"title": "Sync", "day": "tomorrow", "to": "15:00"} | change)
    assert (reason in found.reason, shown in found.preview) == (True, True)


def test_a_yes_does_not_hold_for_a_meeting_that_has_changed(fill):
    fill(REVIEW)
    basis = effect(cancel_meeting, title="Review", day="tomorrow").basis
    fill(timed("Review", "20270325T0900", "20270325T1000", "ATTENDEE:mailto:ada@example.com"))
    with pytest.raises(ToolError, match="has just changed"):
        cancel_meeting("Review", "tomorrow", context=Context(basis=basis))
    assert len(listed()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [lambda: cancel_meeting("Review", "tomorrow"), lambda: move_meeting("Review", "tomorrow", "15:00")]
)
def test_another_programs_change_on_the_server_is_not_overwritten(radicale, monkeypatch, tmp_path, change):
    monkeypatch.setenv("HANDRAIL_CALENDAR", radicale.calendar("work", REVIEW))
    (stored,) = (tmp_path / "data").glob("collection-root/*/work/*.ics")

    def edit_just_before(environ):
        if environ["REQUEST_METHOD"] in ("PUT", "DELETE"):
            stored.write_bytes(stored.read_bytes().replace(b"SUMMARY:Review", b"SUMMARY:Final review"))

    radicale.front = edit_just_before
    with pytest.raises(ToolError, match="has just changed"):
        change()
    assert listed() == ["03-25 09:00 to 10:00: Final review"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_changes_to_a_series_match_a_plain_list(fill, seed):
    rng = random.Random(seed)
    fill(weekly("FREQ=WEEKLY;COUNT=5"))
    meetings = [{"day": date(2027, 3, 25) + timedelta(weeks=week), "hour": 9, "own": False} for week in range(5)]
    for hour in range(10, 15):
        chosen, action = rng.choice(meetings), rng.choice(["cancel", "move", "series", "series"])
        day, shift = f"{chosen['day']} {chosen['hour']:02}:00", timedelta(days=rng.randrange(3))
        whole = action == "series" and not chosen["own"]
        if action == "cancel" and meetings[1:]:
            cancel_meeting("Sync", day)
            meetings.remove(chosen)
        else:
            move_meeting("Sync", day, f"{chosen['day'] + shift} {hour}:00", series=whole)
            for each in [each for each in meetings if not each["own"]] if whole else [chosen]:
                each.update(day=each["day"] + shift, hour=hour, own=not whole)
        expected = [f"{each['day']:%m-%d} {each['hour']:02}:00 to {each['hour']:02}:30: Sync" for each in meetings]
        assert listed(end="2027-06-01") == sorted(expected)
