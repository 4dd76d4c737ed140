"""Removes from a page the text that a person who looked at it would not see."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any
from xml.etree.ElementTree import Element

import cssselect2
import tinycss2.color4

from handrail.tools.builtin.web.html_tree import check_deadline, clear_element
from handrail.tools.builtin.web.styles import Style, Styles

Colour = tuple[float, float, float, float]
"""Red, green, blue and opacity, each from 0 to 1."""

_NEVER_SHOWN = frozenset(
    {"head", "title", "script", "style", "template", "noscript", "noembed", "noframes", "iframe", "object", "canvas"}
    | {"svg", "audio", "video", "datalist", "select", "textarea", "rp", "annotation", "annotation-xml"}
)
_BLOCK_DISPLAYS = ("block", "flex", "grid", "table-cell", "table-row", "list-item")
_INLINE = frozenset({"span", "a", "b", "i", "em", "strong", "small", "label", "time", "button"})
_LENGTH = re.compile(r"(?<![\w.#-])([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)([a-z]*|%)(?![\w.%])")
_PIXELS = {"pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8, "rem": 16, "vw": 12.8, "vh": 8}
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*))?\)")
_FUNCTION = re.compile(r"([a-z0-9]+)\(([^()]*)\)")
_WHITE: Colour = (1, 1, 1, 1)
_MIN_FONT_PIXELS = 4
_MIN_CONTRAST = 0.06
"""Text is invisible at or below this opacity, or this difference from the background in every RGB channel."""
_OFF_SCREEN = 900


@dataclass(frozen=True, eq=False)
class _ComputedStyle:
    """The computed style that an element's children inherit, and may override."""

    visible: bool = True
    size: float = 16
    opacity: float = 1
    colour: Colour | None = (0, 0, 0, 1)
    background: Colour | None = _WHITE
    """None if the background is an image or unknown."""
    variables: Style = field(default_factory=dict)

    @cached_property
    def is_legible(self) -> bool:
        if not self.visible or self.size < _MIN_FONT_PIXELS:
            return False
        if not self.colour:
            return True
        foreground, background = self.colour[:3], self.background and self.background[:3]
        contrast = max(abs(a - b) for a, b in zip(foreground, background, strict=True)) if background else 1
        return contrast * self.colour[3] * self.opacity > _MIN_CONTRAST


def remove_hidden(root: Element, styles: Styles, deadline: float) -> None:
    hidden: list[Element] = []
    struck: list[Element] = []
    cache: dict[object, tuple[_ComputedStyle, bool]] = {}  # many elements share a style
    stack = [(cssselect2.ElementWrapper.from_html_root(root), _ComputedStyle())]
    while stack:
        check_deadline(deadline)
        wrapper, computed = stack.pop()
        element = wrapper.etree_element
        # Many pages hide the root element until their scripts have run, so it never counts as hidden.
        is_root = element.tag in ("html", "body")
        if element.tag in _NEVER_SHOWN or (not is_root and element.get("aria-hidden", "").lower() == "true"):
            hidden.append(element)
            continue
        if style := styles.of(wrapper):
            if (key := (computed, is_root, *style.items())) not in cache:
                cache[key] = _compute_style(computed, style, is_root)
            computed, gone = cache[key]
            if gone:
                hidden.append(element)
                continue
            # If all text seems invisible, a style sheet that was not loaded probably sets the background.
            if is_root and not styles.complete and not computed.is_legible:
                computed = replace(computed, background=None)
            _space_boxes(element, style.get("display", ""))
            if "line-through" in style.get("text-decoration-line", "") and element.tag not in ("s", "del", "strike"):
                struck.append(element)
        if not computed.is_legible:
            element.text = " " * bool(element.text)
            for child in element:
                child.tail = " " * bool(child.tail)
        stack += [(child, computed) for child in wrapper.iter_children()]
    for element in hidden:
        clear_element(element)
    _mark_struck(struck)


def _mark_struck(elements: list[Element]) -> None:
    """Put each piece of text that CSS crosses out into a `del`, or an old price would read as valid."""

    def deleted(text: str | None) -> list[Element]:
        (element := Element("del")).text = text
        return [element] if text else []

    inside: dict[Element, None] = {}
    for outer in elements:  # each comes before those within it
        if outer not in inside:
            inside |= dict.fromkeys(outer.iter())
    for element in (each for each in inside if each.tag not in ("s", "del", "strike")):
        children = []
        if (element.text or "").strip():
            children, element.text = deleted(element.text), None
        for child in element:
            children.append(child)
            if (child.tail or "").strip():
                children += deleted(child.tail)
                child.tail = None
        element[:] = children


def _space_boxes(element: Element, display: str) -> None:
    """Add spaces around inline tags that CSS displays as blocks, or 12 beside 34 would read as 1234."""
    boxes = [*element] if display.endswith(("flex", "grid")) else []
    for box in [*boxes, element] if display in _BLOCK_DISPLAYS else boxes:
        if box.tag in _INLINE and (box.text or len(box)):
            box.text, box.tail = f" {box.text or ''}", f" {box.tail or ''}"


def _compute_style(parent: _ComputedStyle, style: Style, is_root: bool) -> tuple[_ComputedStyle, bool]:
    """Return the element's computed style, and whether it is hidden together with its descendants."""
    style, computed = _resolve_variables(style, parent)
    if is_root and style.get("color-scheme") in ("dark", "dark only", "only dark") and computed.background == _WHITE:
        computed = replace(computed, colour=_WHITE, background=(0.07, 0.07, 0.07, 1))
    computed = _inherit(computed, {n: v for n, v in style.items() if not is_root or n not in ("opacity", "visibility")})
    return computed, not is_root and (computed.opacity <= _MIN_CONTRAST or _hides_subtree(style))


