"""Shows a database's tables to a model."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import groupby

from handrail.base.errors import choices
from handrail.base.text import clip

_MAX_DESCRIPTION_CHARS = 8_000
_MAX_HINT_CHARS = 1_500


@dataclass(frozen=True)
class Table:
    name: str
    """Quoted where SQL requires it, as are the column names."""
    view: bool
    columns: list[tuple[str, str]]
    """Pairs of a name and its type and key constraints."""

    def __str__(self) -> str:
        columns = ", ".join(f"{name} {details}".strip() for name, details in self.columns)
        return f"{'view ' if self.view else ''}{self.name}({columns})"

    @property
    def unqualified(self) -> str:
        return unqualified(self.name)


def group_tables(columns: Iterable[Sequence[str]]) -> list[Table]:
    """Build tables from rows of (table, kind, column, details) that are sorted by table."""
    grouped = groupby(columns, lambda row: (row[0], row[1]))
    return [Table(name, kind == "view", [(row[2], row[3]) for row in rows]) for (name, kind), rows in grouped]


def tables_in(tables: list[Table], sql: str) -> list[Table]:
    text = sql.lower()
    return [t for t in tables if t.unqualified in text and re.search(rf"(?<!\w){re.escape(t.unqualified)}(?!\w)", text)]


def description(tables: list[Table], wanted: str) -> str:
    """Describe the tables that match `wanted`, or all if none does: a small model may pass anything."""
    wanted = unqualified(wanted.strip())
    chosen = [t for t in tables if t.unqualified == wanted] or [t for t in tables if wanted in t.unqualified] or tables
    whole = "\n".join(map(str, chosen))
    if len(whole) <= _MAX_DESCRIPTION_CHARS or len(chosen) == 1:
        return whole or "It has no tables."
    names = clip(", ".join(table.name for table in chosen), _MAX_DESCRIPTION_CHARS)
    return f"{names}\n[{len(chosen)} tables. For columns, call again with table set to a name or a part of one.]"


def names_hint(tables: list[Table], sql: str) -> str:
    """List the real tables and columns, starting with those that the SQL seems to mean."""
    by_name = {table.unqualified: table for table in tables}
    guesses = re.findall(r'\b(?:from|join|into|update|table)\s+([\w."`]{1,100})', sql, re.IGNORECASE)[:5]
    close = [by_name[name] for guess in guesses for name in get_close_matches(unqualified(guess), by_name, 2)]
    ordered = list({table.name: table for table in [*tables_in(tables, sql), *close, *tables]}.values())
    lines: list[str] = []
    for table in ordered:
        line = f"{table.name}({', '.join(name for name, _ in table.columns)})"
        if lines and sum(map(len, lines)) + len(line) > _MAX_HINT_CHARS:
            lines.append(f"Also: {choices('', [other.name for other in ordered[len(lines) :]])}.")
            break
        lines.append(line)
    return "\n".join(["Use these tables and columns:", *lines]) if lines else "The database has no tables."


def unqualified(name: str) -> str:
    return name.rpartition(".")[2].strip('"`').lower()
