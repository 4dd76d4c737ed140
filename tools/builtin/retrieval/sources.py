"""Which files are searched, and the passages that each gives."""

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
from handrail.tools.builtin.documents.excel import SHEET, column_names
from handrail.tools.builtin.documents.formats import NoDocument, document_pages, is_document
from handrail.tools.builtin.documents.limits import too_large
from handrail.tools.builtin.documents.plain import PlainText
from handrail.tools.builtin.files.workspace import Place, is_guarded_entry, locate, stamp
from handrail.tools.builtin.pages import pieces

MOST_FILES = 200_000
LARGEST_TEXT = 20_000_000
PASSAGE = 600
"""Characters. Small embedding models read little more, and five hits stay quick for a small language model."""
_LONGEST_HEADING = 200
_PROGRAMS = {"node_modules", "__pycache__", "site-packages"}
_MARKS_OF_PROGRAMS = {"pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"}


class Source(NamedTuple):
    size: int
    stamp: str


class Passage(NamedTuple):
    page: int
    text: str


def sources(root: Path) -> dict[str, Source]:
    """By their names in the workspace. No link is followed: what one may lead to is found under its own name."""
    found: dict[str, Source] = {}
    folders = [""]
    while folders:
        for name, status in _entries(root, folders.pop()):
            if stat.S_ISDIR(status.st_mode):
                folders.append(f"{name}/")
            elif stat.S_ISREG(status.st_mode):
                found[name] = Source(status.st_size, stamp(status))
        if len(found) > MOST_FILES:
            raise ToolError(f"The workspace has more than {MOST_FILES:,} files. Set HANDRAIL_WORKSPACE to a part.")
    return found


def _entries(root: Path, folder: str) -> Iterator[tuple[str, os.stat_result]]:
    try:
        with os.scandir(root / folder) as listing:
            entries = {entry.name: entry for entry in listing}
    except OSError:
        return
    if folder and not _MARKS_OF_PROGRAMS.isdisjoint(entries):
        return
    for name, entry in entries.items():
        with suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            if name not in _PROGRAMS and name == well_formed(name) and not is_guarded_entry(name, status):
                yield folder + name, status


def reachable(name: str, settings: Settings) -> Place | None:
    """The file, if `read_file` would read it without asking. Raises `OSError` if the system refuses."""
    with suppress(ToolError):
        place = locate(f"./{name}", settings)  # a folder may be called ~
        if place.name == name and not place.guarded and place.regular_file():
            return place
    return None


def passages(place: Place) -> list[Passage]:
    """Raises `ToolError` or `OSError` for a document that cannot be read."""
    pages = _pages(place)
    if sum(map(len, pages)) > LARGEST_TEXT:
        raise too_large(place.name, f"{LARGEST_TEXT:,} characters")
    is_table = bool(pages) and place.path.suffix.lower() in (".csv", ".tsv")
    found = []
    for number, page in enumerate(pages, 1):
        heading = ""
        if is_table or page.startswith(SHEET):  # rows mean little without the names of their columns
            top = (pages[0] if is_table else page.partition("\n")[2]).split("\n", 6)
            heading = clip(hide_known(column_names(top)), _LONGEST_HEADING)
        for piece in pieces(page, PASSAGE):
            if text := well_formed(piece).replace("\0", " ").strip():
                found.append(Passage(number, text if heading in text else f"{heading}\n{text}"))
    return found


def _pages(place: Place) -> list[str]:
    with place.path.open("rb") as file, suppress(NoDocument):
        if is_document(file, place.name):
            return document_pages(file, place.name)
        plain = PlainText(file)
        if first := plain.page(1):
            if place.regular_file().st_size > LARGEST_TEXT:
                raise too_large(place.name, f"{LARGEST_TEXT // 10**6} MB")
            return [first, *(plain.page(number) or "" for number in range(2, plain.pages + 1))]
    return []
