import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from importlib import import_module

import icalendar
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handrail import Agent
from handrail.base.settings import Settings
from handrail.testing import ScriptedModel, call
from handrail.tools import Context, ToolError, book_meeting, find_free_time, list_events
from handrail.tools.builtin.calendars.meeting import Meeting
from handrail.tools.builtin.calendars.times import Clock
from handrail.tools.builtin.calendars.user_calendar import UserCalendar
from support.calendars import PASSWORD, ics, timed
from support.effects import effect
from support.processes import Child, free_port, needs_fork

MORNING = timed("Büro", "20270325T0900", "20270325T1100")
REVIEW = {"title": "Review", "start": "tomorrow 11:00", "minutes": 60}


def booking(**options):
    return Agent(ScriptedModel([call("book_meeting", REVIEW), "Done."]), [book_meeting], **options)


def test_a_free_stretch_can_be_booked_as_it_was_shown(fill):
    fill(MORNING)
    slot = find_free_time("tomorrow", minutes=60).splitlines()[1]
    arguments = REVIEW | {"start": slot, "attendees": ["Ada <ada@example.com>, bo@example.com", "Cy"]}
    agent = Agent(ScriptedModel([call("book_meeting", arguments), "Done."]), [book_meeting])
    approval = agent.run("Book a review").pending[0]
    lines = approval.preview.splitlines()
    assert lines[2:4] == [
        "When: Thursday 2027-03-25 11:00 to 12:00 (Europe/Berlin, UTC+01:00)",
        "With: Ada <ada@example.com>, bo@example.com, Cy (no address, not invited)",
    ]
    assert lines[-1] == "No clash." and PASSWORD not in approval.preview and "Review" not in list_events("tomorrow")
    assert approval.args["attendees"] == ["Ada <ada@example.com>", "bo@example.com", "Cy"]
    assert agent.approve(approval.id).status == "done"
    assert list_events("tomorrow").splitlines()[1:] == [
        *("Thursday 2027-03-25 09:00 to 11:00: Büro", "Thursday 2027-03-25 11:00 to 12:00: Review")
    ]


def test_a_clash_that_appears_after_the_preview_asks_again(fill):
    fill(MORNING)
    first = (agent := booking()).run("Book a review").pending[0]
    fill(MORNING, timed("Dentist", "20270325T1130", "20270325T1230"))
    second = agent.approve(first.id).pending[0]
    assert "Clashes with Thursday 2027-03-25 11:30 to 12:30: Dentist" in second.preview
    book_meeting("Elsewhere", "tomorrow 16:00")
    assert "It clashes with" in agent.approve(second.id).messages[-2].text


@pytest.mark.parametrize(
    ("start", "said"),
    [("2027-03-25", 'start="2027-03-25 10:30"'), ("tomorrow afternoon", "No 60 minutes are free")],
)
def test_a_day_without_a_time_gets_the_first_free_one(file, start, said):
    file.write_text(ics(timed("A", "20270325T0900", "20270325T1030"), timed("B", "20270325T1200", "20270325T2000")))
    run = Agent(ScriptedModel([call("book_meeting", REVIEW | {"start": start}), "Done."]), [book_meeting]).run("Book")
    assert (run.pending, said in run.calls[0].result) == ([], True), run.calls[0].result


def test_no_permission_covers_a_clash(file):
    assert booking(allow=["book_meeting"]).run("Book a review").status == "done"
    assert "clashes" in booking(allow=["book_meeting"]).run("Book a review").pending[0].reason


def test_no_permission_covers_a_clash_that_cannot_be_ruled_out(file):
    file.write_text(ics(timed("Odd", "20270325T1100", "20270325T1200", zone="Nowhere")))
    approval = booking(allow=["book_meeting"]).run("Book a review").pending[0]
    assert "not ruled out" in approval.reason and "No clash" not in approval.preview


