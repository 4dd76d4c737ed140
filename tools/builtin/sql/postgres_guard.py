"""Blocks the side effects that a read-only transaction of PostgreSQL still permits.

Such a transaction stops changes to tables. It does not stop functions that read the server's files, end other
sessions or open a second connection. A superuser's query therefore runs as a role that can only read. Any role
may end its own sessions, so functions that the catalogue marks as having side effects are refused as well.
"""

import re
from typing import Any

from psycopg import Connection

from handrail.base.errors import ToolError

# Beside volatile functions, those that run SQL which they are given as text, such as crosstab and table_to_xml.
_WITH_SIDE_EFFECTS = """
    SELECT DISTINCT lower(p.proname) FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang
    WHERE (p.provolatile = 'v' OR (l.lanname = 'c' AND p.provolatile = 's' AND p.proretset) OR p.proname ~ '_to_xml')
      AND p.prorettype <> 'trigger'::regtype AND 'internal'::regtype <> ALL (p.proargtypes)
      AND NOT (p.pronamespace = 'pg_catalog'::regnamespace AND p.proname ~ %s)"""
_HARMLESS = (
    "^(random(_normal)?|clock_timestamp|timeofday|gen_random_uuid|uuidv[47]|array_(sample|shuffle)"
    "|pg_sleep|pg_is_in_recovery|pg_(database|table|indexes|relation|total_relation)_size)$"
)
# The statistics and the TOAST tables hold values of the others.
_WITH_PASSWORDS = re.compile(
    r"\b(pg_(authid|shadow|subscription|stats|statistic|toast\w*)|_?pg_user_mappings?|user_mapping_options)\b"
)


def enforce_read_only(connection: Connection[Any], sql: str) -> None:
    text = sql.lower()
    if 'u&"' in text:
        raise ToolError('Write names in plain letters, not as U&"…".')
    if found := _WITH_PASSWORDS.search(text):
        raise ToolError(f"{found[0]} may hold passwords, and is not shown.")
    for (name,) in connection.execute(_WITH_SIDE_EFFECTS, [_HARMLESS]).fetchall():
        if name in text and _may_call(text, re.escape(name)):
            raise ToolError(f"The function {name} may have side effects. Leave it out, or use change_database.")
    if is_superuser(connection):
        # Without the last setting, that role would silently miss the rows that a policy hides from it.
        connection.execute("SET LOCAL ROLE pg_read_all_data; SET LOCAL row_security = off")


def is_superuser(connection: Connection[Any]) -> bool:
    return connection.info.parameter_status("is_superuser") == "on"


def _may_call(text: str, name: str) -> bool:
    """Return whether the SQL may call the function, as `name(x)` or `(x).name`. With comments, any mention counts."""
    if "--" in text or "/*" in text:
        return bool(re.search(rf"(?<![a-z_]){name}(?![a-z_0-9])", text))
    return bool(re.search(rf'(?<![a-z_]){name}"?\s*\(|\.\s*"?{name}(?![a-z_0-9])', text))
