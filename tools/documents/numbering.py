"""Word's automatic numbers. A file does not store them, yet people ask for "clause 4.2"."""

import re
from collections.abc import Iterable
from string import ascii_lowercase
from xml.etree.ElementTree import Element

_LEVELS = 9
_LONGEST_LABEL = 100
_ROMAN = (
    ("", "c", "cc", "ccc"),
    ("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"),
    ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"),
)


def attribute(element: Element, name: str) -> str:
    """An attribute in the element's own namespace."""
    return element.get(element.tag[: element.tag.find("}") + 1] + name, "")


def value(element: Element, path: str) -> str | None:
    """The `val` of a descendant: empty if it has none, and None if there is no such descendant."""
    namespace = element.tag[: element.tag.find("}") + 1]
    for step in path.split("/"):
        if (child := element.find(namespace + step)) is None:
            return None
        element = child
    return attribute(element, "val")


class Numbering:
    """Counts the paragraphs of each list, so it has to be shown them in order."""

    def __init__(self, numbering: Iterable[Element], styles: Iterable[Element]) -> None:
        roots = list(numbering)
        self._lists = _by(roots, "num", "numId")
        designs = _by(roots, "abstractNum", "abstractNumId")
        self._designs = {key: _by([design], "lvl", "ilvl") for key, design in designs.items()}
        self._styles = _by(styles, "style", "styleId")
        self._counts: dict[str, dict[int, int]] = {}
        self._begun: set[str] = set()

    def label(self, paragraph: Element) -> str:
        key, level = self._inherited(paragraph, "numId"), int(self._inherited(paragraph, "ilvl") or 0)
        if key not in self._lists:
            return ""
        design = value(self._lists[key], "abstractNumId") or ""
        levels, counts = self._designs.get(design, {}), self._counts.setdefault(design, {})
        if str(level) not in levels:
            return ""
        if key not in self._begun:  # lists of one design count on from each other, unless one restarts
            self._begun.add(key)
            for depth, override in _by([self._lists[key]], "lvlOverride", "ilvl").items():
                if start := value(override, "startOverride"):
                    counts[int(depth)] = int(start) - 1

        def first(depth: int) -> int:
            return int(value(levels[str(depth)], "start") or 0)

        def number(match: re.Match[str]) -> str:
            depth = int(match[1]) - 1
            if str(depth) not in levels:
                return ""
            return _written(counts.setdefault(depth, first(depth)), value(levels[str(depth)], "numFmt") or "")

        counts[level] = counts.get(level, first(level) - 1) + 1
        for deeper in range(level + 1, _LEVELS):
            counts.pop(deeper, None)
        if value(levels[str(level)], "numFmt") == "bullet":
            return "-"
        return re.sub(r"%([1-9])", number, (value(levels[str(level)], "lvlText") or "")[:_LONGEST_LABEL])

    def _inherited(self, paragraph: Element, name: str) -> str:
        """From the paragraph, or else from its style and the styles that this is based on."""
        owner, style = paragraph, value(paragraph, "pPr/pStyle")
        for _ in range(_LEVELS):
            if (found := value(owner, f"pPr/numPr/{name}")) or style not in self._styles:
                return found or ""
            owner = self._styles[style]
            style = value(owner, "basedOn")
        return ""


def _by(parents: Iterable[Element], kind: str, key: str) -> dict[str, Element]:
    return {attribute(child, key): child for parent in parents for child in parent.iterfind("{*}" + kind)}


def _written(number: int, form: str) -> str:
    if not 0 < number < 400 or not form.endswith(("Letter", "Roman")):
        return "" if form == "none" else str(number)
    if form.endswith("Letter"):
        text = ascii_lowercase[(number - 1) % 26] * ((number - 1) // 26 + 1)
    else:
        text = "".join(signs[int(digit)] for signs, digit in zip(_ROMAN, f"{number:03}", strict=True))
    return text.upper() if form.startswith("upper") else text
