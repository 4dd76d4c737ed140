"""Downloads a web page, text file or PDF and extracts its text."""

import re
import time

from bs4.dammit import EncodingDetector, UnicodeDammit

from handrail.base.decoding import decode
from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.base.urls import Url
from handrail.tools.builtin.documents.pdf import pdf_text
from handrail.tools.builtin.web.download import MEGABYTE, Response
from handrail.tools.builtin.web.html_conversion import to_markdown
from handrail.tools.builtin.web.invisible import strip_invisible
from handrail.tools.builtin.web.page_client import PageClient

MAX_PAGE_BYTES = 10 * MEGABYTE
_PARSE_SECONDS, _SECONDS_PER_MEGABYTE = 10, 5
"""CPU time for parsing: a few times what dense markup takes, so only a page built to stall the parser is refused."""
_MAX_SHEETS, _SHEET_BYTES, _SHEET_SECONDS = 6, MEGABYTE, 5
_HTML = re.compile(rb"<!doctype html|<(html|head|body)[\s>]", re.IGNORECASE)


def read_page(url: Url, settings: Settings) -> tuple[Url, str, bool]:
    """Return the URL after any redirects, the text, and whether it came from a private address."""
    client = PageClient(settings)
    response = client.open(url)
    text = strip_invisible(re.sub(r"\r\n?", "\n", _extract_text(response, client)))
    return response.url, text, client.reached_private


def _extract_text(response: Response, client: PageClient) -> str:
    kind, body = response.headers.get_content_type(), response.body
    if body.lstrip()[:5] == b"%PDF-" or kind == "application/pdf":
        return pdf_text(body)
    if len(body) > MAX_PAGE_BYTES:
        raise ToolError(f"The page is larger than {MAX_PAGE_BYTES // MEGABYTE} MB. Try another source.")
    is_html = kind in ("text/html", "application/xhtml+xml") or (
        "Content-Type" not in response.headers and bool(_HTML.search(body[:1024]))
    )
    if not is_html and (kind.startswith(("image/", "audio/", "video/", "font/")) or decode(body[:4096]) is None):
        raise ToolError(f"This is a file of type {clip(kind, 80)}. fetch_url reads web pages, text and PDF.")
    text = _decode_body(response, is_html)
    if not is_html:
        return text
    deadline = time.thread_time() + _PARSE_SECONDS + _SECONDS_PER_MEGABYTE * len(body) / MEGABYTE
    return to_markdown(text, response.url, _StyleSheetLoader(client, response.url).get, deadline)


def _decode_body(response: Response, is_html: bool = False) -> str:
    declared = [response.headers.get_content_charset(), EncodingDetector.find_declared_encoding(response.body, is_html)]
    # On the web, Latin-1 has always meant its Windows superset.
    named = ["windows-1252" if name in ("iso-8859-1", "latin1") else name for name in declared if name]
    return UnicodeDammit(response.body, user_encodings=[*named, "utf-8", "windows-1252"]).unicode_markup or ""


class _StyleSheetLoader:
    """Loads a page's style sheets, from its own host only: no request to another host was approved."""

    def __init__(self, client: PageClient, page: Url) -> None:
        self._client, self._page = client, page
        self._count, self._bytes = _MAX_SHEETS, _SHEET_BYTES
        self._deadline = min(client.deadline, time.monotonic() + _SHEET_SECONDS)

    def get(self, url: Url) -> str:
        if url.site != self._page.site or self._count <= 0 or self._bytes <= 0:
            return ""
        self._count -= 1
        try:
            response = self._client.open(url, self._bytes, self._deadline)
        except ToolError:  # a browser shows the page without it, too
            return ""
        self._bytes -= len(response.body)
        return _decode_body(response)
