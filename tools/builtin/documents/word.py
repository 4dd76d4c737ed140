"""The text of a Word file as its reader sees it: with tracked changes accepted, and without hidden text.

This walks the XML, because python-docx skips insertions and form fields, and docx2python doubles text boxes.
"""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from handrail.tools.builtin.documents.limits import check_length, too_large
from handrail.tools.builtin.documents.word_numbering import Numbering
from handrail.tools.builtin.documents.word_styles import Styles, attribute, has_background, has_fill, is_on, value

BODY = re.compile(r"word/document\d*\.xml")
MAX_PART_BYTES = 60_000_000
"""Bytes of XML, which is several thousand pages. Its tree takes ten times that in memory."""
_MAX_COLUMNS = 63  # as in Word
# A `Fallback` repeats the element before it, for older programs.
_SKIPPED = {"del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def word_text(archive: ZipFile, name: str) -> str:
    def parts(pattern: str | re.Pattern[str]) -> Iterator[Element]:
        for member in {member.filename: member for member in archive.infolist()}.values():
            if re.fullmatch(pattern, member.filename):
                if member.file_size > MAX_PART_BYTES:
                    raise too_large(name, f"{MAX_PART_BYTES // 10**6} MB of text and formatting")
                yield fromstring(archive.read(member))

    styles = Styles(parts(r"word/styles\d*\.xml"))
    reader = _Reader(Numbering(parts(r"word/numbering\.xml"), styles), styles)
    on_white = True

    def read(pattern: str | re.Pattern[str]) -> Iterator[str]:
        nonlocal on_white
        for part in parts(pattern):
            on_white = on_white and not has_background(part)  # one in a header lies behind the body too
            yield from reader.lines(part, on_white=on_white)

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

    def lines(self, elements: Iterable[Element], *, on_white: bool) -> Iterator[str]:
        """Yield a line for each paragraph and table row. With `on_white`, white text is invisible and left out."""
        for element in _find_outermost(elements, "p", "tbl", "tr", "footnote", "endnote"):
            if _tag(element) == "tbl":
                style = value(element, "tblPr/tblStyle")
                shaded = has_fill(element.iterfind("{*}tblPr")) or self._styles.has_fill(style)
                yield from self.lines(element, on_white=on_white and not shaded)
                continue
            if _tag(element) == "p":
                label, text = self._paragraph(element, on_white)
            elif _tag(element) == "tr":
                label, text = "", self._row(element, on_white and not has_fill(element.iterfind("{*}tblPrEx")))
            else:
                label, text = _note(_tag(element), element), " ".join(self.lines(element, on_white=on_white))
            if text:
                yield f"{label} {text}".lstrip()

    def _paragraph(self, paragraph: Element, on_white: bool) -> tuple[str, str]:
        """Return the list label and the text. A paragraph whose end mark is deleted or hidden uses up no number."""
        style, mark = value(paragraph, "pPr/pStyle"), paragraph.find("{*}pPr")
        gone = mark is not None and (
            any(value(mark, f"rPr/{change}") is not None for change in ("del", "moveFrom"))
            or self._styles.hides(mark, style)
        )
        texts = self._texts(paragraph, style, on_white and (mark is None or not has_fill([mark])))
        return "" if gone else self._numbering.label(paragraph), "".join(texts).strip()

    def _row(self, row: Element, on_white: bool) -> str:
        cells = [""] * min(int(value(row, "trPr/gridBefore") or 0), _MAX_COLUMNS)
        for cell in _find_outermost(row, "tc"):
            span = min(int(value(cell, "tcPr/gridSpan") or 1), _MAX_COLUMNS)
            lines = self.lines(cell, on_white=on_white and not has_fill(cell.iterfind("{*}tcPr")))
            cells += ["; ".join(lines).replace("\n", " "), *[""] * (span - 1)]
        return f"| {' | '.join(cells)} |" if any(cells) else ""

    def _texts(self, parent: Element, style: str | None, on_white: bool) -> Iterator[str]:
        for element in parent:
            kind = _tag(element)
            if kind == "t":
                yield element.text or ""
            elif kind in _CHARACTERS:
                yield _CHARACTERS[kind]
            elif kind in ("footnoteReference", "endnoteReference"):
                yield _note(kind.removesuffix("Reference"), element)
            elif kind == "txbxContent":
                yield "\n".join(["", *self.lines(element, on_white=False), ""])
            elif kind == "checkBox":
                ticked = is_on(value(element, "checked" if value(element, "checked") is not None else "default"))
                yield "☒" if ticked else "☐"
            elif kind not in _SKIPPED and not (kind == "r" and self._is_hidden(element, style, on_white)):
                yield from self._texts(element, style, on_white)

    def _is_hidden(self, run: Element, style: str | None, on_white: bool) -> bool:
        # A run's colour is not that of a text box in it.
        white = on_white and self._styles.is_white(run, style) and run.find(".//{*}txbxContent") is None
        return white or self._styles.hides(run, style)


def _find_outermost(elements: Iterable[Element], *kinds: str) -> Iterator[Element]:
    """The outermost elements of these kinds, whatever wraps them."""
    for element in elements:
        if _tag(element) in kinds:
            yield element
        elif _tag(element) not in _SKIPPED:
            yield from _find_outermost(element, *kinds)


def _tag(element: Element) -> str:
    """Return the tag without its namespace, of which the format has two."""
    return element.tag.rpartition("}")[2]


def _note(kind: str, element: Element) -> str:
    return f"[{kind} {attribute(element, 'id')}]"
