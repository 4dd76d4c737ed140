"""Shows a database's tables to a model."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import groupby

from handrail.base.errors import choices
from handrail.base.text import clip

_DESCRIPTION = 8_000
_HINT = 1_500


@dataclass(frozen=True)
class Table:
    name: str
    """As it has to be written in SQL, like the names of the columns."""
    view: bool
    columns: list[tuple[str, str]]
    """Each with its type and keys."""

    def __str__(self) -> str:
        columns = ", ".join(f"{name} {details}".strip() for name, details in self.columns)
        return f"{'view ' if self.view else ''}{self.name}({columns})"

    @property
    def bare(self) -> str:
        return _bare(self.name)


def tables_of(columns: Iterable[Sequence[str]]) -> list[Table]:
    """From rows of table, kind, column and details, in order of table."""
    grouped = groupby(columns, lambda row: (row[0], row[1]))
    return [Table(name, kind == "view", [(row[2], row[3]) for row in rows]) for (name, kind), rows in grouped]


def mentioned(tables: list[Table], sql: str) -> list[Table]:
    text = sql.lower()
    return [t for t in tables if t.bare in text and re.search(rf"(?<!\w){re.escape(t.bare)}(?!\w)", text)]


def description(tables: list[Table], wanted: str) -> str:
    """A name that fits no table shows them all: a small model fills in the argument with anything."""
    wanted = _bare(wanted.strip())
    chosen = [t for t in tables if t.bare == wanted] or [t for t in tables if wanted in t.bare] or tables
    whole = "\n".join(map(str, chosen))
    if len(whole) <= _DESCRIPTION or len(chosen) == 1:
        return whole or "It has no tables."
    names = clip(", ".join(table.name for table in chosen), _DESCRIPTION)
    return f"{names}\n[{len(chosen)} tables. For columns, call again with table set to a name or a part of one.]"


def hint(tables: list[Table], sql: str) -> str:
    """The real names, first those of the tables that the SQL seems to mean."""
    by_name = {table.bare: table for table in tables}
    guesses = re.findall(r'\b(?:from|join|into|update|table)\s+([\w."`]{1,100})', sql, re.IGNORECASE)[:5]
    close = [by_name[name] for guess in guesses for name in get_close_matches(_bare(guess), by_name, 2)]
    ordered = list({table.name: table for table in [*mentioned(tables, sql), *close, *tables]}.values())
    lines: list[str] = []
    for table in ordered:
        line = f"{table.name}({', '.join(name for name, _ in table.columns)})"
        if lines and sum(map(len, lines)) + len(line) > _HINT:
            lines.append(f"Also: {choices('', [other.name for other in ordered[len(lines) :]])}.")
            break
        lines.append(line)
    return "\n".join(["Use these tables and columns:", *lines]) if lines else "The database has no tables."


def _bare(name: str) -> str:
    return name.rpartition(".")[2].strip('"`').lower()
