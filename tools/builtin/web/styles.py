"""The CSS declarations that apply to each element of a page, on a desktop screen."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import groupby
from typing import Any

import cssselect2
import tinycss2

from handrail.tools.builtin.web.html_tree import check_deadline, too_complex

Style = dict[str, str]
_Declaration = tuple[bool, str, str]
"""Whether it is `!important`, the property, and the value."""

SCREEN_WIDTH = 1280
_RELEVANT = re.compile(
    r"--|(display|visibility|content-visibility|opacity|filter|font|font-size|color(-scheme)?|-webkit-text-fill-color"
    r"|background(-color|-image)?|(-webkit-)?background-clip|position|left|right|top|bottom|inset|margin(-left|-top)?"
    r"|text-indent|(max-)?(width|height)|overflow(-[xy])?|clip|clip-path|transform|scale|translate|animation(-name)?"
    r"|text-decoration(-line)?)$"
)
_LONGHANDS = {"background": "background-color", "font": "font-size", "text-decoration": "text-decoration-line"}
_WIDTH = re.compile(r"(?:(min|max)-width\s*:|width\s*([<>])=?)\s*([0-9]+)[0-9.]*(px|r?em)")
_OTHER_MEDIUM = re.compile(r"print|speech|scheme\s*:\s*dark|portrait|forced-colors\s*:\s*active")
_MAX_NESTING, _MAX_OUTER_SELECTOR = 8, 500
_MAX_CSS_CHARS = 4_000_000
# What browsers hide by themselves, and what the common frameworks do, whose style sheets are often on another host.
_BUILT_IN = """
[hidden], dialog:not([open]), .sr-only, .visually-hidden, .visuallyhidden, .screen-reader-text, .is-hidden,
.hidden:not([class*=":block"], [class*=":flex"], [class*=":inline"], [class*=":grid"], [class*=":table"]),
.d-none:not([class*="d-sm-"], [class*="d-md-"], [class*="d-lg-"], [class*="d-xl-"]) { display: none }
.invisible { visibility: hidden }
"""


class Styles:
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._built_in, self._own = cssselect2.Matcher(), cssselect2.Matcher()
        _add_rules(self._built_in, tinycss2.parse_stylesheet(_BUILT_IN), 0, deadline)
        self._size = 0
        self.complete = True
        """False if a linked sheet was not read."""
        self._inline = cache(lambda text: _declarations(_contents(text)))

    def add(self, sheet: str) -> None:
        self._size += len(sheet)
        if self._size > _MAX_CSS_CHARS:
            raise too_complex()
        with suppress(RecursionError):
            _add_rules(
                self._own, tinycss2.parse_stylesheet(sheet, skip_comments=True, skip_whitespace=True), 0, self._deadline
            )

    def of(self, element: Any) -> Style:
        """Return the declarations that win the cascade for a `cssselect2.ElementWrapper`."""
        attributes = element.etree_element.attrib
        found: list[_Declaration] = [
            (False, name, attributes[old].lower())
            for old, name in (("color", "color"), ("text", "color"), ("bgcolor", "background-color"))
            if old in attributes
        ]
        for matcher in (self._built_in, self._own):
            found += [one for *_, declarations in matcher.match(element) for one in declarations]
        if "style" in attributes:
            with suppress(RecursionError):
                found += self._inline(attributes["style"])
        return {name: value for _, name, value in sorted(found, key=lambda declaration: declaration[0])}


def is_for_screen(media: str) -> bool:
    return any(_media_matches(query.strip()) for query in media.lower().split(","))


def _media_matches(query: str) -> bool:
    matches = not _OTHER_MEDIUM.search(query)
    for bound, sign, number, unit in _WIDTH.findall(query):
        pixels = float(number) * (1 if unit == "px" else 16)
        matches &= pixels <= SCREEN_WIDTH if bound == "min" or sign == ">" else pixels >= SCREEN_WIDTH
    return matches != (query.startswith("not ") and query != "not all") and query != "not all"


def _add_rules(matcher: Any, rules: Iterable[Any], depth: int, deadline: float, outer: str = "") -> None:
    """Add CSS rules to the matcher. `outer` is the selector of the rule in which they are nested."""
    for rule in rules if depth <= _MAX_NESTING else ():
        check_deadline(deadline)
        if rule.type == "qualified-rule":
            _add_block(matcher, _expand_nested(outer, rule.prelude), rule.content, depth, deadline)
        elif rule.type == "at-rule" and rule.content:
            kind, condition = rule.lower_at_keyword, tinycss2.serialize(rule.prelude).strip()
            if (kind in ("layer", "supports") and not condition.startswith("not ")) or (
                kind == "media" and is_for_screen(condition)
            ):
                if outer:
                    _add_block(matcher, outer, rule.content, depth, deadline)
                else:
                    _add_rules(matcher, tinycss2.parse_rule_list(rule.content), depth + 1, deadline)


def _add_block(matcher: Any, selectors: str, content: Any, depth: int, deadline: float) -> None:
    items = _contents(content)
    if declarations := _declarations(items):
        with suppress(cssselect2.SelectorError, SyntaxError, ValueError):  # a browser skips such a rule too
            for selector in cssselect2.compile_selector_list(selectors):
                if not selector.pseudo_element:
                    matcher.add_selector(selector, declarations)
    if 0 < len(selectors) <= _MAX_OUTER_SELECTOR:
        _add_rules(matcher, items, depth + 1, deadline, selectors)


def _expand_nested(outer: str, prelude: Iterable[Any]) -> str:
    """Expand a nested rule's selectors into standalone ones."""
    if not outer:
        return str(tinycss2.serialize(prelude))
    each = (tinycss2.serialize(tokens) for is_comma, tokens in groupby(prelude, lambda t: t == ",") if not is_comma)
    return ",".join((one if "&" in one else f"& {one}").replace("&", f":is({outer})", 4) for one in each)


def _contents(source: Any) -> list[Any]:
    return list(tinycss2.parse_blocks_contents(source, skip_comments=True, skip_whitespace=True))


def _declarations(items: Iterable[Any]) -> list[_Declaration]:
    found = []
    for item in items:
        if item.type == "declaration" and _RELEVANT.match(item.lower_name):
            value = tinycss2.serialize(token for token in item.value if token.type != "comment").strip().lower()
            name = _LONGHANDS.get(item.lower_name, item.lower_name)
            found.append((item.important, name, value[:500]))
    return found
