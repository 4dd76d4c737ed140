import hashlib
from contextlib import suppress
from itertools import takewhile, zip_longest

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.tools.builtin.sql.cascades import reached
from handrail.tools.builtin.sql.connect import needs_database, open_database
from handrail.tools.builtin.sql.database import CHANGE_SECONDS, Database
from handrail.tools.builtin.sql.schema import tables_in
from handrail.tools.builtin.sql.statements import Statement, parse_query, parse_transaction
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

_DML_VERBS = ("insert", "update", "delete")
_MAX_CHECKED = 50
_MAX_COUNTED = 5


def _effect(sql: str, settings: Settings) -> Effect:
    with open_database(settings, sql) as database:
        statements = parse_transaction(sql, database.dialect)
        # Check only the leading INSERT, UPDATE and DELETE statements: others may create names that later ones use.
        schema = database.inspect(list(takewhile(lambda each: each.verb in _DML_VERBS, statements[:_MAX_CHECKED])))
        counts = [_count(database, statement) for statement in statements[:_MAX_COUNTED]]
    lines = [f"Change the {database.title} database {database.name}, in one transaction", schema.warning]
    for number, (statement, count) in enumerate(zip_longest(statements, counts)):
        lines.append(f"{statement.text};")
        if statement.lacks_where:
            lines.append("-- No WHERE: this reaches every row.")
        if count is not None:
            lines.append(f"-- Matches {_rows(count)} now{', before the statements above' * bool(number)}.")
    if others := reached(statements, schema.tables, schema.cascades):
        lines.append(f"-- It can also reach these, whose rows are not counted: {clip(', '.join(others), 2000)}.")
    # Hash only the counts' magnitudes, or every change to a busy table would void the approval.
    sizes = [count and count.bit_length() for count in counts]
    state = f"{database.name} {schema.identity} {tables_in(schema.tables, sql)} {sizes} {others}"
    return Effect("\n".join(filter(None, lines)), basis=hashlib.sha256(state.encode()).hexdigest())


def _count(database: Database, statement: Statement) -> int | None:
    """Count the affected rows with a SELECT. A trial run would take locks and fire triggers before approval."""
    with suppress(ToolError):  # as for a table that an earlier statement makes
        if sql := statement.count_query():
            return int(database.query(parse_query(sql, database.dialect)).rows[0][0] or 0)
    return None


def _rows(count: int) -> str:
    return f"{count} row{'s' * (count != 1)}"


# Longer than the database's timeout, whose error can still say that nothing was changed.
@tool(risk="destructive", needs=needs_database, effect=_effect, timeout=CHANGE_SECONDS + 60)
def change_database(sql: str, *, settings: Settings) -> str:
    """Add, set or delete records or tables in the database.

    Args:
        sql: UPDATE, INSERT or other SQL, with the tables and columns from describe_database.
    """
    try:
        with open_database(settings, sql) as database:
            changed = database.change(parse_transaction(sql, database.dialect))
    except ToolError as error:
        raise ToolError(f"Nothing was changed. {error}") from error
    counts = [count for count in changed.counts if count is not None]
    each = f" ({' + '.join(map(str, counts))})" if 1 < len(counts) <= 10 else ""
    rows = f" {_rows(sum(counts))} changed{each}." if counts else ""
    return f"Done.{rows}" + (f"\n{changed.returned}" if changed.returned.rows else "")
