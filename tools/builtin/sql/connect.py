"""Opens the database that the settings name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.sql.database import Database, UnknownName
from handrail.tools.builtin.sql.schema import names_hint

_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgresql", "postgres": "postgresql"}
_EXAMPLES = "such as sqlite:///shop.db or postgresql://user:password@host/shop"


def needs_database(settings: Settings) -> str | None:
    if not settings.database_url:
        return f"Set HANDRAIL_DATABASE_URL, {_EXAMPLES}."
    dialect = _dialect(settings.database_url.get_secret_value())
    if dialect is None:
        return f"HANDRAIL_DATABASE_URL must be a URL {_EXAMPLES}. Only these two kinds can be held to reading."
    if dialect == "postgresql" and not (find_spec("psycopg") and find_spec("sqlalchemy")):
        return "PostgreSQL needs its driver: install handrail[postgres]."
    return None


@contextmanager
def open_database(settings: Settings, sql: str = "") -> Iterator[Database]:
    """Open the configured database. An `UnknownName` error is extended with the real tables and columns."""
    database = _from_settings(settings)
    try:
        yield database
    except UnknownName as error:
        raise ToolError(f"{error}\n{names_hint(database.inspect([]).tables, sql)}") from None


def _from_settings(settings: Settings) -> Database:
    text = settings.database_url.get_secret_value() if settings.database_url else ""
    if missing := needs_database(settings):
        raise ToolError(missing)
    if _dialect(text) == "sqlite":
        from handrail.tools.builtin.sql.sqlite import SQLite

        return SQLite(text)
    from handrail.tools.builtin.sql.postgres import Postgres

    return Postgres(text)


def _dialect(url: str) -> str | None:
    """Return the URL's dialect. A `+driver` is ignored, so that an application's own URL works unchanged."""
    match = re.match(r"(\w+)(\+\w+)?://", url)
    return _DIALECTS.get(match[1]) if match else None
