"""Finds the files to index and splits them into passages."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handrail.base.errors import ToolError
from handrail.base.secrets import hide_known
from handrail.base.settings import Settings
from handrail.base.text import clip, well_formed
from handrail.tools.builtin.documents.eml import is_mail, mail_pages
from handrail.tools.builtin.documents.formats import READER_VERSION, NoDocument, is_document, read_bytes, read_document
from handrail.tools.builtin.documents.limits import too_large
from handrail.tools.builtin.documents.page import Page
from handrail.tools.builtin.documents.plain import PlainText
from handrail.tools.builtin.documents.sheets import column_names
from handrail.tools.builtin.files.workspace import Place, is_guarded_entry, locate, stamp
from handrail.tools.builtin.pages import split_text

MAX_FILES = 200_000
MAX_TEXT_CHARS = 20_000_000
PASSAGE_CHARS = 600
"""Small embedding models read little more, and five passages stay quick for a small language model."""
_MAX_HEADING_CHARS = 200
_PACKAGE_FOLDERS = {"node_modules", "__pycache__", "site-packages"}
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"}


class Source(NamedTuple):
    size: int
    stamp: str


class Passage(NamedTuple):
    page: int
    text: str


def sources(root: Path) -> dict[str, Source]:
    """List the workspace's files by relative name. Links are skipped: a target is listed under its own name."""
    found: dict[str, Source] = {}
    folders = [""]
    while folders:
        for name, status in _entries(root, folders.pop()):
            if stat.S_ISDIR(status.st_mode):
                folders.append(f"{name}/")
            elif stat.S_ISREG(status.st_mode):
                found[name] = Source(status.st_size, f"{READER_VERSION}:{stamp(status)}")
        if len(found) > MAX_FILES:
            raise ToolError(f"The workspace has more than {MAX_FILES:,} files. Set HANDRAIL_WORKSPACE to a part.")
    return found


def _entries(root: Path, folder: str) -> Iterator[tuple[str, os.stat_result]]:
    try:
        with os.scandir(root / folder) as listing:
            entries = {entry.name: entry for entry in listing}
    except OSError:
        return
    if folder and not _ENVIRONMENT_MARKERS.isdisjoint(entries):
        return
    for name, entry in entries.items():
        with suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            if name not in _PACKAGE_FOLDERS and name == well_formed(name) and not is_guarded_entry(name, status):
                yield folder + name, status


def readable_file(name: str, settings: Settings) -> Place | None:
    """Return the file if `read_file` would read it without approval. Raises `OSError` if the system refuses."""
    with suppress(ToolError):
        place = locate(f"./{name}", settings)  # a folder may be called ~
        if place.name == name and not place.guarded and place.regular_file():
            return place
    return None


def passages(place: Place) -> list[Passage]:
    """Split a file into passages. Raises `ToolError` or `OSError` if it cannot be read."""
    pages = _pages(place)
    if sum(len(page.text) for page in pages) > MAX_TEXT_CHARS:
        raise too_large(place.name, f"{MAX_TEXT_CHARS:,} characters")
    is_csv = bool(pages) and place.path.suffix.lower() in (".csv", ".tsv")
    csv_names = column_names(pages[0].text.split("\n", 6)) if is_csv else ""
    found = []
    for number, page in enumerate(pages, 1):
        # Rows mean little without the names of their columns.
        heading = clip(hide_known(page.column_names or csv_names), _MAX_HEADING_CHARS)
        for piece in split_text(page.text, PASSAGE_CHARS):
            if text := well_formed(piece).replace("\0", " ").strip():
                found.append(Passage(number, text if heading in text else f"{heading}\n{text}"))
    return found


def _pages(place: Place) -> list[Page]:
    with place.path.open("rb") as file, suppress(NoDocument):
        if is_mail(place.name):
            return list(map(Page, mail_pages(read_bytes(file, place.name), place.name)))
        if not is_document(file, place.name):
            if not PlainText(file).page(1):  # a video is not read whole to learn that it has no text
                return []
            if place.regular_file().st_size > MAX_TEXT_CHARS:
                raise too_large(place.name, f"{MAX_TEXT_CHARS // 10**6} MB")
        return read_document(read_bytes(file, place.name), place.name)
    return []