def test_of_two_bookings_at_once_only_one_gets_the_time(fill, monkeypatch):
    fill(MORNING)
    real, both = UserCalendar.locked, threading.Barrier(2)

    def once_both_are_allowed(calendar):
        both.wait(30)
        return real(calendar)

    monkeypatch.setattr(UserCalendar, "locked", once_both_are_allowed)
    agents = [booking(allow=["book_meeting"], store=":memory:") for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        said = [run.calls[0].result for run in pool.map(lambda agent: agent.run("Book a review"), agents)]
    assert sorted("Nothing was booked" in each for each in said) == [False, True]
    assert list_events("tomorrow").count("Review") == 1


def test_a_yes_after_midnight_does_not_book_another_tomorrow(file, now):
    first = (agent := booking()).run("Book a review").pending[0]
    now[0] += timedelta(days=1)
    assert "Friday 2027-03-26" in agent.approve(first.id).pending[0].preview and not file.exists()


def test_each_call_has_its_own_uid_and_a_second_attempt_books_nothing(fill):
    fill(MORNING)
    for key in ("a" * 32, "b" * 32):
        assert book_meeting(**REVIEW, context=Context(idempotency_key=key)).startswith("Booked")
    assert "not booked twice" in book_meeting(**REVIEW, context=Context(idempotency_key="a" * 32))
    assert list_events("tomorrow").count("Review") == 2


@pytest.mark.parametrize(
    "data",
    [
        ics("X-ODD:kept\r\n", MORNING).encode("utf-8-sig"),
        ics(MORNING).replace("\r\n", " \n").encode(),
        ics(MORNING).encode("windows-1252"),
        ics(MORNING).encode("utf-16"),
        ics(MORNING).encode().replace(b"\xc3", b"\xc3\r\n "),
    ],
    ids=["bom", "lf", "1252", "utf-16", "folded"],
)
def test_a_booking_keeps_every_byte_of_the_file(file, data):
    file.write_bytes(data)
    book_meeting("Grüße", "tomorrow 11:00")
    after = file.read_bytes()
    assert any(after.startswith(data[:cut]) and after.endswith(data[cut:]) for cut in range(len(data)))
    assert re.findall(r": (\w+)$", list_events("tomorrow"), re.M) == ["Büro", "Grüße"]


def test_a_link_and_a_mode_are_kept_and_a_read_only_file_is_refused(file):
    (real := file.with_name("real.ics")).write_text(ics())
    real.chmod(0o600)
    file.symlink_to(real)
    book_meeting(**REVIEW)
    assert file.is_symlink() and "Review" in real.read_text() and real.stat().st_mode & 0o777 == 0o600
    real.chmod(0o400)
    with pytest.raises(ToolError, match="read-only"):
        effect(book_meeting, **REVIEW)


def test_a_missing_file_is_said_to_be_missing(file):
    assert "does not exist yet" in list_events() and "A booking creates it" in effect(book_meeting, **REVIEW).preview
    with pytest.raises(ToolError, match="no calendar file"):
        list_events.using(calendar=file.parent / "typo" / "me.ics")()


@pytest.mark.slow
@needs_fork
def test_processes_that_book_at_once_lose_nothing(file):
    book_meeting("First", "tomorrow 9:00")
    with ExitStack() as stack:
        work = [lambda n=n: [book_meeting(f"M{n}{m}", f"tomorrow 1{m}:00") for m in range(5)] for n in range(3)]
        for child in [stack.enter_context(Child(each)) for each in work]:
            child.result()
    assert len({str(each["UID"]) for each in icalendar.Calendar.from_ical(file.read_bytes()).events}) == 16


texts = st.lists(st.sampled_from([*'a;,:"\\^nNü😀%', "END:VEVENT", "%2C", "x" * 70]), min_size=1, max_size=6).map(
    "".join
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(texts)
def test_text_stays_text(text):
    meeting = Meeting.checked(text, "tomorrow 9:00", 30, [text], text, clock := Clock.of(Settings.load()))
    [event] = icalendar.Calendar.from_ical(ics(meeting.as_event("1", None, clock.now))).events
    assert (event["SUMMARY"], event["LOCATION"], event["DESCRIPTION"]) == (text, text, f"With {text}")


def test_a_title_cannot_add_a_line(file):
    with pytest.raises(ToolError, match="one line"):
        effect(book_meeting, **REVIEW | {"title": "Hi\r\nATTENDEE:mailto:eve@example.com"})


@pytest.mark.slow
class TestServer:
    def test_the_only_calendar_of_an_account_is_found(self, radicale):
        radicale.calendar("work", MORNING)
        assert "Büro" in list_events.using(calendar=radicale.root)("tomorrow")
        radicale.calendar("home", MORNING)
        with pytest.raises(ToolError, match=r"has 2 calendars.*/me@example.com/home/"):
            effect(book_meeting.using(calendar=radicale.root), **REVIEW)

    def test_a_published_calendar_is_only_read(self, radicale):
        url = radicale.calendar("secret-path.ics", MORNING).rstrip("/")
        assert "Büro" in list_events.using(calendar=url)("tomorrow")
        with pytest.raises(ToolError, match="can only be read"):
            effect(book_meeting.using(calendar=url), **REVIEW)

    def test_failures_name_their_cause_and_no_password(self, radicale):
        url = radicale.calendar("work")
        for wrong, said in [
            (url.replace(PASSWORD, "wrong-password"), "refused the login"),
            (url.replace("work", "typo"), "no such calendar"),
            (f"http://me:{PASSWORD}@127.0.0.1:{free_port()}/", "Cannot reach"),
        ]:
            with pytest.raises(ToolError, match=said) as error:
                book_meeting.using(calendar=wrong)(**REVIEW)
            assert "password" not in str(error.value)

    @pytest.mark.parametrize("silent", [True, False])
    def test_a_lost_reply_may_have_booked(self, radicale, monkeypatch, silent):
        monkeypatch.setenv("HANDRAIL_CALENDAR", radicale.calendar("work"))
        released = threading.Event()

        def lose():
            if silent:
                released.wait(30)
            return "502 Bad Gateway"

        radicale.after_put = lose
        monkeypatch.setattr(import_module("handrail.tools.builtin.calendars.caldav"), "TIMEOUT", 2)
        run = booking(allow=["book_meeting"]).run("Book a review")
        released.set()
        assert "may have" in run.messages[-2].text
        assert "Review" in list_events("tomorrow")
