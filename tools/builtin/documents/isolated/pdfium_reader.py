"""Finds a PDF's visible words and lines, and where they stand, with PDFium."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from ctypes import c_double, c_float, c_int, c_uint, c_ushort, create_string_buffer
from itertools import repeat
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

Box = tuple[float, float, float, float]
"""Left, bottom, right and top, in points."""

_MIN_POINTS = 2
_WHITE = 250
_MAX_COMPARISONS = 1_000_000
_MAX_RULE_THICKNESS = 4
_MAX_FORM_DEPTH = 10
_ANGLE_STEP = 15
"""Degrees. The lines of a slightly skewed scan count as level."""
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_WORD = re.compile(r"[^\s\0]+")
_LATIN_WORD_OR_CHARACTER = re.compile("[A-Za-z\xc0-\u024f]+|[\ud800-\udbff].|[^\r\n\0]")
_CHARACTER = re.compile("[\ud800-\udbff]?.")
_FIRST_GLYPH = 0xF0000
"""A glyph without Unicode is given as this plus its number, for `tex_fonts`."""
_TEX_MATH_FONT = re.compile("CMB?SY|CMEX|CMMI|LMMath|MS[AB]M")
_TEX_HANGING_FONT = re.compile("CMEX|LMMathExtension")
"""Its sums and tall brackets hang from their origin, and are centred a quarter of the size above the line."""
_TRUETYPE_SPACE = "\3"
"""The number of the space among the glyphs of a TrueType font."""
_MIN_PAGE_LENGTH = 60
"""What a page counts for at least, since even an empty one takes a line to show."""
_FLATTENED = (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP)
_INVISIBLE = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW


class _Annotations(NamedTuple):
    filled: list[Box]
    """Form fields, and text that was typed onto the page."""
    ticks: list[tuple[Box, bool]]
    strikeouts: list[Box]


class _Font(NamedTuple):
    size: float
    angle: int
    name: str


def read(data: bytes, max_pages: int, first: int, enough: int | None) -> Iterator[dict[str, Any]]:
    """Yield the `layers` of each page from `first` on, until they have `enough` characters. Or yield an `error`."""
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            if document.get_formtype() != raw.FORMTYPE_NONE:
                document.init_forms()
            if len(document) > max_pages:
                yield {"error": "pages"}
                return
            length = 0
            for number in range(first - 1, len(document)):
                layers = _layers(document, number)
                yield {"layers": layers, "page_count": len(document)}
                length += max(sum(len(span[0]) for layer in layers for span in layer["spans"]), _MIN_PAGE_LENGTH)
                if enough and length >= enough:
                    return
    except pypdfium2.PdfiumError as error:
        yield {"error": "password" if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY) else "damaged"}


def _layers(document: Any, number: int) -> list[dict[str, Any]]:
    """Return the `spans` and `rules` for each angle of text, turned upright. `pdf_lines` describes their fields."""
    page = document[number]
    annotations = _annotations(page, document.formenv)
    if annotations.filled:  # what was typed is no part of the page until it is flattened
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page.close()
        page = document[number]
    layers: dict[int, list[list[Any]]] = defaultdict(list)
    with closing(page):
        _drop_invisible_text(page)
        rules = [*_rules(page, None, pypdfium2.PdfMatrix(), 0), *annotations.strikeouts]
        with closing(page.get_textpage()) as characters:
            for angle, box, span in _TextPage(characters.raw).spans():
                filled = any(_holds(field, box) for field in annotations.filled)
                if not any(
                    _holds(tick, box) for tick, _ in annotations.ticks
                ):  # its tick is a letter of a picture font
                    layers[angle].append([*span, filled])
    angles = sorted(layers, key=lambda angle: -len(layers[angle])) or [0]
    for box, ticked in annotations.ticks:
        left, bottom, right, top = _turn(box, angles[0])
        size = min(top - bottom, 12)
        layers[angles[0]].append(
            ["☒" if ticked else "☐", left, right, (bottom + top) / 2 - size / 3, size, " ", "", True]
        )
    return [{"spans": layers[angle], "rules": [_turn(rule, angle) for rule in rules]} for angle in angles]


class _TextPage:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._fonts: dict[bytes, _Font] = {}
        self._rect, self._x, self._y = raw.FS_RECTF(), c_double(), c_double()
        indexes = range(raw.FPDFText_CountChars(handle))
        characters = [chr(min(code, 0x10FFFF)) for code in map(raw.FPDFText_GetUnicode, repeat(handle), indexes)]
        for index in list(self._glyphs_without_unicode(characters)):
            characters[index] = chr(_FIRST_GLYPH + ord(characters[index]) % 0x10000)
        self._text = "".join(characters)

    def _glyphs_without_unicode(self, characters: list[str]) -> Iterator[int]:
        """Yield the indexes at which PDFium gives a glyph's number as if it were a character.

        Old text fonts do number their glyphs as Latin-1 does, and those are left as they are.
        """
        errors = map(raw.FPDFText_HasUnicodeMapError, repeat(self._handle), range(len(characters)))
        fonts = {at: self._font(at).name for at, error in enumerate(errors) if error == 1 or characters[at] == "\0"}
        by_glyph = {font for at, font in fonts.items() if characters[at] == _TRUETYPE_SPACE and self._is_blank(at)}
        for index, font in fonts.items():
            character = characters[index]
            is_latin_1 = " " <= character <= "\xff" or character.isspace() or character == "\0"
            if font in by_glyph or _TEX_MATH_FONT.search(font) or not is_latin_1:
                yield index
        # Beside right-to-left text PDFium forgets the error for a number that is no letter, so none is trusted.
        if by_glyph and _RIGHT_TO_LEFT.search("".join(characters)):
            for index, character in enumerate(characters):
                is_doubtful = not (character.isalnum() or character.isspace() or _RIGHT_TO_LEFT.match(character))
                if is_doubtful and index not in fonts and self._font(index).name in by_glyph:
                    yield index

    def _is_blank(self, index: int) -> bool:
        _, bottom, _, top = self._ink(index)
        return top - bottom < self._font(index).size / 50

    def _ink(self, index: int) -> Box:
        """Return the box around what a glyph draws."""
        left, right, bottom, top = c_double(), c_double(), c_double(), c_double()
        raw.FPDFText_GetCharBox(self._handle, index, left, right, bottom, top)
        return left.value, bottom.value, right.value, top.value

    def spans(self) -> Iterator[tuple[int, Box, list[Any]]]:
        """Yield words, or characters where a word is not of one piece. Asking for each character's place is slow."""
        # PDFium's order of right-to-left text is unreliable, so there each character is placed by itself.
        pattern = _LATIN_WORD_OR_CHARACTER if _RIGHT_TO_LEFT.search(self._text) else _WORD
        for word in pattern.finditer(self._text):
            start, end = word.span()
            if word[0].isspace() and raw.FPDFText_IsGenerated(self._handle, start):
                continue
            if self._object(start) == self._object(end - 1):
                angle, box, span = self._span(start, end)
                if end - start == 1 or span[2] - span[1] < 1.2 * span[4] * (end - start):
                    yield angle, box, span
                    continue
            for character in _CHARACTER.finditer(self._text, start, end):
                yield self._span(*character.span())

    def _span(self, start: int, end: int) -> tuple[int, Box, list[Any]]:
        (size, angle, font), first, last = self._font(start), self._box(start), self._box(end - 1)
        box = min(first[0], last[0]), min(first[1], last[1]), max(first[2], last[2]), max(first[3], last[3])
        if not angle and first[1] - last[3] > -size / 4 and abs(first[0] - last[0]) < size / 2 and end - start > 1:
            angle = 270  # upright letters from top to bottom, as in Japanese
        raw.FPDFText_GetCharOrigin(self._handle, start, self._x, self._y)
        baseline = _turn((self._x.value, self._y.value) * 2, angle)[1]
        if _TEX_HANGING_FONT.search(font):
            _, bottom, _, top = _turn(self._ink(start), angle)
            baseline = (bottom + top) / 2 - size / 4
        left, bottom, right, top = _turn(box, angle)
        size = size if size >= _MIN_POINTS else max(top - bottom, 1)  # a Type 3 font may have a scale of its own
        before = self._text[start - 1 : start]
        separator = "\n" if before in ("\n", "") else " " if before.isspace() else ""
        place = [round(each, 2) for each in (left, right, baseline, size)]
        return angle, box, [self._characters(start, end), *place, separator, font]

    def _characters(self, start: int, end: int) -> str:
        text = self._text[start:end]
        if text.isascii() and text.isprintable():
            return text
        text = "".join(map(self._character, range(start, end)))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _character(self, index: int) -> str:
        return "\N{SOFT HYPHEN}" if raw.FPDFText_IsHyphen(self._handle, index) == 1 else self._text[index]

    def _box(self, index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self._handle, index, self._rect)
        return self._rect.left, self._rect.bottom, self._rect.right, self._rect.top

    def _object(self, index: int) -> bytes:
        """Return the address of the text object that draws a character."""
        return bytes(raw.FPDFText_GetTextObject(self._handle, index))

    def _font(self, index: int) -> _Font:
        if (key := self._object(index)) not in self._fonts:
            matrix, name = raw.FS_MATRIX(), create_string_buffer(128)
            raw.FPDFText_GetMatrix(self._handle, index, matrix)
            raw.FPDFText_GetFontInfo(self._handle, index, name, len(name), None)
            size = raw.FPDFText_GetFontSize(self._handle, index)
            degrees = math.degrees(math.atan2(matrix.b, matrix.a)) + 180 * (size < 0)
            angle = round(degrees / _ANGLE_STEP) * _ANGLE_STEP % 360
            self._fonts[key] = _Font(abs(size) * math.hypot(matrix.c, matrix.d), angle, name.value.decode("latin-1"))
        return self._fonts[key]


