"""Converts a web page's visible text to Markdown, with absolute links."""

import re
from collections.abc import Callable
from urllib.parse import unquote, urljoin
from xml.etree.ElementTree import Element, SubElement, tostring

import html_to_markdown

from handrail.base.text import clip
from handrail.base.urls import Url, parsed
from handrail.tools.builtin.documents.notation import scripted
from handrail.tools.builtin.web.hidden_text import remove_hidden
from handrail.tools.builtin.web.html_tree import MAX_DEPTH, clear_element, parse_html, too_complex
from handrail.tools.builtin.web.styles import Styles, is_for_screen

_KEPT_ATTRIBUTES = {"colspan": 2, "rowspan": 2, "start": 6}
"""With the most digits that each may have."""
_CONTACT = re.compile(r"mailto:[\w.+-]+@[\w.-]+|(?:tel|sms):\+?\d[\d.-]*", re.IGNORECASE)
_BOILERPLATE = {"nav", "footer", "aside", "navigation", "contentinfo"}
"""Tags and ARIA roles of menus, footers and sidebars."""
_MAX_LINK_CHARS = 10_000_000
"""The limit on all links together, since making a short link absolute adds the page's whole URL."""
_MAX_INDENTS = _MAX_REDIRECT_LINKS = 8
_REFRESH = re.compile(r"""[\s\d.]*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]+)""", re.IGNORECASE)
_EXPONENT = re.compile(r"[-+\u2212]?(?:\d|[a-z]$)")
_TABLE_PARTS = ("table", "thead", "tbody", "tfoot", "tr", "td", "th", "caption")
_OPTIONS = html_to_markdown.ConversionOptions(
    extract_metadata=False,
    skip_images=True,
    autolinks=False,
    compact_tables=True,
    bullets="-",
    max_depth=MAX_DEPTH + 8,
    preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
)


def to_markdown(html: str, url: Url | None, load_sheet: Callable[[Url], str], deadline: float) -> str:
    """Convert HTML to Markdown. `url` is None for a mail. `load_sheet` returns the text of a linked style sheet."""
    root = parse_html(html, deadline)
    own = str(url or "")
    base = str(next((_absolute(own, element.get("href")) for element in root.iter("base")), None) or own)
    title = clip(" ".join((root.findtext("head/title") or "").split()), 200)
    redirects = [
        f"[Go on to the page]({found})" for href in _redirect_targets(root) if (found := _absolute(base, href))
    ]
    for template in list(root.iter("template")):  # its styles do not apply
        clear_element(template)
    remove_hidden(root, _styles(root, base, load_sheet, deadline), deadline)
    _move_boilerplate_last(root)
    _simplify(root, base, url)
    _flatten(root)
    text = html_to_markdown.convert(tostring(root, encoding="unicode", method="html"), _OPTIONS).content or ""
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    if not text:
        return "\n".join(redirects)
    return f"# {title}\n\n{text}" if title and not text.startswith(f"# {title}\n") else text


def _redirect_targets(root: Element) -> list[str]:
    """Return the URLs that a browser would load by itself: meta refreshes and frames."""
    refreshes = (
        meta.get("content", "") for meta in root.iter("meta") if meta.get("http-equiv", "").lower() == "refresh"
    )
    found = [to[1] for content in refreshes if (to := _REFRESH.match(content))]
    return [*found, *(frame.get("src", "") for frame in root.iter("frame"))][:_MAX_REDIRECT_LINKS]


def _styles(root: Element, base: str, load_sheet: Callable[[Url], str], deadline: float) -> Styles:
    styles = Styles(deadline)
    for element in root.iter():
        if element.tag in ("style", "link") and is_for_screen(element.get("media", "")):
            if element.tag == "style":
                styles.add(element.text or "")
            elif element.get("rel", "").lower() == "stylesheet" and (linked := _absolute(base, element.get("href"))):
                styles.add(text := load_sheet(linked))
                styles.complete &= bool(text)
    return styles


def _move_boilerplate_last(root: Element) -> None:
    """Move menus, footers and sidebars to the end, so that a model reads the content first."""
    last, stack = Element("div"), [root]
    while stack:
        element = stack.pop()
        if not _BOILERPLATE.isdisjoint((element.tag, element.get("role"))) and element is not root:
            moved = SubElement(last, "div")
            moved.text, moved[:] = element.text, list(element)
            clear_element(element)
        elif element.tag != "article":
            stack += reversed(element)
    next(root.iter("body"), root).append(last)


def _simplify(root: Element, base: str, url: Url | None) -> None:
    """Make links absolute, mark exponents, and drop attributes: `title` and `alt` hold text that is not shown."""
    linked = 0
    for element in root.iter():
        href = element.get("href", "")
        element.attrib = {
            name: value
            for name, value in element.items()
            if len(value) <= _KEPT_ATTRIBUTES.get(name, 0) and value.isascii() and value.isdigit()
        }
        if element.tag == "sup" and _EXPONENT.match(next(element.itertext(), "")):  # or a million would read as 106
            element.text = f"^{element.text or ''}"
        if element.tag == "sub" and (element.text or "").isdigit():  # or 101 to base 2 would read as 1012
            element.text = scripted(element.text or "", "subscript")
        if element.tag != "a":
            continue
        link, contact = _absolute(base, href), re.sub(r"[\s()]", "", unquote(href.partition("?")[0]))
        if not any(text.strip() for text in element.itertext()):
            clear_element(element)
        elif link and link._replace(fragment="") != url:
            element.set("href", str(link))
            if (linked := linked + len(str(link))) > _MAX_LINK_CHARS:
                raise too_complex()
        elif _CONTACT.fullmatch(contact):
            element.set("href", contact)
        else:
            element.tag = "span"


def _flatten(root: Element) -> None:
    """Turn layout tables and deeply nested lists into `div`s, since padding and indents can make Markdown huge."""
    stack = [(root, 0, False)]
    while stack:
        element, indents, layout = stack.pop()
        if element.tag == "table":
            layout = _is_layout(element)
        indents += element.tag in ("blockquote", "li", "dd")
        if (layout and element.tag in _TABLE_PARTS) or (
            indents > _MAX_INDENTS and element.tag in ("blockquote", "ul", "ol", "li", "dl", "dd")
        ):
            element.tag = "div"
        stack += [(child, indents, layout) for child in element]


def _is_layout(table: Element) -> bool:
    """Return whether the table is used for layout or is mostly empty, and so would read badly as a grid."""
    if any(element.tag in ("table", "h1", "h2") for part in table for element in part.iter()):
        return True
    rows = list(table.iter("tr"))
    spans = [[(int(cell.get("colspan", 1)) or 1, int(cell.get("rowspan", 1)) or 1) for cell in row] for row in rows]
    widest = max((sum(width for width, _ in row) for row in spans), default=0)
    covered = sum(width * height for row in spans for width, height in row)
    return max(widest * len(rows), covered) > 500 + 10 * sum(map(len, rows))


def _absolute(base: str, href: str | None) -> Url | None:
    """Return the web address that a link leads to. `parsed` alone would take `tel:110` for a host and port."""
    try:
        address = urljoin(base, href.strip()) if href else ""
    except ValueError:
        return None
    return parsed(address) if address.lower().startswith(("http:", "https:")) else None
