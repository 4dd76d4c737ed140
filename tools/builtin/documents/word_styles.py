"""Reads the properties of Word's XML elements, including those inherited from styles."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from xml.etree.ElementTree import Element

from handrail.tools.builtin.documents.notation import Script
from handrail.tools.builtin.documents.package import namespace

_MAX_STYLE_DEPTH = 20
"""The longest `basedOn` chain to follow. A damaged file may have a loop."""
_MIN_HALF_POINTS = 4
_MIN_SHIFT = 5
"""Half points by which a run must be moved to count as raised or lowered."""
_WHITE = re.compile("(F[A-F]){3}", re.IGNORECASE)


def attribute(element: Element, name: str) -> str:
    """An attribute in the element's own namespace."""
    return element.get(namespace(element) + name, "")


def value(element: Element, path: str) -> str | None:
    """The `val` of a descendant: empty if it has none, and None if there is no such descendant."""
    prefix = namespace(element)
    for step in path.split("/"):
        if (child := element.find(prefix + step)) is None:
            return None
        element = child
    return attribute(element, "val")


def is_on(setting: str | None) -> bool:
    return setting not in (None, "0", "false", "off")


def index_by(parents: Iterable[Element], kind: str, key: str) -> dict[str, Element]:
    return {attribute(child, key): child for parent in parents for child in parent.iterfind("{*}" + kind)}


def has_fill(properties: Iterable[Element]) -> bool:
    """Whether any of these holds a highlight, or a shading other than white."""
    for each in properties:
        if any(attribute(mark, "val") not in ("none", "white") for mark in each.iterfind(".//{*}highlight")):
            return True
        for shading in each.iterfind(".//{*}shd"):
            pattern, fill = attribute(shading, "val") or "clear", attribute(shading, "fill") or "auto"
            if pattern != "nil" and not (pattern == "clear" and (fill == "auto" or _WHITE.fullmatch(fill))):
                return True
    return False


def has_background(part: Element) -> bool:
    """Whether the page has a colour, or a picture or shape lies behind its text. Only a layout could tell where."""
    page = part.find("{*}background")
    if page is not None and (len(page) or not _WHITE.fullmatch(attribute(page, "color"))):
        return True
    return any(is_on(each.get("behindDoc")) or "z-index:-" in each.get("style", "") for each in part.iter())


def _font(element: Element) -> str:
    properties = element.find(namespace(element) + "rPr")
    fonts = None if properties is None else properties.find(namespace(element) + "rFonts")
    return "" if fonts is None else attribute(fonts, "asciiTheme") or attribute(fonts, "ascii")


class Styles:
    def __init__(self, parts: Iterable[Element]) -> None:
        self._styles = index_by(parts, "style", "styleId")
        self.value, self.has_fill, self._font = cache(self._value), cache(self._has_fill), cache(self._style_font)

    def hides(self, run: Element, paragraph_style: str | None) -> bool:
        """Whether the run is marked as hidden or is too small to see, by itself or through a style."""
        styles = (value(run, "rPr/rStyle"), paragraph_style)
        size = value(run, "rPr/sz") or self.value(styles[0], "rPr/sz") or self.value(styles[1], "rPr/sz") or ""
        if size.isdecimal() and 0 < int(size) < _MIN_HALF_POINTS:
            return True
        if (own := value(run, "rPr/vanish")) is not None:
            return is_on(own)
        # In styles this is a toggle: hidden by both is shown.
        return is_on(self.value(styles[0], "rPr/vanish")) != is_on(self.value(styles[1], "rPr/vanish"))

    def appearance(self, run: Element, paragraph_style: str | None) -> tuple[Script, bool, str]:
        """Return whether the run is raised or lowered, whether it is crossed out, and its font."""
        if namespace(run).endswith("/math}"):  # an equation's run holds its formatting in the namespace of text
            properties = [each for each in run.iterfind("{*}rPr") if namespace(each) != namespace(run)]
            run = Element(namespace(properties[0]) + "r" if properties else "r")
            run.extend(properties)
        own = value(run, "rPr/rStyle")

        def setting(name: str) -> str | None:
            path = f"rPr/{name}"
            found = value(run, path), self.value(own, path), self.value(paragraph_style, path)
            return next((each for each in found if each is not None), None)

        script: Script = "baseline"
        moved = value(run, "rPr/position") or ""  # some programs move a run instead of marking it
        shift = int(moved) if moved.removeprefix("-").isdecimal() else 0
        if shift and " " in "".join(run.itertext()).strip():  # whole phrases are moved to line up with a picture
            shift = 0
        alignment = setting("vertAlign")
        if alignment == "superscript" or shift >= _MIN_SHIFT:
            script = "superscript"
        elif alignment == "subscript" or shift <= -_MIN_SHIFT:
            script = "subscript"
        font = _font(run) or self._font(own) or self._font(paragraph_style)
        return script, is_on(setting("strike")) or is_on(setting("dstrike")), font

    def is_white(self, run: Element, paragraph_style: str | None) -> bool:
        """Whether the run's letters are white, and it has no shading or highlight of its own."""
        own = value(run, "rPr/rStyle")
        colour = value(run, "rPr/color") or self.value(own, "rPr/color") or self.value(paragraph_style, "rPr/color")
        if not _WHITE.fullmatch(colour or ""):
            return False
        return not (has_fill(run.iterfind("{*}rPr")) or self.has_fill(own) or self.has_fill(paragraph_style))

    def _style_font(self, style: str | None) -> str:
        return next(filter(None, map(_font, self._lineage(style))), "")

    def _has_fill(self, style: str | None) -> bool:
        """Whether the style puts colour behind any text, be it only a table's first row."""
        return has_fill(self._lineage(style))

    def _value(self, style: str | None, path: str) -> str | None:
        """Return a property of the style, or else of the styles that it is based on."""
        return next((found for each in self._lineage(style) if (found := value(each, path)) is not None), None)

    def _lineage(self, style: str | None) -> Iterator[Element]:
        for _ in range(_MAX_STYLE_DEPTH):
            if style not in self._styles:
                break
            yield self._styles[style]
            style = value(self._styles[style], "basedOn")
