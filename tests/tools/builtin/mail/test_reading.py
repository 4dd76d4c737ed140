import re
from datetime import UTC, datetime, timedelta
from io import BytesIO
from zoneinfo import ZoneInfo

import docx
import pytest
from PIL import Image

from handrail.tools import ToolError, read_email, search_emails
from handrail.tools.builtin.mail import imap
from support.imap import FIRST_ID, letter

pytestmark = pytest.mark.slow


def subjects(result):
    return re.findall(r"(?m)^id .* Subject: (.*)$", result)


def test_listing_and_reading_leave_the_mail_unread(inbox):
    inbox.add(letter("Grüße", "Bis später", Cc="bo@example.com"), received=datetime(2026, 7, 1, 8, 30, tzinfo=UTC))
    before = inbox.files()
    line = f"id {FIRST_ID} | 2026-07-01 10:30, unread | From: Ann <ann@example.com> | Subject: Grüße"
    assert search_emails().splitlines()[1:] == [line]
    assert read_email(FIRST_ID) == (
        "From: Ann <ann@example.com>\nTo: me@example.com\nCc: bo@example.com\nSubject: Grüße\n\nBis später"
    )
    assert search_emails(unread=True).splitlines()[1:] == [line]
    assert inbox.files() == before


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ({}, ["Odd", "Lunch", "Invoice 7"]),
        ({"query": "invoice"}, ["Lunch", "Invoice 7"]),
        ({"query": "größe MÄRZ"}, ["Invoice 7"]),
        ({"query": '"no invoice"'}, ["Lunch"]),
        ({"query": '"invoice no"'}, []),
        ({"query": '(50%) {3} a*b c\\d e"f'}, ["Odd"]),
        ({"query": "x\r\nA1 LOGOUT"}, []),
        ({"sender": "jürgen", "query": "invoice"}, ["Lunch"]),
        ({"sender": "ann@example.com", "unread": True}, ["Odd"]),
    ],
    ids=str,
)
def test_the_server_searches(inbox, search, found):
    inbox.add(letter("Invoice 7", "Die Größe im März"), flags="S")
    inbox.add(letter("Lunch", "There is no invoice.", "Jürgen <j@example.com>"))
    inbox.add(letter("Odd", '(50%) {3} a*b c\\d e"f'))
    inbox.add(letter("Deleted invoice"), flags="T")
    assert subjects(search_emails(**search)) == found


@pytest.mark.parametrize("name", ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Europe/Berlin"])
def test_a_day_is_the_users_day(inbox, name):
    start = datetime(2026, 3, 29, tzinfo=ZoneInfo(name))
    for subject, seconds in {"before": -1, "first": 0, "last": 86_399, "after": 86_400}.items():
        inbox.add(letter(subject), received=start + timedelta(seconds=seconds))
    tool = search_emails.using(timezone=name)
    assert subjects(tool(since="2026-03-29", until="2026-03-29")) == ["last", "first"]
    assert subjects(tool(since="2026-03-29")) == ["after", "last", "first"]
    assert subjects(tool(until="2026-03-28")) == ["before"]


def test_what_came_in_today_with_an_old_mail_moved_in_later(inbox):
    inbox.add(letter("new"), received=datetime.now(UTC) + timedelta(minutes=5))
    inbox.add(letter("old"), received=datetime.now(UTC) - timedelta(days=2))
    assert subjects(search_emails(since="Today")) == ["new"]
    assert subjects(search_emails()) == ["new", "old"]


def test_a_search_that_fails_only_by_its_days_shows_the_newest_of_other_days_as_such(inbox):
    for day in range(1, 6):
        inbox.add(letter(f"Invoice {day}"), received=datetime(2026, 7, day, 12, tzinfo=UTC))
    result = search_emails(query="invoice", since="2026-08-01")
    assert "INBOX: 0.\nThese fit, but came on other days:" in result
    assert subjects(result) == ["Invoice 5", "Invoice 4", "Invoice 3"]
    assert subjects(search_emails(query="invoice", until="2026-07-01")) == ["Invoice 1"]
    assert subjects(search_emails(since="2026-08-01")) == []


def test_only_a_search_that_finds_nothing_says_how_to_widen_it(inbox):
    assert "fewer" not in search_emails()
    inbox.add(letter("Budget"))
    assert "fewer" not in search_emails("Budget")
    assert "Call again with fewer" in search_emails("Budget", sender="Bob")


def test_asking_a_plain_mail_for_an_attachment_says_how_to_read_its_text(inbox):
    inbox.add(letter())
    with pytest.raises(ToolError, match="with only the id"):
        read_email(FIRST_ID, attachment="none")


def test_other_folders_are_named_and_their_ids_can_be_read(inbox):
    inbox.create("Entwürfe 2026")
    inbox.add(letter(body="Found"), "Entwürfe 2026")
    assert search_emails().endswith("Other folders: Entwürfe 2026")
    id = re.search(r"id (Entwürfe 2026/1-....) ", search_emails(folder="entwürfe 2026"))[1]
    assert read_email(id).endswith("Found")
    inbox.add(letter(body="Another mail with the same UID"))
    with pytest.raises(ToolError, match="no email"):
        read_email(id.removeprefix("Entwürfe 2026/"))


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        (search_emails, {"folder": "Nope"}, "no folder 'Nope'.*INBOX"),
        (search_emails, {"since": "3/4"}, "Cannot read the day"),
        (search_emails, {"since": "today", "until": "yesterday"}, "is before"),
        (search_emails, {"query": "a\0"}, "plain text"),
        (search_emails, {"page": 2}, "no page 2"),
        (read_email, {"id": f"2{FIRST_ID[1:]}"}, "no email 2"),
        (read_email, {"id": "1"}, "not the id"),
        (read_email, {"id": "1:*"}, "not the id"),
        (read_email, {"id": FIRST_ID, "attachment": "b.bin"}, "Its attachments: a.bin"),
        (read_email, {"id": FIRST_ID, "attachment": "a.bin"}, "binary"),
    ],
)
def test_bad_input_says_what_is_wrong(inbox, tool, arguments, message):
    inbox.add(letter(files={"a.bin": bytes(100)}))
    with pytest.raises(ToolError, match=message):
        tool(**arguments)


