"""Word's automatic numbers. A file does not store them, yet people ask for "clause 4.2"."""

import re
from collections.abc import Iterable
from string import ascii_lowercase
from xml.etree.ElementTree import Element

from handrail.tools.builtin.documents.word_styles import Styles, index_by, is_on, value

_LEVELS = 9
_MAX_LABEL_LENGTH = 100
_ROMAN = (
    ("", "c", "cc", "ccc"),
    ("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"),
    ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"),
)


class Numbering:
    """Counts the paragraphs of each list, so `label` must be called in document order."""

    def __init__(self, numbering: Iterable[Element], styles: Styles) -> None:
        roots = list(numbering)
        definitions = index_by(roots, "abstractNum", "abstractNumId")
        of_style = {style: key for key, definition in definitions.items() if (style := value(definition, "styleLink"))}
        self._lists = index_by(roots, "num", "numId")
        self._levels: dict[str, tuple[str, dict[str, Element]]] = {}
        for key, each in self._lists.items():
            if (definition := value(each, "abstractNumId")) in definitions:
                # A definition may only name a list style, and a list may replace some of its levels.
                definition = of_style.get(value(definitions[definition], "numStyleLink") or "", definition)
                sources = [definitions[definition], *each.iterfind("{*}lvlOverride")]
                self._levels[key] = definition, index_by(sources, "lvl", "ilvl")
        self._styles = styles
        self._counts: dict[str, dict[int, int]] = {}
        self._started: set[str] = set()

    def label(self, paragraph: Element) -> str:
        key, level = self._inherited(paragraph, "numId"), int(self._inherited(paragraph, "ilvl") or 0)
        if key not in self._levels:
            return ""
        definition, levels = self._levels[key]
        counts = self._counts.setdefault(definition, {})
        if str(level) not in levels:
            return ""
        if key not in self._started:  # lists of one definition count on from each other, unless one restarts
            self._started.add(key)
            for depth, override in index_by([self._lists[key]], "lvlOverride", "ilvl").items():
                if start := value(override, "startOverride"):
                    counts[int(depth)] = int(start) - 1

        def first(depth: int) -> int:
            return int(value(levels[str(depth)], "start") or 0)

        def number(match: re.Match[str]) -> str:
            depth = int(match[1]) - 1
            if str(depth) not in levels:
                return ""
            form = value(levels[str(depth)], "numFmt") or ""
            if is_on(value(levels[str(level)], "isLgl")) and form != "decimalZero":  # 2.1 under Article II
                form = "decimal"
            return _format_number(counts.setdefault(depth, first(depth)), form)

        counts[level] = counts.get(level, first(level) - 1) + 1
        for deeper in range(level + 1, _LEVELS):
            counts.pop(deeper, None)
        if value(levels[str(level)], "numFmt") == "bullet":
            return "-"
        return re.sub(r"%([1-9])", number, (value(levels[str(level)], "lvlText") or "")[:_MAX_LABEL_LENGTH])

    def _inherited(self, paragraph: Element, name: str) -> str:
        path = f"pPr/numPr/{name}"
        return value(paragraph, path) or self._styles.value(value(paragraph, "pPr/pStyle"), path) or ""


def _format_number(number: int, form: str) -> str:
    if form == "decimalZero":
        return f"{number:02}"
    if not 0 < number < 400 or not form.endswith(("Letter", "Roman")):
        return "" if form == "none" else str(number)
    if form.endswith("Letter"):
        text = ascii_lowercase[(number - 1) % 26] * ((number - 1) // 26 + 1)
    else:
        text = "".join(signs[int(digit)] for signs, digit in zip(_ROMAN, f"{number:03}", strict=True))
    return text.upper() if form.startswith("upper") else text
