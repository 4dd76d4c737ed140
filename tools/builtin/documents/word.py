"""The text of a Word file as its reader sees it: with tracked changes accepted, and without hidden text.

This walks the XML, because python-docx skips insertions and form fields, and docx2python doubles text boxes.
"""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from handrail.tools.builtin.documents.limits import check_length, too_large
from handrail.tools.builtin.documents.numbering import Numbering
from handrail.tools.builtin.documents.word_styles import Styles, attribute, has_backdrop, is_on, paints, value

BODY = re.compile(r"word/document\d*\.xml")
LARGEST_PART = 60_000_000
"""Bytes of XML, which is several thousand pages. Its tree takes ten times that in memory."""
_MOST_COLUMNS = 63  # as in Word
# A `Fallback` repeats the element before it, for older programs.
_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr"}
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def word_text(archive: ZipFile, name: str) -> str:
    def parts(pattern: str | re.Pattern[str]) -> Iterator[Element]:
        for member in {member.filename: member for member in archive.infolist()}.values():
            if re.fullmatch(pattern, member.filename):
                if member.file_size > LARGEST_PART:
                    raise too_large(name, f"{LARGEST_PART // 10**6} MB of text and formatting")
                yield fromstring(archive.read(member))

    styles = Styles(parts(r"word/styles\d*\.xml"))
    reader = _Reader(Numbering(parts(r"word/numbering\.xml"), styles), styles)
    bare = True

    def read(pattern: str | re.Pattern[str]) -> Iterator[str]:
        nonlocal bare
        for part in parts(pattern):
            bare = bare and not has_backdrop(part)  # one in a header lies behind the body too
            yield from reader.lines(part, bare=bare)

    lines = [
        *dict.fromkeys(read(r"word/header\d*\.xml")),
        *read(BODY),
        *read(r"word/(foot|end)notes\.xml"),
        *dict.fromkeys(read(r"word/footer\d*\.xml")),
    ]
    check_length(sum(map(len, lines)), name)
    return "\n".join(lines)


class _Reader:
    def __init__(self, numbering: Numbering, styles: Styles) -> None:
        self._numbering, self._styles = numbering, styles

    def lines(self, elements: Iterable[Element], *, bare: bool) -> Iterator[str]:
        """One for each paragraph and each row of a table. On `bare` paper, white text cannot be seen."""
        for element in _within(elements, "p", "tbl", "tr", "footnote", "endnote"):
            if _kind(element) == "tbl":
                shaded = paints(element.iterfind("{*}tblPr")) or self._styles.paints(value(element, "tblPr/tblStyle"))
                yield from self.lines(element, bare=bare and not shaded)
                continue
            if _kind(element) == "p":
                label, text = self._paragraph(element, bare)
            elif _kind(element) == "tr":
                label, text = "", self._row(element, bare and not paints(element.iterfind("{*}tblPrEx")))
            else:
                label, text = _note(_kind(element), element), " ".join(self.lines(element, bare=bare))
            if text:
                yield f"{label} {text}".lstrip()

    def _paragraph(self, paragraph: Element, bare: bool) -> tuple[str, str]:
        """Its number and its text. One whose end mark is deleted or hidden takes no number from those after it."""
        style, mark = value(paragraph, "pPr/pStyle"), paragraph.find("{*}pPr")
        gone = mark is not None and (
            any(value(mark, f"rPr/{change}") is not None for change in ("del", "moveFrom"))
            or self._styles.hides(mark, style)
        )
        texts = self._texts(paragraph, style, bare and (mark is None or not paints([mark])))
        return "" if gone else self._numbering.label(paragraph), "".join(texts).strip()

    def _row(self, row: Element, bare: bool) -> str:
        cells = [""] * min(int(value(row, "trPr/gridBefore") or 0), _MOST_COLUMNS)
        for cell in _within(row, "tc"):
            span = min(int(value(cell, "tcPr/gridSpan") or 1), _MOST_COLUMNS)
            lines = self.lines(cell, bare=bare and not paints(cell.iterfind("{*}tcPr")))
            cells += ["; ".join(lines).replace("\n", " "), *[""] * (span - 1)]
        return f"| {' | '.join(cells)} |" if any(cells) else ""

    def _texts(self, parent: Element, style: str | None, bare: bool) -> Iterator[str]:
        for element in parent:
            kind = _kind(element)
            if kind == "t":
                yield element.text or ""
            elif kind in _SIGNS:
                yield _SIGNS[kind]
            elif kind in ("footnoteReference", "endnoteReference"):
                yield _note(kind.removesuffix("Reference"), element)
            elif kind == "txbxContent":
                yield "\n".join(["", *self.lines(element, bare=False), ""])
            elif kind == "checkBox":
                ticked = is_on(value(element, "checked" if value(element, "checked") is not None else "default"))
                yield "☒" if ticked else "☐"
            elif kind not in _UNSEEN and not (kind == "r" and self._is_hidden(element, style, bare)):
                yield from self._texts(element, style, bare)

    def _is_hidden(self, run: Element, style: str | None, bare: bool) -> bool:
        # A run's colour is not that of a text box in it.
        white = bare and self._styles.is_white(run, style) and run.find(".//{*}txbxContent") is None
        return white or self._styles.hides(run, style)


def _within(elements: Iterable[Element], *kinds: str) -> Iterator[Element]:
    """The outermost elements of these kinds, whatever wraps them."""
    for element in elements:
        if _kind(element) in kinds:
            yield element
        elif _kind(element) not in _UNSEEN:
            yield from _within(element, *kinds)


def _kind(element: Element) -> str:
    """Without the namespace, of which the format has two."""
    return element.tag.rpartition("}")[2]


def _note(kind: str, element: Element) -> str:
    return f"[{kind} {attribute(element, 'id')}]"