def _resolve_variables(style: Style, computed: _ComputedStyle) -> tuple[Style, _ComputedStyle]:
    """Substitute CSS variables in `style`, and add those that it defines to the computed style."""
    if own := {name: value for name, value in style.items() if name.startswith("--")}:
        computed = replace(computed, variables=computed.variables | own)
    plain = {name: value for name, value in style.items() if name not in own}
    for name, value in plain.items():
        for _ in range(4 if "var(" in value else 0):
            value = _VARIABLE.sub(lambda used: computed.variables.get(used[1], used[2] or "unknown"), value)[:500]
        plain[name] = value.strip()
    return plain, computed


def _inherit(parent: _ComputedStyle, style: Style) -> _ComputedStyle:
    changes: dict[str, Any] = {}
    if style.get("visibility") in ("visible", "hidden", "collapse"):
        changes["visible"] = style["visibility"] == "visible"
    if (font := style.get("font-size", "inherit")) not in ("inherit", "unset"):
        # In the `font` shorthand a weight may stand before the size, and has no unit.
        sizes = [_pixels(n, unit, parent.size) for n, unit in _LENGTH.findall(font) if unit or not float(n)]
        changes["size"] = sizes[0] if sizes and not font.startswith(("calc", "clamp", "max")) else 16
    faded = [
        style.get("opacity", ""),
        *(v for name, v in _FUNCTION.findall(style.get("filter", "")) if name == "opacity"),
    ]
    if not style.keys() & {"animation", "animation-name"}:  # an animation may fade it in
        for share in _lengths(" ".join(faded), 1):
            changes["opacity"] = parent.opacity * min(share, 1)
    foreground = style.get("-webkit-text-fill-color") or style.get("color", "inherit")
    if "text" in (style.get("background-clip"), style.get("-webkit-background-clip")):
        changes["colour"] = None  # the text is filled with the background
    elif foreground not in ("inherit", "unset", "currentcolor"):
        changes["colour"] = _colour(foreground)
    background = style.get("background-color", "none")
    if re.search(r"url\(|gradient\(", background + style.get("background-image", "")):
        changes["background"] = None
    elif background == "currentcolor":
        changes["background"] = changes.get("colour", parent.colour)
    elif background not in ("none", "0 0", "inherit", "initial", "unset"):
        changes["background"] = _blend(_colour(background), parent.background)
    elif style.get("position") in ("absolute", "fixed") and "colour" not in changes:
        changes["background"] = None  # it may lie over a picture
    return replace(parent, **changes) if changes else parent


def _hides_subtree(style: Style) -> bool:
    if style.get("display") == "none" or style.get("content-visibility") == "hidden":
        return True
    placed = style.get("position", "static") != "static"
    moved = ["text-indent", "margin", "margin-left", "margin-top", "translate"]
    moved += ["left", "right", "top", "bottom", "inset"] * placed
    effects = _FUNCTION.findall(style.get("transform", ""))
    shifts = [style.get(name, "") for name in moved] + [by for name, by in effects if name.startswith("translate")]
    scales = [style.get("scale", "")] + [by for name, by in effects if name.startswith("scale")]
    sizes = _lengths(" ".join(style.get(name, "") for name in ("width", "height", "max-width", "max-height")), 1000)
    cuts = any(style.get(name, "visible") != "visible" for name in ("overflow", "overflow-x", "overflow-y"))
    return (
        any(not -_OFF_SCREEN < shift < 10 * _OFF_SCREEN for shift in _lengths(" ".join(shifts), 16))
        or (placed and any(shift <= -100 for shift in _lengths(style.get("left", ""), 100) if "%" in style["left"]))
        or any(abs(scale) < 0.1 for scale in _lengths(" ".join(scales), 1))
        or (cuts and any(0 <= size <= 2 for size in sizes))
        or _is_clipped_away(style.get("clip", "") if placed else "")
        or _is_clipped_away(style.get("clip-path", ""))
    )


def _is_clipped_away(clip: str) -> bool:
    shape, lengths = clip.partition("(")[0], _lengths(clip, 100)
    if not lengths:
        return False
    if shape == "inset":
        return "%" in clip and max(lengths) >= (50 if len(set(lengths)) == 1 else 100)
    if shape == "rect":
        return len(lengths) == 4 and (lengths[1] - lengths[3] <= 1 or lengths[2] - lengths[0] <= 1)
    return lengths[0] == 0 if shape in ("circle", "ellipse") else shape == "polygon" and len(set(lengths)) == 1


def _lengths(value: str, full_size: float) -> list[float]:
    """Return the lengths in a CSS value, in pixels. `full_size` is what 100% stands for."""
    if "calc(" in value:
        return []
    return [_pixels(number, unit, full_size if unit == "%" else 16) for number, unit in _LENGTH.findall(value)]


def _pixels(number: str, unit: str, relative_to: float) -> float:
    return float(number) * {"%": relative_to / 100, "em": relative_to}.get(unit, _PIXELS.get(unit, 1))


@lru_cache(maxsize=1024)
def _colour(value: str) -> Colour | None:
    for token in tinycss2.parse_component_value_list(value):
        colour = tinycss2.color4.parse_color(token)
        if isinstance(colour, tinycss2.color4.Color) and colour.space in ("srgb", "hsl", "hwb"):
            red, green, blue = (part or 0 for part in colour.to("srgb").coordinates)
            return red, green, blue, colour.alpha
    return None


def _blend(top: Colour | None, below: Colour | None) -> Colour | None:
    if not top or top[3] == 1:
        return top
    if not below:
        return None
    red, green, blue = (a * top[3] + b * (1 - top[3]) for a, b in zip(top[:3], below[:3], strict=True))
    return red, green, blue, 1
