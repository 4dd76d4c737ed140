import pytest

from handrail.tools import ToolError, find_free_time, list_events
from support.calendars import event, ics, timed

CUSTOM = (
    "BEGIN:VTIMEZONE\r\nTZID:(UTC+01:00) Amsterdam\\, Berlin\r\n"
    "BEGIN:STANDARD\r\nDTSTART:16011028T030000\r\nRRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10\r\n"
    "TZOFFSETFROM:+0200\r\nTZOFFSETTO:+0100\r\nEND:STANDARD\r\n"
    "BEGIN:DAYLIGHT\r\nDTSTART:16010325T020000\r\nRRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3\r\n"
    "TZOFFSETFROM:+0100\r\nTZOFFSETTO:+0200\r\nEND:DAYLIGHT\r\nEND:VTIMEZONE\r\n"
)


def listed(*arguments):
    return list_events(*arguments).splitlines()[1:]


def test_events_are_shown_in_the_users_zone_with_todays_date(fill):
    fill(
        event("Utc", "DTSTART:20270325T080000Z", "DURATION:PT45M", "LOCATION:Room 1\\, left"),
        event("Floating", "DTSTART:20270325T110000", "DTEND:20270325T120000"),
        timed("Tokyo", "20270326T0700", "20270326T0900", zone="Asia/Tokyo"),
        event("Fair", "DTSTART;VALUE=DATE:20270324", "DTEND;VALUE=DATE:20270326"),
        event("Yesterday", "DTSTART;VALUE=DATE:20270324"),
        timed("Off", "20270325T1300", "20270325T1400", "STATUS:CANCELLED"),
    )
    assert list_events("tomorrow").splitlines() == [
        "Today is Wednesday 2027-03-24. Events tomorrow, on Thursday 2027-03-25 (Europe/Berlin):",
        "Wednesday 2027-03-24 to Thursday 2027-03-25, all day: Fair",
        "Thursday 2027-03-25 09:00 to 09:45: Utc (Room 1, left)",
        "Thursday 2027-03-25 11:00 to 12:00: Floating",
        "Thursday 2027-03-25 23:00 to Friday 2027-03-26 01:00: Tokyo",
    ]
    assert list_events("Monday") == "Today is Wednesday 2027-03-24. No events on Monday 2027-03-29."


def test_a_series_keeps_its_own_clock_through_summer_time(fill):
    fill(timed("Call", "20200106T0900", "20200106T0930", "RRULE:FREQ=WEEKLY", zone="America/New_York"))
    assert [line[7:23] for line in listed("2027-03-08", "2027-03-29")] == [
        *("2027-03-08 15:00", "2027-03-15 14:00", "2027-03-22 14:00", "2027-03-29 15:00")
    ]


def test_a_series_has_exceptions(fill):
    def instead(day, *given):
        return timed(*given, f"RECURRENCE-ID;TZID=Europe/Berlin:{day}T090000", uid="Daily")

    rules = ["RRULE:FREQ=DAILY;UNTIL=20270402T070000Z", "EXDATE;TZID=Europe/Berlin:20270330T090000"]
    fill(
        timed("Daily", "20270301T0900", "20270301T0915", *rules),
        instead("20270331", "Moved out", "20270420T0900", "20270420T0915"),
        instead("20270302", "Moved in", "20270329T1600", "20270329T1700"),
        instead("20270401", "Dropped", "20270401T0900", "20270401T0915", "STATUS:CANCELLED"),
        event("Birthday", "DTSTART;VALUE=DATE:19900403", "RRULE:FREQ=YEARLY", "TRANSP:TRANSPARENT"),
    )
    assert listed("next week") == [
        "Monday 2027-03-29 09:00 to 09:15: Daily",
        "Monday 2027-03-29 16:00 to 17:00: Moved in",
        "Friday 2027-04-02 09:00 to 09:15: Daily",
        "Saturday 2027-04-03, all day: Birthday (does not block the time)",
    ]
    assert listed("2027-04-20") == ["Tuesday 2027-04-20 09:00 to 09:15: Moved out"]


def test_a_series_can_be_moved_from_one_meeting_on(fill):
    moved = "RECURRENCE-ID;RANGE=THISANDFUTURE;TZID=Europe/Berlin:20270308T090000"
    fill(
        timed("Weekly", "20270301T0900", "20270301T1000", "RRULE:FREQ=WEEKLY;COUNT=4"),
        timed("Later", "20270312T1400", "20270312T1500", moved, uid="Weekly"),
    )
    assert listed("Friday") == ["Friday 2027-03-26 14:00 to 15:00: Later"]


