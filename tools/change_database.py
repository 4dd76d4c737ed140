import hashlib
from itertools import takewhile

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.core import Effect
from handrail.tools.declare import tool
from handrail.tools.sql.database import CHANGE_SECONDS, needs_database, opened
from handrail.tools.sql.schema import mentioned
from handrail.tools.sql.statements import one_transaction

_ON_ROWS = ("insert", "update", "delete")
_MOST_CHECKED = 50


def _effect(sql: str, settings: Settings) -> Effect:
    with opened(settings, sql) as database:
        statements = one_transaction(sql, database.dialect)
        # Any other statement may make the names that later ones use.
        survey = database.survey(list(takewhile(lambda each: each.verb in _ON_ROWS, statements[:_MOST_CHECKED])))
    lines = [f"Change the {database.title} database {database.name}, in one transaction", survey.warning]
    for statement in statements:
        lines.append(f"{statement.text};")
        if statement.verb in ("update", "delete") and not statement.has("where"):
            lines.append("-- No WHERE: this reaches every row.")
    state = f"{database.name} {survey.identity} {mentioned(survey.tables, sql)}"
    return Effect("\n".join(filter(None, lines)), basis=hashlib.sha256(state.encode()).hexdigest())


# The timeout outlasts the database's own, which can still tell that nothing was changed.
@tool(risk="destructive", needs=needs_database, effect=_effect, timeout=CHANGE_SECONDS + 60)
def change_database(sql: str, *, settings: Settings) -> str:
    """Add, update or delete records or tables in the database with SQL."""
    try:
        with opened(settings, sql) as database:
            changed = database.change(one_transaction(sql, database.dialect))
    except ToolError as error:
        raise ToolError(f"Nothing was changed. {error}") from None
    counts = [count for count in changed.counts if count is not None]
    each = f" ({' + '.join(map(str, counts))})" if 1 < len(counts) <= 10 else ""
    rows = f" {sum(counts)} row{'s' * (sum(counts) != 1)} changed{each}." if counts else ""
    return f"Done.{rows}" + (f"\n{changed.returned}" if changed.returned.rows else "")
