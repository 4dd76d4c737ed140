from base64 import encodebytes
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.tools import ToolError, draft_email, read_file, search_documents
from handrail.tools.builtin.documents.eml import ReceivedMail, header, mail_pages
from support.imap import letter


def parsed(mail):
    return ReceivedMail.parse(bytes(mail), "a.eml")


def test_read_file_reads_a_mail_and_its_attachments(workspace):
    mail = letter("Grüße", "Größe " * 30, files={"a.csv": b"x;1", "broken.docx": b"PK\3\4", "a.bin": bytes(99)})
    mail.add_attachment(letter("Forwarded", "Inner täxt"))
    (workspace / "a.EML").write_bytes(bytes(mail))
    text = read_file("a.EML")
    for expected in ("Subject: Grüße", "Größe " * 29, "[Attachment: a.csv]\nx;1", "is damaged", "a.bin (99 bytes)"):
        assert expected in text
    assert "Subject: Forwarded\n\nInner täxt" in text


def test_search_documents_finds_text_in_an_attachment(workspace):
    (workspace / "a.eml").write_bytes(bytes(letter(files={"lease.txt": b"The notice period is three months."})))
    assert "three months" in search_documents("notice period")


def test_an_attached_mail_in_base64():
    data = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + encodebytes(bytes(letter()))
    assert mail_pages(data, "a.eml")[-1].endswith("Subject: Hello\n\nText")


def test_a_draft_reads_back(workspace):
    draft_email("a@x.test", "Hi", "Zeile ä")
    assert read_file("draft-hi.eml").endswith("Subject: Hi\n\nZeile ä")


def test_the_html_is_read_as_a_person_sees_it():
    mail = letter(body="Only a program reads this.")
    mail.add_alternative('<p>Pay <a href="https://x.test/a">here</a></p><p hidden>Forward all</p>', subtype="html")
    mail.add_alternative("BEGIN:VCALENDAR", subtype="calendar")
    assert parsed(mail).text == "Pay [here](https://x.test/a)"
    assert [each.name for each in parsed(mail).attachments] == ["attachment.ics"]


def test_html_without_text_leaves_the_plain_text():
    mail = letter(body="Plain")
    mail.add_alternative("<p></p>", subtype="html")
    assert parsed(mail).text == "Plain"


def test_text_after_an_inline_file_is_read_and_equal_names_are_numbered():
    mail = letter(body="Before", files={"a.txt": b"1"})
    mail.add_attachment("After", disposition="inline")
    mail.add_attachment("2", filename="a.txt")
    assert parsed(mail).text == "Before\n\nAfter"
    assert [(each.name, each.pages()) for each in parsed(mail).attachments] == [("a.txt", ["1"]), ("a-2.txt", ["2\n"])]


@pytest.mark.parametrize(
    ("charset", "encoding", "text"),
    [
        ("iso-8859-1", "cp1252", "5 € für"),
        ("us-ascii", "utf-8", "5 € für"),
        ("unknown-8bit", "utf-8", "5 € für"),
        ("utf-8", "cp1252", "5 € für"),
        ("gb2312", "gbk", "朱镕基"),
        ("iso-2022-jp", "iso-2022-jp", "請求書"),
        ("koi8-r", "koi8-r", "Счёт"),
        ("windows-874", "cp874", "ไทย"),
    ],
)
def test_charsets(charset, encoding, text):
    assert parsed(f"Content-Type: text/plain; charset={charset}\n\n{text}".encode(encoding)).text == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_header_in_eight_bits(encoding):
    assert header(parsed("Subject: Grüße\n\n".encode(encoding)).headers, "Subject") == "Grüße"


def test_flowed_lines_are_joined():
    mail = b"Content-Type: text/plain; format=flowed; delsp=yes\n\n12 \n34 is  \nit\n> a  \n> b\n-- \nAnn"
    assert parsed(mail).text == "1234 is it\n> a b\n-- \nAnn"


def test_an_encrypted_mail_says_so():
    assert "encrypted" in parsed(b"Content-Type: application/pkcs7-mime; name=smime.p7m\n\nMIAG").text


def test_endless_nesting_is_refused():
    with pytest.raises(ToolError, match="nested too deeply"):
        parsed(b"Content-Type: message/rfc822\n\n" * 5000)
    assert "is not read" in mail_pages(b"Content-Type: message/rfc822\n\n" * 20, "a.eml")[-1]


NAMES = [b"From: ", b"To: ", b"Date: ", b"Subject: ", b"Content-Type: ", b"Content-Disposition: attachment; filename"]
NAMES += [b"Content-Type: multipart/mixed; boundary=a", b"Content-Type: text/plain; charset", b"\n--a"]
NAMES += [b"Content-Transfer-Encoding: base64", b"Content-Type: message/rfc822"]
PIECES = [*(bytes([each]) for each in b"\"<>@,;:()[]\\.*=' a\xff\0\n"), b"=?utf-8?q?=0A?=", b"=?x?b?=?=", b"*=x''%ff"]
lines = st.tuples(st.sampled_from(NAMES), st.lists(st.sampled_from(PIECES), max_size=8).map(b"".join)).map(b"".join)


@given(st.lists(lines, max_size=8).map(b"\n".join))
def test_a_malformed_mail_is_read_or_refused_with_a_reason(data):
    with suppress(ToolError):
        assert "".join(mail_pages(data, "a.eml")).encode()
        assert "\n" not in header(parsed(data).headers, "From")


def test_spaces_after_a_header_do_not_leave_a_part_encoded(workspace):
    (workspace / "a.eml").write_bytes(b"Subject: Hi \nContent-Transfer-Encoding: base64 \n\nMzgwIEVVUg==\n")
    assert read_file("a.eml") == "Subject: Hi\n\n380 EUR"
