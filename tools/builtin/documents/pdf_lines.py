"""Joins a PDF's words into fragments: pieces of one line without a wide gap, such as a table's cell.

A PDF knows no powers, fractions or crossed-out text. They show in size, height and the lines that are drawn nearby.
Distances are in multiples of the font size unless they say otherwise.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise, takewhile
from statistics import fmean
from typing import NamedTuple

from handrail.tools.builtin.documents.bidi import has_right_to_left, mirror_brackets, plain_letters, reading_order
from handrail.tools.builtin.documents.notation import Run, Script, fraction, join_runs, operand
from handrail.tools.builtin.documents.symbol_fonts import translate_symbols
from handrail.tools.builtin.documents.tex_fonts import BAR_PARTS, join_composed_signs, translate_glyphs

_CELL_GAP = 0.95
_SAME_LINE = 0.65
_MAX_SCRIPT_SIZE = 0.9
_MAX_FRACTION_SPANS = 40
_MAX_RULES_AT_ONE_HEIGHT = 200
_SYMBOL_FONT = re.compile(r"symbol|wingdings|webdings", re.IGNORECASE)
_PRIVATE_USE = re.compile("[\uf020-\uf0ff]")
_LAM_ALEF = re.compile("\u0644[\u0622\u0623\u0625\u0627]")


@dataclass(slots=True)
class Span:
    """A word or a character. Places are in points, and heights grow upward."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    separator: str
    """The space or line break that PDFium sees before it, if any."""
    font: str
    filled: bool
    """Whether it was typed into a form or onto the page."""
    struck: bool = False
    is_fraction: bool = False


