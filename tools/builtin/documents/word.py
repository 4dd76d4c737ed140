"""The text of a Word file as its reader sees it: with tracked changes accepted, and without hidden text.

This walks the XML. python-docx skips insertions and form fields, docx2python doubles text boxes, and mammoth drops
equations and headers.
"""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from handrail.tools.builtin.documents.limits import check_length
from handrail.tools.builtin.documents.notation import Run, join_runs, table_row
from handrail.tools.builtin.documents.package import Package, namespace, tag
from handrail.tools.builtin.documents.symbol_fonts import translate_symbols
from handrail.tools.builtin.documents.word_math import math_text
from handrail.tools.builtin.documents.word_numbering import Numbering
from handrail.tools.builtin.documents.word_styles import Styles, attribute, has_background, has_fill, is_on, value

_MAX_COLUMNS = 63  # as in Word
# A `Fallback` repeats the element before it, for older programs.
_SKIPPED = {"del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def word_text(package: Package, main: str, body: Element) -> str:
    def parts(*kinds: str) -> Iterator[Element]:
        return (package.xml(part) for kind in kinds for part in package.related(main, kind))

    styles = Styles(parts("styles"))
    reader = _Reader(Numbering(parts("numbering"), styles), styles)
    on_white = True

    def read(roots: Iterable[Element]) -> Iterator[str]:
        nonlocal on_white
        for root in roots:
            on_white = on_white and not has_background(root)  # one in a header lies behind the body too
            yield from reader.lines(root, on_white=on_white)

    lines = [
        *dict.fromkeys(read(parts("header"))),
        *read([body]),
        *(f"[diagram] {text}" for diagram in parts("diagramData") if (text := _diagram_text(diagram))),
        *read(parts("footnotes", "endnotes")),
        *dict.fromkeys(read(parts("footer"))),
    ]
    check_length(sum(map(len, lines)), package.name)
    return "\n".join(lines)


class _Reader:
    def __init__(self, numbering: Numbering, styles: Styles) -> None:
        self._numbering, self._styles = numbering, styles
        self._notes: dict[str, dict[str, int]] = {"footnote": {}, "endnote": {}}
        self._in_field_code: list[bool] = []
        """For each open field, whether its code is being read. Word shows only the result, which follows the code."""

    def lines(self, elements: Iterable[Element], *, on_white: bool) -> Iterator[str]:
        """Yield a line for each paragraph and table row. With `on_white`, white text is invisible and left out."""
        for element in _find_outermost(elements, "p", "tbl", "tr", "footnote", "endnote"):
            if tag(element) == "tbl":
                style = value(element, "tblPr/tblStyle")
                shaded = has_fill(element.iterfind("{*}tblPr")) or self._styles.has_fill(style)
                yield from self.lines(element, on_white=on_white and not shaded)
                continue
            if tag(element) == "tr" and _is_frame(element):
                for cell in _find_outermost(element, "tc"):
                    shaded = has_fill([*element.iterfind("{*}tblPrEx"), *cell.iterfind("{*}tcPr")])
                    yield from self.lines(cell, on_white=on_white and not shaded)
                continue
            if tag(element) == "p":
                label, text = self._paragraph(element, on_white)
            elif tag(element) == "tr":
                label, text = "", self._row(element, on_white and not has_fill(element.iterfind("{*}tblPrEx")))
            else:
                label, text = "", " ".join(self.lines(element, on_white=on_white))
                if text and not attribute(element, "type"):  # one with a type is the line above the notes
                    label = self._note(tag(element), element)
            if text:
                yield f"{label} {text}".lstrip()

    def _paragraph(self, paragraph: Element, on_white: bool) -> tuple[str, str]:
        """Return the list label and the text. A paragraph whose end mark is deleted or hidden uses up no number."""
        style, mark = value(paragraph, "pPr/pStyle"), paragraph.find("{*}pPr")
        gone = mark is not None and (
            any(value(mark, f"rPr/{change}") is not None for change in ("del", "moveFrom"))
            or self._styles.hides(mark, style)
        )
        runs = self._runs(paragraph, style, on_white and (mark is None or not has_fill([mark])))
        label, text = "" if gone else self._numbering.label(paragraph), join_runs(runs).strip()
        self._in_field_code.clear()  # so that a field that is never closed cannot swallow the rest
        return label, text

    def _row(self, row: Element, on_white: bool) -> str:
        cells = [""] * min(int(value(row, "trPr/gridBefore") or 0), _MAX_COLUMNS)
        for cell in _find_outermost(row, "tc"):
            span = min(int(value(cell, "tcPr/gridSpan") or 1), _MAX_COLUMNS)
            lines = self.lines(cell, on_white=on_white and not has_fill(cell.iterfind("{*}tcPr")))
            cells += ["; ".join(lines).replace("\n", " "), *[""] * (span - 1)]
        return table_row(cells) if any(cells) else ""

    def _runs(self, parent: Iterable[Element], style: str | None, on_white: bool) -> Iterator[Run]:
        for element in parent:
            kind = tag(element)
            if kind in _SKIPPED:
                continue
            if kind == "r":
                self._track_fields(element)
                if not self._is_hidden(element, style, on_white):
                    yield from self._run(element, style, on_white)
            elif kind == "txbxContent":
                yield Run("\n".join(["", *self.lines(element, on_white=False), ""]))
            elif kind == "checkBox":
                ticked = is_on(value(element, "checked" if value(element, "checked") is not None else "default"))
                yield Run("☒" if ticked else "☐")
            elif kind == "ddList":
                entries = [attribute(entry, "val") for entry in element.iterfind("{*}listEntry")]
                chosen = int(value(element, "result") or value(element, "default") or 0)
                yield Run("".join(entries[chosen : chosen + 1]))
            elif kind == "ruby":  # a pronunciation above its word
                above, word = (
                    join_runs(run for part in element.iterfind(path) for run in self._runs(part, style, on_white))
                    for path in ("{*}rt", "{*}rubyBase")
                )
                yield Run(f"{word}({above})")
            elif kind == "OLEObject":
                yield Run("[embedded object]")
            elif namespace(element).endswith("/math}"):
                yield Run(math_text(element, lambda part: join_runs(self._runs(part, style, on_white))))
            else:
                yield from self._runs(element, style, on_white)

    def _run(self, run: Element, style: str | None, on_white: bool) -> Iterator[Run]:
        script, struck, font = self._styles.appearance(run, style)
        for element in run:
            kind = tag(element)
            if kind == "t":
                if not any(self._in_field_code):
                    yield Run(translate_symbols(element.text or "", font), script, struck)
            elif kind == "sym":
                character = chr(int(attribute(element, "char") or "20", 16))
                yield Run(translate_symbols(character, attribute(element, "font")), script, struck)
            elif kind in _CHARACTERS:
                yield Run(_CHARACTERS[kind], script, struck)
            elif kind in ("footnoteReference", "endnoteReference"):
                yield Run(self._note(kind.removesuffix("Reference"), element))
            elif kind not in _SKIPPED:
                yield from self._runs([element], style, on_white)

    def _track_fields(self, run: Element) -> None:
        for mark in run.findall(namespace(run) + "fldChar"):
            step = attribute(mark, "fldCharType")
            if step != "begin":
                del self._in_field_code[-1:]
            if step != "end":
                self._in_field_code.append(step == "begin")

    def _note(self, kind: str, element: Element) -> str:
        """Label a note with its place in the text, as Word does. Its id is arbitrary."""
        numbers = self._notes[kind]
        return f"[{kind} {numbers.setdefault(attribute(element, 'id'), len(numbers) + 1)}]"

    def _is_hidden(self, run: Element, style: str | None, on_white: bool) -> bool:
        # A run's colour is not that of a text box in it.
        white = on_white and self._styles.is_white(run, style) and run.find(".//{*}txbxContent") is None
        return white or self._styles.hides(run, style)


def _find_outermost(elements: Iterable[Element], *kinds: str) -> Iterator[Element]:
    """The outermost elements of these kinds, whatever wraps them."""
    for element in elements:
        if tag(element) in kinds:
            yield element
        elif tag(element) not in _SKIPPED:
            yield from _find_outermost(element, *kinds)


def _is_frame(row: Element) -> bool:
    """Whether a row is one cell around another table, whose rows then get a line each."""
    cells = list(_find_outermost(row, "tc"))
    return len(cells) == 1 and cells[0].find("{*}tbl") is not None


def _diagram_text(diagram: Element) -> str:
    """Return the labels of a SmartArt diagram."""
    labels = ("".join(each.text or "" for each in line.iterfind(".//{*}t")) for line in diagram.iterfind(".//{*}p"))
    return "; ".join(filter(None, labels))
