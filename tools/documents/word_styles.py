"""What Word's elements say about themselves, and what they inherit from styles."""

from collections.abc import Iterable
from functools import cache
from xml.etree.ElementTree import Element

_DEEPEST = 20
"""Styles that are based on each other. A damaged file may have a loop."""
_SMALLEST_HALF_POINTS = 4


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


def is_on(setting: str | None) -> bool:
    return setting not in (None, "0", "false", "off")


def by(parents: Iterable[Element], kind: str, key: str) -> dict[str, Element]:
    return {attribute(child, key): child for parent in parents for child in parent.iterfind("{*}" + kind)}


class Styles:
    def __init__(self, parts: Iterable[Element]) -> None:
        self._styles = by(parts, "style", "styleId")
        self.value = cache(self._value)

    def hides(self, run: Element, paragraph_style: str | None) -> bool:
        """Whether the run is marked as hidden or is too small to see, by itself or through a style."""
        styles = (value(run, "rPr/rStyle"), paragraph_style)
        size = value(run, "rPr/sz") or self.value(styles[0], "rPr/sz") or self.value(styles[1], "rPr/sz") or ""
        if size.isdecimal() and 0 < int(size) < _SMALLEST_HALF_POINTS:
            return True
        if (own := value(run, "rPr/vanish")) is not None:
            return is_on(own)
        # In styles this is a toggle: hidden by both is shown.
        return is_on(self.value(styles[0], "rPr/vanish")) != is_on(self.value(styles[1], "rPr/vanish"))

    def _value(self, style: str | None, path: str) -> str | None:
        """From the style, or else from those that it is based on."""
        for _ in range(_DEEPEST):
            if style not in self._styles:
                break
            if (found := value(self._styles[style], path)) is not None:
                return found
            style = value(self._styles[style], "basedOn")
        return None