def test_a_series_that_was_moved_by_months_is_found(fill):
    moved = "RECURRENCE-ID;RANGE=THISANDFUTURE;TZID=Europe/Berlin:20270308T090000"
    fill(
        timed("Weekly", "20270301T0900", "20270301T1000", "RRULE:FREQ=WEEKLY;COUNT=4"),
        timed("Later", "20270906T1400", "20270906T1500", moved, uid="Weekly"),
    )
    assert listed("2027-09-20") == ["Monday 2027-09-20 14:00 to 15:00: Later"]


def test_what_outlook_and_google_write_is_understood(file):
    midnight = ";TZID=Europe/Berlin:20270325T000000"
    file.write_text(
        ics(
            "X-WR-CALNAME:me@example.com\r\n",
            timed("Away", "20270325T0000", "20270326T0000", "X-MICROSOFT-CDO-ALLDAYEVENT:TRUE", zone="Asia/Tokyo"),
            timed("Spaced", "20270301T0800", "20270301T0830", "RRULE:FREQ=WEEKLY;BYDAY=MO, TH"),
            timed("Dropped", "20270301T0900", "20270301T0930", "RRULE:FREQ=DAILY", f"EXDATE{midnight}"),
            timed("Daily", "20270301T0900", "20270301T0930", "RRULE:FREQ=DAILY"),
            timed("Moved", "20270325T1000", "20270325T1030", f"RECURRENCE-ID{midnight}", uid="Daily"),
            timed("Utc", "20270325T1000", "20270325T1030", zone="tzone://Microsoft/Utc"),
            timed("Offset", "20270325T1300", "20270325T1330", zone='"GMT+02:00"'),
            timed("No", "20270325T1300", "20270325T1330", "ATTENDEE;PARTSTAT=DECLINED:mailto:Me@example.com"),
        )
    )
    assert [line[19:] for line in listed("tomorrow")] == [
        *(", all day: Away", " 08:00 to 08:30: Spaced", " 10:00 to 10:30: Moved", " 11:00 to 11:30: Utc"),
        *(" 12:00 to 12:30: Offset", " 13:00 to 13:30: No (does not block the time)"),
    ]


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("morgen früh", "from Thursday 2027-03-25 09:00 to 12:00"),
        ("Montag Morgen", "from Monday 2027-03-29 09:00 to 12:00"),
        ("Mittwochnachmittag", "from Wednesday 2027-03-24 12:00 to 17:00"),
        ("Freitag 6 Uhr morgens", "from Friday 2027-03-26 06:00 to"),
        ("5.4.27", "on Monday 2027-04-05"),
        ("2027-04", "from Thursday 2027-04-01 to Friday 2027-04-30"),
    ],
)
def test_days_as_people_say_them(file, said, meant):
    assert meant in list_events(said)


def test_a_series_that_ends_on_a_date_includes_it(file):
    file.write_text(ics(timed("Daily", "20270322T1500", "20270322T1600", "RRULE:FREQ=DAILY;UNTIL=20270325")))
    assert listed("tomorrow", "Friday") == ["Thursday 2027-03-25 15:00 to 16:00: Daily"]


@pytest.mark.parametrize("end", ["DURATION:P10D", "DURATION:PT240H", "DTEND:20270326T080000Z"])
def test_a_long_event_that_began_earlier_blocks_the_time(file, end):
    file.write_text(ics(event("Trip", "DTSTART:20270316T080000Z", end)))
    assert find_free_time("tomorrow").startswith("No 30 minutes are free")


def test_outlooks_zones_are_understood(file):
    file.write_text(
        ics(
            timed("Windows", "20270329T0300", "20270329T0400", zone="Eastern Standard Time"),
            timed("Own", "20270322T1100", "20270322T1200", "RRULE:FREQ=WEEKLY", zone='"(UTC+01:00) Amsterdam, Berlin"'),
            timed("Vendor", "20270329T1200", "20270329T1300", zone="/mozilla.org/20050126_1/Europe/London"),
            CUSTOM,
        )
    )
    assert [line[18:] for line in listed("Monday")] == [
        *("09:00 to 10:00: Windows", "11:00 to 12:00: Own", "13:00 to 14:00: Vendor")
    ]


