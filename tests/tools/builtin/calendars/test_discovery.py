from xml.etree import ElementTree

import httpx
import pytest

from handrail.tools import ToolError, book_meeting, cancel_meeting, find_free_time, list_events
from handrail.tools.builtin.calendars.discovery import NAMESPACES, choose, find_calendars, may_send_password
from support.calendars import PASSWORD, USER, timed
from support.effects import effect
from support.web import web_site

REVIEW = timed("Review", "20270325T0900", "20270325T1000")


@pytest.mark.slow
def test_a_server_whose_front_page_is_a_web_site_is_found_by_its_well_known_path(radicale):
    radicale.calendar("work", REVIEW)

    def as_nextcloud(environ):
        path = environ["PATH_INFO"]
        if path == "/.well-known/caldav":
            return "301 Moved Permanently", [("Location", "/remote.php/dav/")], b""
        if not path.startswith("/remote.php/dav/"):
            return "200 OK", [], b"<html>Log in</html>"
        environ.update(SCRIPT_NAME="/remote.php/dav", PATH_INFO=path.removeprefix("/remote.php/dav"))

    radicale.front = as_nextcloud
    assert "Review" in list_events.using(calendar=radicale.root)("tomorrow")


@pytest.mark.slow
def test_a_server_without_the_well_known_path_is_asked_at_its_root(radicale):
    radicale.calendar("work", REVIEW)
    radicale.front = lambda environ: ("404 Not Found", [], b"") if "well-known" in environ["PATH_INFO"] else None
    assert "Review" in list_events.using(calendar=radicale.root)("tomorrow")
    with pytest.raises(ToolError, match="refused the login"):
        list_events.using(calendar=radicale.root.replace(PASSWORD, "wrong-password"))()


@pytest.mark.slow
def test_a_redirect_to_another_server_is_not_followed(radicale):
    with web_site() as other:
        radicale.front = lambda environ: ("301 Moved Permanently", [("Location", other.url)], b"")
        with pytest.raises(ToolError, match=f"refers to {other.url}, which is not sent the password"):
            list_events.using(calendar=radicale.root)()


@pytest.mark.slow
def test_all_of_the_users_own_calendars_block_time_and_the_default_one_is_written(radicale, monkeypatch):
    home = radicale.calendar("home")
    radicale.calendar("work", REVIEW)
    for name in ("shared", "ideas"):
        radicale.calendar(name, timed("Other", "20270325T1000", "20270325T1100"))
    members = {
        "home": calendar("write"),
        "work": calendar("write"),
        "shared": calendar("read"),
        "ideas": calendar("write") + "<c:schedule-calendar-transp><c:transparent/></c:schedule-calendar-transp>",
        "inbox": INBOX.replace("/home/b", f"/{USER}/home/"),
    }
    listing = "".join(
        f"<response><href>/{USER}/{name}/</href><propstat><prop>{found}</prop></propstat></response>"
        for name, found in members.items()
    )
    account = "207 Multi-Status", [], f"<multistatus {NAMESPACES}>{listing}</multistatus>".encode()
    radicale.front = lambda environ: account if environ.get("HTTP_DEPTH") == "1" and is_propfind(environ) else None
    monkeypatch.setenv("HANDRAIL_CALENDAR", radicale.root)

    free = find_free_time("tomorrow")
    assert "10:00 to 17:00" in free and "/shared/" in free and "/ideas/" in free
    assert "clashes" in effect(book_meeting, title="Call", start="tomorrow 9:30").reason
    with pytest.raises(ToolError, match=r"Only the meetings in \S+/home/ can be changed"):
        effect(cancel_meeting, title="Review", day="tomorrow")
    book_meeting("Call", "tomorrow 14:00")
    named = list_events.using(calendar=home)("tomorrow")
    assert "Call" in named and "Review" not in named


def is_propfind(environ):
    return environ["REQUEST_METHOD"] == "PROPFIND"


@pytest.mark.parametrize(
    ("named", "target", "allowed"),
    [
        ("https://caldav.icloud.com", "https://p42-caldav.icloud.com:443/1/calendars/", True),
        ("https://example.com", "https://dav.example.com/", True),
        ("https://caldav.icloud.com", "http://p42-caldav.icloud.com/", False),
        ("https://caldav.icloud.com", "https://p42-caldav.icloud.com.example/", False),
        ("https://me.example.com", "https://you.example.com/", False),
        ("https://example.com", "https://notexample.com/", False),
        ("https://example.com", "https://example.com:8443/", False),
        ("https://example.com", "https://p42-caldav.icloud.com/", False),
        ("http://example.com", "https://dav.example.com/", False),
    ],
)
def test_which_hosts_get_the_password(named, target, allowed):
    assert may_send_password(httpx.URL(named), httpx.URL(target)) == allowed


def calendar(privilege):
    privileges = f"<current-user-privilege-set><privilege><{privilege}/></privilege></current-user-privilege-set>"
    return f"<resourcetype><c:calendar/></resourcetype>{privileges}"


INBOX = "<c:schedule-default-calendar-URL><href>/home/b</href></c:schedule-default-calendar-URL>"


@pytest.mark.parametrize(
    ("members", "chosen"),
    [
        ({"a": calendar("write"), "b": calendar("write"), "inbox": INBOX}, "https://dav.example.com/home/b/"),
        ({"a": calendar("write"), "birthdays": calendar("read")}, "https://dav.example.com/home/a/"),
        ({"a": calendar("write"), "b": calendar("write")}, None),
    ],
)
def test_of_several_calendars_the_default_or_the_only_writable_one_is_used(members, chosen):
    def propfind(url, depth):
        home = "<c:calendar-home-set><href>https://dav.example.com/home/</href></c:calendar-home-set>"
        listing = "".join(
            f"<response><href>/home/{name}/</href><propstat><prop>{found}</prop></propstat></response>"
            for name, found in (members if depth else {"": home}).items()
        )
        return url, ElementTree.fromstring(f"<multistatus {NAMESPACES}>{listing}</multistatus>")

    found = choose(find_calendars(httpx.URL("https://example.com/"), propfind))
    assert (found and str(found.url)) == chosen