def _annotations(page: Any, form: Any) -> _Annotations:
    found, rect, quad = _Annotations([], [], []), raw.FS_RECTF(), raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetRect(annotation, rect) and not raw.FPDFAnnot_GetFlags(annotation) & _INVISIBLE:
            (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            if kind in _FLATTENED:
                found.filled.append((left, bottom, right, top))
            if kind == raw.FPDF_ANNOT_WIDGET and top > bottom and (ticked := _is_ticked(annotation, form)) is not None:
                found.ticks.append(((left, bottom, right, top), ticked))
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                boxes: list[Box] = []
                while raw.FPDFAnnot_GetAttachmentPoints(annotation, len(boxes), quad):
                    xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
                    boxes.append((min(xs), min(ys), max(xs), max(ys)))
                for x0, y0, x1, y1 in boxes or [(left, bottom, right, top)]:
                    found.strikeouts.append((x0, (y0 + y1) / 2, x1, (y0 + y1) / 2))
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _is_ticked(widget: Any, form: Any) -> bool | None:
    """Return None unless the widget is a check box or a radio button."""
    if (field := raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1) >= 0:
        has_tick = field in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
        return bool(raw.FPDFAnnot_IsChecked(form, widget)) if has_tick else None
    # A page that was copied into another file has lost its form, but each box still names the state that it shows.
    if not raw.FPDFAnnot_HasKey(widget, b"AS"):
        return None
    state = (c_ushort * 4)()
    raw.FPDFAnnot_GetStringValue(widget, b"AS", state, 8)
    return "".join(map(chr, state)) != "Off\0"


def _rules(page: Any, form: Any, matrix: Any, depth: int) -> Iterator[Box]:
    """Yield the thin lines: table borders, fraction bars and strokes through text."""
    red, green, blue, alpha = c_uint(), c_uint(), c_uint(), c_uint()
    fill, stroke = c_int(), c_int()
    for item in page.get_objects(max_depth=1, form=form):
        if item.type == raw.FPDF_PAGEOBJ_FORM and depth < _MAX_FORM_DEPTH:
            yield from _rules(page, item, item.get_matrix().multiply(matrix), depth + 1)
        elif item.type == raw.FPDF_PAGEOBJ_PATH:
            left, bottom, right, top = box = matrix.on_rect(*item.get_bounds())
            thickness, length = sorted((right - left, top - bottom))
            if thickness <= _MAX_RULE_THICKNESS and length > 1.5 * thickness:
                raw.FPDFPath_GetDrawMode(item, fill, stroke)
                colour = raw.FPDFPageObj_GetStrokeColor if stroke.value else raw.FPDFPageObj_GetFillColor
                if colour(item, red, green, blue, alpha) and min(red.value, green.value, blue.value) < _WHITE:
                    yield box


def _turn(box: Sequence[float], angle: int) -> Box:
    """Return the box as it stands once the page is turned so that text of this angle is level."""
    left, bottom, right, top = box
    if not angle:
        return left, bottom, right, top
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    xs, ys = zip(*((x * cos + y * sin, y * cos - x * sin) for x in (left, right) for y in (bottom, top)), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _holds(outer: Box, inner: Box) -> bool:
    return outer[0] <= (inner[0] + inner[2]) / 2 <= outer[2] and outer[1] <= (inner[1] + inner[3]) / 2 <= outer[3]


def _drop_invisible_text(page: Any) -> None:
    """Drop text that is off the page, tiny, or white on no background. The OCR layer of a scan stays."""
    paper, painted, white = page.get_bbox(), [], []
    red, green, blue, alpha, size = c_uint(), c_uint(), c_uint(), c_uint(), c_float()
    for item in page.get_objects(max_depth=1):
        box = item.get_bounds()
        if item.type != raw.FPDF_PAGEOBJ_TEXT:
            painted.append(box)
            continue
        raw.FPDFTextObj_GetFontSize(item, size)
        matrix = item.get_matrix()
        # A Type 3 font may have a scale of its own, so the size alone does not tell.
        points = max(abs(size.value) * math.hypot(matrix.c, matrix.d), min(box[2] - box[0], box[3] - box[1]))
        if points < _MIN_POINTS or not _overlap(box, paper):
            raw.FPDFPageObj_SetIsActive(item, False)
        elif raw.FPDFPageObj_GetFillColor(item, red, green, blue, alpha) and (
            min(red.value, green.value, blue.value) >= _WHITE or not alpha.value
        ):
            white.append((item, box))
    for item, box in white if len(white) * len(painted) <= _MAX_COMPARISONS else ():
        if not any(_overlap(box, other) for other in painted):
            raw.FPDFPageObj_SetIsActive(item, False)


def _overlap(one: Sequence[float], other: Sequence[float]) -> bool:
    return one[0] <= other[2] and other[0] <= one[2] and one[1] <= other[3] and other[1] <= one[3]
