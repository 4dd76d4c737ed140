"""What stands at a web address, as text."""

import re
import time

from bs4.dammit import EncodingDetector, UnicodeDammit

from handrail.base.decoding import decode
from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.base.urls import Url
from handrail.tools.builtin.documents.pdf import pdf_text
from handrail.tools.builtin.web.download import MEGABYTE, Answer
from handrail.tools.builtin.web.invisible import without_invisible
from handrail.tools.builtin.web.markup import page_text
from handrail.tools.builtin.web.visits import Visitor

LARGEST_PAGE = 10 * MEGABYTE
_READING_SECONDS, _SECONDS_PER_MEGABYTE = 10, 5
"""Of CPU time: a few times what dense markup takes, so that only a page built to stall the parser is refused."""
_MOST_SHEETS, _SHEET_BYTES, _SHEET_SECONDS = 6, MEGABYTE, 5
_HTML = re.compile(rb"<!doctype html|<(html|head|body)[\s>]", re.IGNORECASE)


def read(url: Url, settings: Settings) -> tuple[Url, str]:
    """The address after any redirects, and the text."""
    visitor = Visitor(settings)
    answer = visitor.open(url)
    return answer.url, without_invisible(re.sub(r"\r\n?", "\n", _text(answer, visitor)))


def _text(answer: Answer, visitor: Visitor) -> str:
    kind, body = answer.headers.get_content_type(), answer.body
    if body.lstrip()[:5] == b"%PDF-" or kind == "application/pdf":
        return pdf_text(body)
    if len(body) > LARGEST_PAGE:
        raise ToolError(f"The page is larger than {LARGEST_PAGE // MEGABYTE} MB. Try another source.")
    is_html = kind in ("text/html", "application/xhtml+xml") or (
        "Content-Type" not in answer.headers and bool(_HTML.search(body[:1024]))
    )
    if not is_html and (kind.startswith(("image/", "audio/", "video/", "font/")) or decode(body[:4096]) is None):
        raise ToolError(f"This is a file of type {clip(kind, 80)}. fetch_url reads web pages, text and PDF.")
    text = _decoded(answer, is_html)
    if not is_html:
        return text
    deadline = time.thread_time() + _READING_SECONDS + _SECONDS_PER_MEGABYTE * len(body) / MEGABYTE
    return page_text(text, answer.url, _Sheets(visitor, answer.url).get, deadline)


def _decoded(answer: Answer, is_html: bool = False) -> str:
    declared = [answer.headers.get_content_charset(), EncodingDetector.find_declared_encoding(answer.body, is_html)]
    # On the web, Latin-1 has always meant its Windows superset.
    named = ["windows-1252" if name in ("iso-8859-1", "latin1") else name for name in declared if name]
    return UnicodeDammit(answer.body, user_encodings=[*named, "utf-8", "windows-1252"]).unicode_markup or ""


class _Sheets:
    """A page's style sheets, from its own host only: nobody has agreed to a request to another."""

    def __init__(self, visitor: Visitor, page: Url) -> None:
        self._visitor, self._page = visitor, page
        self._count, self._bytes = _MOST_SHEETS, _SHEET_BYTES
        self._deadline = min(visitor.deadline, time.monotonic() + _SHEET_SECONDS)

    def get(self, url: Url) -> str:
        if url.site != self._page.site or self._count <= 0 or self._bytes <= 0:
            return ""
        self._count -= 1
        try:
            answer = self._visitor.open(url, self._bytes, self._deadline)
        except ToolError:  # a browser shows the page without it, too
            return ""
        self._bytes -= len(answer.body)
        return _decoded(answer)
