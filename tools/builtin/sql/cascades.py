"""Finds what a change can reach beyond the tables that it names, through foreign keys and triggers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from handrail.tools.builtin.sql.schema import Table, tables_in, unqualified
from handrail.tools.builtin.sql.statements import Statement

_WRITING = ("insert", "replace", "update", "delete", "merge", "with", "truncate", "drop")


class Cascade(NamedTuple):
    """Where a statement with the keyword `event` changes `table`, `action` follows on `target`."""

    table: str
    event: str
    """`delete`, `update` or `cascade`; or empty for any change."""
    action: str
    """One of those events, or `trigger`."""
    target: str
    """A table, or the trigger's name."""


def reached(statements: Sequence[Statement], tables: list[Table], cascades: Sequence[Cascade]) -> list[str]:
    """Name those tables and triggers. The SQL is not parsed, so a table that a change only reads counts too."""
    by_event: dict[tuple[str, str], list[Cascade]] = defaultdict(list)
    for cascade in cascades:
        by_event[unqualified(cascade.table), cascade.event].append(cascade)
    writes = [statement for statement in statements if statement.verb in _WRITING]
    changes = [
        (table.unqualified, event)
        for event in ("", "delete", "update", "cascade")
        for table in tables_in(tables, "\n".join(write.text for write in writes if _causes(write, event)))
    ]
    found = set()
    while changes:
        for _, _, action, target in by_event.pop(changes.pop(), ()):
            found.add((action == "trigger", target))
            changes += [] if action == "trigger" else [(unqualified(target), action), (unqualified(target), "")]
    return ["the trigger " * is_trigger + name for is_trigger, name in sorted(found, key=_order)]


def _causes(write: Statement, event: str) -> bool:
    replaces = write.first_words.startswith(("replace", "insert or replace", "update or replace"))
    return not event or write.has(event) or (event == "delete" and replaces)


def _order(found: tuple[bool, str]) -> tuple[bool, str, str]:
    return found[0], unqualified(found[1]), found[1]
