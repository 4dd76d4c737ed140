import re
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.tools.builtin.clock.places import Zone
from handrail.tools.builtin.clock.zones import WEEKDAYS, default_zone
from handrail.tools.builtin.documents.eml import header
from handrail.tools.builtin.pages import check_page, with_footer
from handrail.tools.definition.decorator import tool

if TYPE_CHECKING:
    from handrail.tools.builtin.mail.imap import Filter, Folder, Summary

PAGE_EMAILS = 20
_SORTED_TOGETHER = 25 * PAGE_EMAILS
"""How many matches are sorted by time at once. Sorting all would mean fetching the time of each."""
_MAX_QUERY_LENGTH = 500
_OTHER_DAYS = 3
"""How many emails are shown that fit all but the days, if none fits those too."""

EmailId = Annotated[str, Field(coerce_numbers_to_str=True)]
"""An id as `search_emails` shows it. A number gets as far as the error that says where to find ids."""


def needs_mailbox(settings: Settings) -> str | None:
    return None if settings.imap_url else "Set HANDRAIL_IMAP_URL, such as imaps://user:password@host."


@tool(risk="read", needs=needs_mailbox, timeout=180)
def search_emails(
    query: str = "",
    sender: str = "",
    since: str = "",
    until: str = "",
    unread: bool = False,
    folder: str = "",
    page: int = 1,
    *,
    settings: Settings,
) -> str:
    """Search or list the emails that came in, newest first, to find a mail, its id or a person's address.

    Args:
        query: Words that the email must contain.
        sender: Part of a name or an address.
        since: The first day: today, yesterday or YYYY-MM-DD.
        until: The last day.
    """
    from handrail.tools.builtin.mail.imap import INBOX, ImapServer

    zone = default_zone(settings)
    today = datetime.now(zone.info).date()
    wanted = _filter(query, sender, unread, _parse_day(since, today), _parse_day(until, today), zone)
    with ImapServer.of(settings).connect() as mailbox:
        opened = mailbox.open(folder.strip() or INBOX)
        matches = opened.search(wanted)
        pages = (len(matches.uids) - 1) // PAGE_EMAILS + 1 or 1
        check_page(page, pages)
        lines = [_line(summary, zone) for summary in _page(opened, matches.uids, page)]
        # A model often adds days that nobody named, and then reports that there is no such email.
        is_narrowed = not lines and (wanted.terms or wanted.sender) and (wanted.start or wanted.end)
        on_any_day = opened.search(replace(wanted, start=None, end=None)).uids if is_narrowed else []
        nearby = [_line(summary, zone) for summary in _page(opened, on_any_day, 1)[:_OTHER_DAYS]] if on_any_day else []
        others = [] if lines or nearby else [name for name in mailbox.folders() if name != opened.name]
    head = f"Today is {WEEKDAYS[today.weekday()]} {today} ({zone.name}). Emails found in {opened.name}: "
    lines.insert(0, f"{head}{len(matches.uids):,}.")
    if matches.unsearched:
        lines.append(f"[Time ran out, so the oldest {matches.unsearched:,} were not searched. Give since and until.]")
    elif nearby:
        lines += ["These fit, but came on other days:", *nearby]
    elif not matches.uids and (query or sender or since or until or unread):
        lines.append("An email has to fit every argument. Call again with fewer, or with none to see the newest.")
    if others:
        lines.append(f"Other folders: {clip(', '.join(others), 1000)}")
    return with_footer("\n".join(lines), page, pages)


def _parse_day(text: str, today: date) -> date | None:
    if not (text := text.strip().lower()):
        return None
    try:
        day = {"today": today, "yesterday": today - timedelta(days=1)}.get(text) or date.fromisoformat(text)
    except ValueError:
        raise ToolError(f"Cannot read the day {text[:100]!r}. Write it like today's date, {today}.") from None
    return min(max(day, date(1970, 1, 3)), date(2100, 1, 1))  # servers refuse dates far outside


def _filter(query: str, sender: str, unread: bool, first: date | None, last: date | None, zone: Zone) -> "Filter":
    from handrail.tools.builtin.mail.imap import Filter

    query, sender = " ".join(query.split()), " ".join(sender.split())
    if len(query + sender) > _MAX_QUERY_LENGTH or re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", query + sender):
        raise ToolError(f"Search for plain text of at most {_MAX_QUERY_LENGTH} characters.")
    if first and last and last < first:
        raise ToolError(f"until ({last}) is before since ({first}).")
    start, end = (
        datetime.combine(day, time(), zone.info).astimezone(UTC) if day else None
        for day in (first, last and last + timedelta(days=1))
    )
    terms = [phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', query)]
    return Filter(terms, sender, unread, start, end)


def _page(folder: "Folder", uids: list[int], page: int) -> list["Summary"]:
    """Return one page, newest first. A message that was moved or imported has a higher UID than its age suggests."""
    block, offset = divmod((page - 1) * PAGE_EMAILS, _SORTED_TOGETHER)
    received = folder.received(uids[block * _SORTED_TOGETHER : (block + 1) * _SORTED_TOGETHER])
    ordered = sorted(received, key=lambda uid: (received[uid], uid), reverse=True)
    return folder.summaries(ordered[offset : offset + PAGE_EMAILS])


def _line(summary: "Summary", zone: Zone) -> str:
    sender, to, subject = (clip(header(summary.headers, name), 200) for name in ("From", "To", "Subject"))
    when = f"{summary.received.astimezone(zone.info):%Y-%m-%d %H:%M}{', unread' if summary.unread else ''}"
    recipients = "" if summary.id.is_in_inbox else f" | To: {to}"
    return f"id {summary.id} | {when} | From: {sender}{recipients} | Subject: {subject}"