@pytest.mark.parametrize(
    ("zone", "winter", "summer"),
    [
        ("(UTC-05:00) Eastern Time (US & Canada)", "15:00", "15:00"),
        ("(UTC-07:00) Arizona", "17:00", "18:00"),
        ("(GMT+10:00) Canberra, Melbourne, Sydney", "23:00", "01:00"),
        ("(UTC+01:00) Amsterdam, Berlin, Bern, Rom, Stockholm, Wien", "09:00", "09:00"),
        ("(UTC) Dublin, Edinburgh, Lisbon, London", "10:00", "10:00"),
        ("(UTC+05:30) Neu-Delhi", "04:30", "05:30"),
        ("Amsterdam, Belgrade, Berlin", "09:00", "09:00"),
        ("(UTC-04:30) Caracas", "14:00", "15:00"),
        ("(UTC-03:00) Georgetown", "13:00", "14:00"),
        ("(UTC-07:00) Chihuahua, La Paz, Mazatlan - New", "17:00", "18:00"),
        ("UTC-05", "15:00", "16:00"),
        ("(GMT +01:00)", "09:00", "10:00"),
    ],
)
def test_exchanges_names_for_zones_keep_their_summer_time(file, zone, winter, summer):
    file.write_text(ics(timed("Call", "20270101T0900", "20270101T0910", "RRULE:FREQ=DAILY", zone=f'"{zone}"')))
    assert [listed(day)[0].split()[2] for day in ("2027-02-01", "2027-07-01")] == [winter, summer]


@pytest.mark.parametrize("zone", ["(UTC-05:00) Somewhere", "(UTC+02:00) Berlin", "Berlin, London", "UTC+99"])
def test_a_zone_whose_offset_is_in_doubt_is_not_guessed(file, zone):
    file.write_text(ics(timed("Call", "20270701T0900", "20270701T1000", zone=f'"{zone}"')))
    assert listed("2027-07-01") == ["[1 damaged or unsupported events were left out: Call.]"]


@pytest.mark.parametrize(
    ("exception", "starts"),
    [
        ("EXDATE;TZID=Europe/Berlin:20270701T110000", ["09:00", "13:00"]),
        ("EXDATE:20270701T090000Z", ["09:00", "13:00"]),
        ("EXDATE;TZID=Europe/London:20270701T100000", ["09:00", "13:00"]),
        ("EXDATE;TZID=America/New_York:20270701T110000", ["09:00", "11:00", "13:00"]),
    ],
)
def test_an_exception_removes_only_the_occurrence_at_its_own_moment(file, exception, starts):
    file.write_text(ics(timed("Pills", "20270601T0900", "20270601T0905", "RRULE:FREQ=DAILY;BYHOUR=9,11,13", exception)))
    assert [line.split()[2] for line in listed("2027-07-01")] == starts


def test_a_moved_occurrence_replaces_no_other(file):
    series = timed("Pills", "20270601T0900", "20270601T0905", "RRULE:FREQ=DAILY;BYHOUR=9,11,13;UNTIL=99991231T235959Z")
    moved = timed("Pills", "20270701T1200", "20270701T1205", "RECURRENCE-ID;TZID=Europe/Berlin:20270701T110000")
    file.write_text(ics(series, moved))
    assert [line.split()[2] for line in listed("2027-07-01")] == ["09:00", "12:00", "13:00"]


def test_what_apple_and_feeds_write_is_understood(file):
    file.write_text(
        ics(
            "X-WR-TIMEZONE;VALUE=TEXT:US/Pacific\r\n",
            event("Floating", "DTSTART:20270325T090000", "DTEND:20270325T100000"),
            event("Week", "DTSTART;VALUE=DATE:20270320", "DURATION:PT1W", "SEQUENCE:x"),
            event("Twice", "DTSTART:20270325T200000Z", "DURATION:PT5M", "RRULE:FREQ=MINUTELY;INTERVAL=15;COUNT=2"),
        )
    )
    assert listed("tomorrow") == [
        "Saturday 2027-03-20 to Friday 2027-03-26, all day: Week",
        "Thursday 2027-03-25 17:00 to 18:00: Floating",
        "Thursday 2027-03-25 21:00 to 21:05: Twice",
        "Thursday 2027-03-25 21:15 to 21:20: Twice",
    ]