class Rule(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


@dataclass(slots=True, eq=False)
class Fragment:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    filled: bool


class _Rules:
    """Looks up a page's lines by place."""

    def __init__(self, rules: list[Rule]) -> None:
        level = {rule for rule in rules if rule.right - rule.left > rule.top - rule.bottom}
        self._level = sorted(((rule.bottom + rule.top) / 2, rule) for rule in level)
        self._upright = sorted(((rule.left + rule.right) / 2, rule) for rule in set(rules) - level)

    def level(self, bottom: float, top: float) -> list[Rule]:
        return self._between(self._level, bottom, top)

    def divides(self, one: Span, other: Span) -> bool:
        found = self._between(self._upright, one.right, other.left)
        return any(rule.bottom <= one.baseline and one.baseline + one.size / 2 <= rule.top for rule in found)

    @staticmethod
    def _between(rules: list[tuple[float, Rule]], low: float, high: float) -> list[Rule]:
        if not rules:
            return []
        start, end = (
            bisect_left(rules, low, key=lambda each: each[0]),
            bisect_right(rules, high, key=lambda each: each[0]),
        )
        return [rule for _, rule in rules[start : min(end, start + _MAX_RULES_AT_ONE_HEIGHT)]]


def fragments(spans: list[Span], rules: list[Rule]) -> Iterator[Fragment]:
    """Yield the fragments in the order in which the file draws them."""
    drawn = _Rules(rules)
    for span in spans:
        span.text = translate_glyphs(span.text, span.font)
        if _PRIVATE_USE.search(span.text) and (font := _SYMBOL_FONT.search(span.font)):
            span.text = translate_symbols(span.text, font[0])
    spans = list(_join_tall_bars(spans))
    _bracket_roots(spans, drawn)
    for line in _lines(_join_fractions(spans, drawn) if rules else spans):
        right_to_left = has_right_to_left("".join(span.text for span in line))
        line = _visual_order(line) if right_to_left else [span for span in line if not span.text.isspace()]
        if rules:
            _mark_struck(line, drawn)
        for cell in _split_at_gaps(line, drawn):
            main = max(cell, key=lambda span: span.size)
            text = _right_to_left_text(cell) if right_to_left else join_runs(_runs(cell))
            if text := plain_letters(text).strip():
                left, right = min(span.left for span in cell), max(span.right for span in cell)
                yield Fragment(join_composed_signs(text), left, right, main.baseline, main.size, main.filled)


def _join_tall_bars(spans: list[Span]) -> Iterator[Span]:
    """Replace each stack of a bar's parts by one at its middle, or |x| would read as ||x||."""
    for left, alike in groupby(spans, lambda span: span.left if span.text in BAR_PARTS else None):
        if left is None:
            yield from alike
        else:
            parts = list(alike)
            yield replace(parts[0], baseline=fmean(part.baseline for part in parts))


def _lines(spans: list[Span]) -> Iterator[list[Span]]:
    line: list[Span] = []
    main = None
    for span in spans:
        if main and (
            abs(span.baseline - main.baseline) > _SAME_LINE * min(max(span.size, main.size), 2 * span.size)
            or span.filled != main.filled
        ):
            yield line
            line, main = [], None
        line.append(span)
        if not main or span.size > _MAX_SCRIPT_SIZE * main.size:
            main = span
    if line:
        yield line


def _split_at_gaps(line: list[Span], rules: _Rules) -> Iterator[list[Span]]:
    start = 0
    for index, (one, other) in enumerate(pairwise(line), 1):
        size, gap = max(one.size, other.size), other.left - one.right
        # Lines between single characters are the boxes of a form's field, not columns.
        is_ruled = gap > 0 and (len(one.text + other.text) > 2 or gap > 0.5 * size) and rules.divides(one, other)
        if gap > _CELL_GAP * size or other.right < one.left - size or is_ruled:
            yield line[start:index]
            start = index
    if line:
        yield line[start:]


def _runs(cell: list[Span]) -> Iterator[Run]:
    previous, previous_script = None, "baseline"
    for span, script in zip(cell, _scripts(cell), strict=True):
        if previous and _is_apart(previous, span):
            yield Run(" ", script if script == previous_script else "baseline", previous.struck and span.struck)
        yield Run(span.text, script, span.struck)
        previous, previous_script = span, script


def _is_apart(one: Span, other: Span) -> bool:
    gap = (other.left - one.right) / max(one.size, other.size)
    return gap > {" ": -0.3, "\n": 0.12, "": 0.6}[other.separator] or other.right < one.left


def _scripts(cell: list[Span]) -> Iterator[Script]:
    """Judge each span by the last one on the baseline. The first, such as a footnote's number, goes by the next."""
    base = next((span for span in cell[1:4] if cell[0].size < _MAX_SCRIPT_SIZE * span.size), cell[0])
    base = base if base.baseline < cell[0].baseline else cell[0]
    script: Script = "baseline"
    for previous, span in zip([None, *cell], cell, strict=False):
        rise, smaller = (span.baseline - base.baseline) / base.size, span.size < _MAX_SCRIPT_SIZE * base.size
        # A word that stands apart is no script, however unevenly text recognition has placed it.
        attached = not previous or script != "baseline" or span.left - previous.right < 0.2 * base.size
        attached = attached and not (previous and previous.text == "√")  # a root's origin may be at its top
        if attached and span.size > 0.35 * base.size and rise > (0.15 if smaller else 0.3):
            script = "superscript"
        elif attached and span.size > 0.35 * base.size and smaller and -0.5 < rise < -0.08:
            script = "subscript"
        else:
            base, script = span, "baseline"
        yield script


def _mark_struck(line: list[Span], rules: _Rules) -> None:
    """Mark spans that a line runs through. A line that goes on far beyond the text is a grid or a border."""
    crossed: dict[Rule, list[Span]] = {}
    for span in (span for span in line if not span.is_fraction):
        for rule in rules.level(span.baseline + 0.15 * span.size, span.baseline + 0.5 * span.size):
            if min(rule.right, span.right) - max(rule.left, span.left) > 0.55 * (span.right - span.left):
                crossed.setdefault(rule, []).append(span)
    for rule, spans in crossed.items():
        overhang = max(min(span.left for span in spans) - rule.left, rule.right - max(span.right for span in spans))
        if overhang < 1.5 * spans[0].size:
            for span in spans:
                span.struck = True


def _bracket_roots(spans: list[Span], rules: _Rules) -> None:
    """Put what stands under a root's bar in parentheses, or the root of x + 1 would read as √x + 1."""
    for index, root in enumerate(spans):
        if not root.text.endswith("√"):
            continue
        for bar in rules.level(root.baseline - root.size / 2, root.baseline + 3 * root.size):
            following = spans[index + 1 : index + 1 + _MAX_FRACTION_SPANS] if abs(bar.left - root.right) < 1.5 else []
            if under := list(takewhile(partial(_is_under, bar, 3 * root.size), following)):
                if root.text == "√":  # its origin may be at its top
                    root.baseline = max(under, key=lambda span: span.size).baseline
                if len(under) > 1 or operand(under[0].text) != under[0].text:
                    end = index + 1 + len(under)
                    root.text += "("
                    spans.insert(end, replace(root, text=")", left=bar.right, right=bar.right, separator=""))
                break


def _is_under(bar: Rule, depth: float, span: Span) -> bool:
    return 0 < bar.bottom - span.baseline < depth and bar.left - 1.5 <= span.left and span.right <= bar.right + 1.5


def _join_fractions(spans: list[Span], rules: _Rules) -> list[Span]:
    """Replace each numerator and denominator around a bar by one span on the line that they stand in."""
    joined: list[Span] = []
    index = 0
    while index < len(spans):
        span, last = spans[index], joined[-1] if joined else None
        index += 1
        if last and 0.5 * span.size < last.baseline - span.baseline < 2.2 * span.size:
            for bar in rules.level(span.baseline + 0.4 * span.size, last.baseline):
                above = _along(bar, joined[: -_MAX_FRACTION_SPANS - 1 : -1], above=True)[::-1]
                below = _along(bar, spans[index - 1 : index + _MAX_FRACTION_SPANS], above=False)
                after = index - 1 + len(below)
                neighbours = [*joined[-len(above) - 1 : -len(above)], *spans[after : after + 1]]
                if above and below and (host := _host_of_fraction(bar, above + below, neighbours)):
                    text = fraction(join_runs(_runs(above)), join_runs(_runs(below)))
                    span = replace(host, text=text, left=bar.left, right=bar.right, separator="\n", is_fraction=True)
                    del joined[-len(above) :]
                    index = after
                    break
        joined.append(span)
    return joined


def _along(bar: Rule, spans: list[Span], *, above: bool) -> list[Span]:
    """Return the first spans, for as long as they lie right above or below the bar."""
    for count, span in enumerate(spans):
        distance = (span.baseline - bar.top if above else bar.bottom - span.baseline) / span.size
        if not (-0.1 < distance < 1.8 and bar.left - 1.5 <= span.left and span.right <= bar.right + 1.5):
            return spans[:count]
    return spans


def _host_of_fraction(bar: Rule, parts: list[Span], neighbours: list[Span]) -> Span | None:
    """Return the text that a fraction stands in. A line above a sum, or between a table's rows, has none."""
    if bar.right - bar.left - (max(part.right for part in parts) - min(part.left for part in parts)) > parts[0].size:
        return None
    for span in neighbours:
        is_near = max(bar.left - span.right, span.left - bar.right) < span.size
        if is_near and 0.1 < ((bar.bottom + bar.top) / 2 - span.baseline) / span.size < 0.5:
            return span
    return None


def _visual_order(line: list[Span]) -> list[Span]:
    """Sort from left to right. The letters of one glyph share a place, and PDFium has mostly reversed them."""
    line = sorted(
        (span for span in line if span.right > span.left or span.text.strip()), key=lambda s: s.left + s.right
    )
    for index, (one, other) in enumerate(pairwise(line)):
        if (one.left, one.right) == (other.left, other.right) and _LAM_ALEF.fullmatch(one.text + other.text):
            neighbours = [*line[max(index - 1, 0) : index], *line[index + 2 : index + 3]]
            if all(span.left != one.left for span in neighbours):  # this ligature it expands in the order of reading
                one.text, other.text = other.text, one.text
    return line


def _right_to_left_text(cell: list[Span]) -> str:
    characters: list[Run] = []
    edge = cell[0].left
    scripts = _scripts(cell)
    for span, script in zip(cell, scripts, strict=True):
        # Letters of two scripts that share a glyph are two words, though no gap shows it.
        shares_glyph = edge - span.left > 0.3 * span.size and _are_two_scripts(characters[-1].text, span.text[0])
        if span.left - edge > 0.22 * span.size or shares_glyph:
            characters.append(Run(" ", struck=span.struck and characters[-1].struck))
        script = "baseline" if has_right_to_left(span.text) else script  # vowel signs sit above and below
        characters += (Run(character, script, span.struck) for character in span.text)
        edge = max(edge, span.right)
    ordered = [characters[index] for index in reading_order("".join(run.text for run in characters))]
    text = mirror_brackets("".join(run.text for run in ordered))
    return " ".join(join_runs(run._replace(text=each) for run, each in zip(ordered, text, strict=True)).split())


def _are_two_scripts(one: str, other: str) -> bool:
    return (one + other).isalpha() and has_right_to_left(one) != has_right_to_left(other)