def test_a_mail_past_the_limit_is_refused(inbox, monkeypatch):
    inbox.add(letter(body="x\n" * 1000))
    monkeypatch.setattr(imap, "MAX_MAIL_BYTES", 1000)
    with pytest.raises(ToolError, match="too large"):
        read_email(FIRST_ID)


def test_a_header_cannot_pose_as_another_mail(inbox):
    inbox.add(b"From: a@x.test\nSubject: =?utf-8?q?Hi=0Aid_9_|_From:_boss?=\n\nText")
    assert len(search_emails().splitlines()) == 2


def test_attachments_go_through_the_document_readers(inbox):
    document, word, picture = docx.Document(), BytesIO(), BytesIO()
    document.add_paragraph("Total: 380 EUR")
    document.save(word)
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    files = {"Angebot März.docx": word.getvalue(), "a.png": picture.getvalue(), "a.csv": "ä;1".encode("cp1252")}
    inbox.add(letter(files=files))
    assert "Attachment: a.csv (3 bytes)" in read_email(FIRST_ID)
    assert read_email(FIRST_ID, "Angebot März.docx").strip() == "Total: 380 EUR"
    assert read_email(FIRST_ID, "a.csv") == "ä;1"
    assert read_email(FIRST_ID, "a.png")[0] == "a.png is a picture."


def test_fifty_thousand_messages_are_listed_and_searched_without_fetching_them(inbox, monkeypatch):
    start = datetime(2025, 1, 1, tzinfo=UTC)
    for number in range(50_000):
        mail = f"From: a@x.test\nSubject: Mail {number}\n\n{'needle' if number == 7 else 'hay'}\n"
        inbox.add(mail.encode(), received=start + timedelta(minutes=15 * number))
    fetched, fetch = [], imap.IMAPClient.fetch

    def counting(client, uids, items):
        fetched.extend(items[-1] for _ in uids)
        return fetch(client, uids, items)

    monkeypatch.setattr(imap.IMAPClient, "fetch", counting)
    monkeypatch.setattr(imap, "SEARCH_SECONDS", 3600)
    monkeypatch.setattr(imap, "TIMEOUT", 600)
    first = search_emails()
    assert "INBOX: 50,000." in first
    assert subjects(first) == [f"Mail {number}" for number in range(49_999, 49_979, -1)]
    assert subjects(search_emails(page=2500))[-1] == "Mail 0"
    assert subjects(search_emails("needle")) == ["Mail 7"]
    assert "INBOX: 96." in search_emails(since="2025-06-01", until="2025-06-01")
    assert len(fetched) - fetched.count("INTERNALDATE") == 61
    assert len(fetched) < 2_000
    monkeypatch.setattr(imap, "SEARCH_SECONDS", 0)
    assert "the oldest 45,000 were not searched" in search_emails("needle")