def test_an_end_and_an_exception_without_a_zone_are_in_that_of_the_start(file):
    start = "DTSTART;TZID=America/New_York:20270324T090000"
    file.write_text(ics(event("Call", start, "DTEND:20270324T100000", "RRULE:FREQ=DAILY", "EXDATE:20270326T090000")))
    assert listed("tomorrow", "Friday") == ["Thursday 2027-03-25 14:00 to 15:00: Call"]


def test_an_end_before_the_start_does_not_move_the_event(file):
    file.write_text(ics(timed("Moved", "20270326T1500", "20270324T1600")))
    assert [line[:23] for line in listed("today", "Friday")] == ["Friday 2027-03-26 15:00"]


def test_a_series_by_week_number_keeps_its_weekday(file):
    file.write_text(ics(timed("Audit", "20260324T0900", "20260324T1000", "RRULE:FREQ=YEARLY;BYWEEKNO=13")))
    assert listed("next week") == ["Tuesday 2027-03-30 09:00 to 10:00: Audit"]


def test_a_damaged_event_is_reported_and_costs_no_other(file):
    good = ("20270325T0900", "20270325T1000")
    file.write_text(
        ics(
            timed("Zone", *good, zone="Nowhere"),
            event("Date", "DTSTART:soon"),
            timed("Rule", *good, "RRULE:FREQ=DAILY;INTERVAL=0"),
            timed("Often", "19000101T0900", "19000101T0901", "RRULE:FREQ=HOURLY"),
            timed("Open", *good).replace("END:VEVENT\r\n", ""),
            timed("Good\\nFriday 10:00: Fake", *good, uid="same"),
            timed("Twin", *good, uid="same"),
        )
    )
    assert listed("tomorrow") == [
        "Thursday 2027-03-25 09:00 to 10:00: Good Friday 10:00: Fake",
        "Thursday 2027-03-25 09:00 to 10:00: Twin",
        "[5 damaged or unsupported events were left out: Zone, Date, Rule, Often, Open.]",
    ]
    assert "5 damaged" in find_free_time("tomorrow")


@pytest.mark.parametrize("text", ["name,day\n", ics(event("Cut"))[:-20]])
def test_another_or_a_cut_file_is_not_an_empty_calendar(file, text):
    file.write_text(text)
    with pytest.raises(ToolError, match=r"not an iCalendar file|cut off"):
        find_free_time("tomorrow")


def test_many_events_come_in_pages(file):
    file.write_text(ics(timed("Daily", "20270101T0900", "20270101T1000", "RRULE:FREQ=DAILY")))
    assert list_events("2027-01-01", "2027-02-20").endswith("call again with page=2.]")
    assert listed("2027-01-01", "2027-02-20", 2)[0].startswith("Saturday 2027-02-20")


def test_free_time_lies_between_the_events_that_block_it(fill):
    slot = ("20270324T1500", "20270324T1600")
    fill(
        timed("One", "20270324T1100", "20270324T1230"),
        timed("Two", "20270324T1200", "20270324T1300"),
        timed("Three", "20270324T1330", "20270324T1400"),
        timed("Optional", *slot, "TRANSP:TRANSPARENT"),
        timed("Declined", *slot, "ATTENDEE;PARTSTAT=DECLINED:mailto:me@example.com"),
        event("Away", "DTSTART;VALUE=DATE:20270325", "DTEND;VALUE=DATE:20270327"),
    )
    free = find_free_time.using(mail_from="Me <me@example.com>")
    assert free("today", "Monday", 45).splitlines() == [
        "Free for 45 minutes or more, between 09:00 and 17:00 (Europe/Berlin):",
        "Wednesday 2027-03-24 10:15 to 11:00",
        "Wednesday 2027-03-24 14:00 to 17:00",
        "Monday 2027-03-29 09:00 to 17:00",
    ]
    assert free("tomorrow").startswith("No 30 minutes are free on Thursday 2027-03-25")
    assert free("Saturday 18:00", "20:00").endswith("\nSaturday 2027-03-27 18:00 to 20:00")
    assert free("next week afternoon").splitlines()[2] == "Tuesday 2027-03-30 12:00 to 17:00"
    with pytest.raises(ToolError, match=r"in the past. Today is Wednesday 2027-03-24"):
        free("2023-05-01")
