"""Draws an answer's Markdown line by line, so that it can appear as it is written.

Only marks of style are taken away. Links, images, HTML, entities, backslashes, line breaks and the numbers of a
list stay as they were written: a full renderer would hide a link's target, drop a tag or count a list anew.
"""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.syntax import Syntax
from rich.table import Column, Table
from rich.text import Text

_INLINE = MarkdownIt("zero").enable(["backticks", "emphasis"])
_STYLES = {"em": "italic", "strong": "bold"}
_FENCE = re.compile(r" *(`{3,}(?=[^`]*$)|~{3,}) *([\w+#-]*)")
_HEADING = re.compile(r"#{1,6} +(?=\S)")
_LINE_PREFIX = re.compile(r" *(?:> ?)*(?:[-*] +|\d{1,9}[.)] +)?")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r":?-+:?")
_BEFORE_LITERAL_MARK = re.compile(r"""[^\s(\["'\x80-\U0010ffff]""")
_MAX_STYLED_LENGTH = 20_000
_MAX_TABLE_ROWS = 1_000


class Markdown:
    """Prints each line as soon as later ones cannot change it. Control characters must be escaped already."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._fence = ""
        self._syntax: Syntax | None = None
        self.table_rows: list[str] = []
        """Held back until the table ends, since later rows change the widths of its columns."""

    def add(self, line: str) -> None:
        if not self._fence and line.lstrip().startswith("|") and len(self.table_rows) < _MAX_TABLE_ROWS:
            self.table_rows.append(line)
            return
        self._flush_table()
        fence = _FENCE.match(line)
        if fence and not self._fence:
            self._fence = fence[1]
            self._syntax = Syntax("", fence[2], theme="ansi_dark") if fence[2] else None
        elif fence and fence[1].startswith(self._fence) and line.strip() == fence[1]:
            self._fence = ""
        elif self._fence:
            # The terminal wraps it, so that a copied command is still one line.
            self._console.print(self._code(line), soft_wrap=True)
            return
        else:
            self._print_prose(line)
            return
        self._console.print(Text(line, "dim"), soft_wrap=True)

    def end(self) -> None:
        self._flush_table()
        self._fence = ""

    def render_unfinished(self, unfinished: str) -> Iterator[Text]:
        """Render the lines that are not printed yet."""
        for line in [*self.table_rows[-self._console.height :], *filter(None, [unfinished])]:
            yield from [Text(line)] if self._fence else self._prose(line)

    def _code(self, line: str) -> Text:
        text = self._syntax.highlight(line) if self._syntax and len(line) < _MAX_STYLED_LENGTH else Text(line)
        return Text(line, spans=text.spans if text.plain.startswith(line) else [])

    def _print_prose(self, line: str) -> None:
        self._console.print(Text("\n").join(self._prose(line)), soft_wrap=True)

    def _prose(self, line: str) -> Iterator[Text]:
        line, width = line.expandtabs(4), self._console.width
        if len(line) > _MAX_STYLED_LENGTH:
            yield Text(line)
            return
        heading, found = _HEADING.match(line), _LINE_PREFIX.match(line)
        prefix = found[0] if found and len(found[0]) < width // 2 else ""
        text = _styled(line[heading.end() if heading else len(prefix) :])
        if heading:
            text.stylize("bold underline")
        hanging = re.sub("[^>]", " ", prefix)
        for number, part in enumerate(text.wrap(self._console, width - len(prefix), overflow="fold")):
            part.rstrip()
            yield Text.assemble((hanging if number else prefix, "dim"), part)

    def _flush_table(self) -> None:
        lines, self.table_rows = self.table_rows, []
        if table := _table(lines, self._console.width):
            self._console.print(table)
            return
        for line in lines:
            self._print_prose(line)


def _styled(line: str) -> Text:
    text = Text()
    opened: list[str | None] = []
    for token in _INLINE.parseInline(line)[0].children or ():
        if token.nesting == 1:
            # In 2*3*4, src/*/* and __init__ the marks are part of the text.
            literal = token.markup[0] == "_" or _BEFORE_LITERAL_MARK.match(text.plain[-1:])
            opened.append(None if literal else _STYLES[token.tag])
        if token.nesting:
            style = opened[-1] if token.nesting == 1 else opened.pop()
            text.append("" if style else token.markup)
        else:
            code = "cyan" if token.type == "code_inline" else None
            text.append(token.content, " ".join(filter(None, [*opened, code])))
    return text


def _table(lines: list[str], width: int) -> RenderableType | None:
    """Return the lines as a table, or None if they are not one or it does not fit the window."""
    rows = [
        [cell.strip().replace("\\|", "|") for cell in _CELL_BORDER.split(re.sub(r"^\||(?<!\\)\|$", "", line.strip()))]
        for line in lines
    ]
    if len(rows) < 2 or not all(map(_RULE.fullmatch, rows[1])) or any(len(row) != len(rows[0]) for row in rows):
        return None
    head, *body = ([_styled(cell) for cell in row] for row in [rows[0], *rows[2:]])
    words = [" ".join(cell.plain for cell in column).split() for column in zip(head, *body, strict=True)]
    if sum(max(map(cell_len, column), default=1) + 3 for column in words) > width:
        return None
    columns = [
        Column(title, justify="right" if rule.endswith("-:") and rule[0] == "-" else "left", overflow="fold")
        for title, rule in zip(head, rows[1], strict=True)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in body:
        table.add_row(*row)
    return table
