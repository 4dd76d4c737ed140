"""The sheets of an .xlsx file.

This walks the XML. openpyxl refuses workbooks that Excel opens, and python-calamine gives no formatting, so 19% would
read as 0.19, 10⁶ as 106 and a crossed-out price as valid.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element, iterparse

from handrail.tools.builtin.documents.excel_values import (
    CellText,
    Font,
    Style,
    builtin_format,
    format_number,
    format_text,
    format_value,
)
from handrail.tools.builtin.documents.notation import Script
from handrail.tools.builtin.documents.package import Package, namespace, tag
from handrail.tools.builtin.documents.sheets import Row, Sheet

_MAX_COLUMNS, _MAX_CELL_LENGTH = 16_384, 32_767  # as in Excel
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


def excel_sheets(package: Package, main: str, workbook: Element) -> Iterator[Sheet]:
    parts = package.relationships(main)
    since_1904 = any(_is_true(each.get("date1904")) for each in workbook.iterfind("{*}workbookPr"))
    reader = _Reader(package, main, since_1904)
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        key = next((value for name, value in sheet.items() if name.endswith("}id")), "")
        if key and parts[key].kind == "worksheet":  # not a chart or a macro
            hidden = sheet.get("state", "visible") != "visible"
            yield Sheet(_unescape(sheet.get("name", "")), hidden, reader.rows(parts[key].part))


class _Reader:
    def __init__(self, package: Package, main: str, since_1904: bool) -> None:
        self._package, self._since_1904 = package, since_1904
        self._strings = [
            _text(item) for part in package.related(main, "sharedStrings") for item in self._stream(part, "si")
        ]
        styles = [style for part in package.related(main, "styles") for style in _styles(package.xml(part))]
        self._styles = {str(index): style for index, style in enumerate(styles)}
        self._shared_formulas: dict[str | None, tuple[str, str | None]] = {}

    def rows(self, part: str) -> Iterator[Row]:
        from openpyxl.utils import column_index_from_string

        for row in self._stream(part, "row"):
            cells: dict[int, str] = {}
            column, space = 0, namespace(row)
            for cell in row.findall(space + "c"):
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else min(column + 1, _MAX_COLUMNS)
                if len(cell) and (text := self._cell(cell, space)):
                    cells[column] = text[:_MAX_CELL_LENGTH]
            yield Row([cells.get(index + 1, "") for index in range(max(cells, default=0))], _is_true(row.get("hidden")))

    def _stream(self, part: str, kind: str) -> Iterator[Element]:
        """Yield the elements of one kind, and free each after its use."""
        ending = "}" + kind
        with self._package.open(part) as file:
            for _, element in iterparse(file):
                if element.tag.endswith(ending) or element.tag == kind:
                    yield element
                    element.clear()

    def _cell(self, cell: Element, space: str) -> str:
        style = self._styles.get(cell.get("s") or "0") or Style()
        kind, stored, formula = cell.get("t"), cell.findtext(space + "v") or "", cell.find(space + "f")
        if formula is not None and formula.text and formula.get("t") == "shared":
            self._shared_formulas[formula.get("si")] = formula.text, cell.get("r")
        if (inline := cell.find(space + "is")) is not None:
            return format_text(_text(inline), style.font)
        if not stored.strip():
            # A program that wrote the file without calculating left no result. Type "str" is a result of no text.
            return "" if formula is None or kind == "str" else f"{self._formula(formula, cell)} (not calculated)"
        if kind == "s":
            return format_text(self._strings[int(stored)], style.font)
        if kind == "e" and cell.get("vm"):
            return "[picture or linked data]"  # stored as #VALUE! for older programs
        return format_text(self._value(stored, kind, style), style.font)

    def _value(self, stored: str, kind: str | None, style: Style) -> str:
        with suppress(ValueError):  # what is not of its stated type is shown as it is stored
            if kind in (None, "", "n"):
                return format_number(float(stored), style.number_format, since_1904=self._since_1904)
            if kind == "b":
                return format_value(_is_true(stored.strip()))
            if kind == "d":
                from openpyxl.utils.datetime import from_ISO8601

                return format_value(from_ISO8601(stored))
        return _unescape(stored)

    def _formula(self, formula: Element, cell: Element) -> str:
        if formula.text or formula.get("si") not in self._shared_formulas:
            return f"={formula.text or ''}"
        from openpyxl.formula.translate import Translator, TranslatorError

        text, origin = self._shared_formulas[formula.get("si")]
        with suppress(TranslatorError):
            if origin and cell.get("r"):
                return str(Translator(f"={text}", origin).translate_formula(cell.get("r")))
        return f"the formula of {origin}"


def _styles(root: Element) -> Iterator[Style]:
    codes = {each.get("numFmtId", ""): each.get("formatCode", "") for each in root.iterfind("{*}numFmts/*")}
    fonts = {str(index): _font(font) for index, font in enumerate(root.iterfind("{*}fonts/*"))}
    for style in root.iterfind("{*}cellXfs/{*}xf"):
        key = style.get("numFmtId") or "0"
        yield Style(codes.get(key) or builtin_format(int(key)), fonts.get(style.get("fontId", ""), Font()))


def _font(properties: Element) -> Font:
    values = {tag(each): each.get("val", "true") for each in properties}
    scripts: dict[str | None, Script] = {"superscript": "superscript", "subscript": "subscript"}
    name = values.get("name") or values.get("rFont", "")
    return Font(name, scripts.get(values.get("vertAlign"), "baseline"), _is_true(values.get("strike")))


def _text(item: Element) -> CellText:
    """Return a string item without its phonetic guides."""
    space = namespace(item)
    plain = _unescape(item.findtext(space + "t") or "")
    runs: list[tuple[str, Font | None]] = []
    for run in item.findall(space + "r"):
        properties = run.find(space + "rPr")
        runs.append((_unescape(run.findtext(space + "t") or ""), None if properties is None else _font(properties)))
    return [(plain, None), *runs] if runs else plain


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)


def _is_true(setting: str | None) -> bool:
    return setting in ("1", "true")
