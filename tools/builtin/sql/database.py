"""The interface that the SQL tools need of a database, and opening the one that the settings name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Protocol

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.tools.builtin.sql.rows import Rows
from handrail.tools.builtin.sql.schema import Table, names_hint
from handrail.tools.builtin.sql.statements import Statement

QUERY_SECONDS = 20.0
CHANGE_SECONDS = 120.0
LOCK_SECONDS = 5.0
OWN_STORE_ERROR = "This database holds Handrail's own store, which no tool may touch. The user must name another one."
READ_ONLY_ERROR = "query_database only reads. Use change_database for a change."
_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgresql", "postgres": "postgresql"}
_EXAMPLES = "such as sqlite:///shop.db or postgresql://user:password@host/shop"


class UnknownName(ToolError):
    """The database knows no such table or column."""


@dataclass(frozen=True)
class SchemaInfo:
    """A database's identity and tables, and any warning for the approver."""

    identity: str
    """Changes if the same URL comes to point at another database."""
    tables: list[Table]
    warning: str = ""


@dataclass(frozen=True)
class ChangeResult:
    counts: list[int | None]
    """The number of affected rows for each statement, or None if it has no such count."""
    returned: Rows = field(default_factory=Rows)
    """The rows of the last statement that returns any."""


class Database(Protocol):
    dialect: str
    title: str
    name: str
    """The name to display, without the password."""

    def survey(self, planned: list[Statement]) -> SchemaInfo:
        """Read the schema, and check the names in the planned statements without running them."""

    def query(self, statement: Statement) -> Rows: ...

    def change(self, statements: list[Statement]) -> ChangeResult:
        """Run the statements in one transaction. A `ToolError` means that nothing was changed."""


def needs_database(settings: Settings) -> str | None:
    if not settings.database_url:
        return f"Set HANDRAIL_DATABASE_URL, {_EXAMPLES}."
    dialect = _dialect(settings.database_url.get_secret_value())
    if dialect is None:
        return f"HANDRAIL_DATABASE_URL must be a URL {_EXAMPLES}. Only these two kinds can be held to reading."
    if dialect == "postgresql" and not find_spec("psycopg"):
        return "PostgreSQL needs its driver: install handrail[postgres]."
    return None


@contextmanager
def opened(settings: Settings, sql: str = "") -> Iterator[Database]:
    """Open the configured database. An `UnknownName` error is extended with the real tables and columns."""
    database = _from_settings(settings)
    try:
        yield database
    except UnknownName as error:
        raise ToolError(f"{error}\n{names_hint(database.survey([]).tables, sql)}") from None


def format_error(message: str, number: int | None = None) -> str:
    """Format a database's error message. `number` says which of several statements failed."""
    return (f"Statement {number} failed: " if number else "") + clip(message.strip().rstrip("."), 600) + "."


def timeout_message(seconds: float) -> str:
    return f"It was stopped after {seconds:g} seconds. Narrow it with WHERE or LIMIT, and check the joins"


def _from_settings(settings: Settings) -> Database:
    from sqlalchemy.engine import make_url
    from sqlalchemy.exc import ArgumentError

    text = settings.database_url.get_secret_value() if settings.database_url else ""
    if missing := needs_database(settings):
        raise ToolError(missing)
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise ToolError(f"HANDRAIL_DATABASE_URL cannot be read. The user must give a URL {_EXAMPLES}.") from None
    if _dialect(text) == "sqlite":
        from handrail.tools.builtin.sql.sqlite import SQLite

        return SQLite(url)
    from handrail.tools.builtin.sql.postgres import Postgres

    return Postgres(url)


def _dialect(url: str) -> str | None:
    """Return the URL's dialect. A `+driver` is ignored, so that an application's own URL works unchanged."""
    match = re.match(r"(\w+)(\+\w+)?://", url)
    return _DIALECTS.get(match[1]) if match else None
