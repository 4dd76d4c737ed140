"""The PostgreSQL backend. Each call has its own connection, so that no session state outlives it."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
from psycopg import Connection
from sqlalchemy.dialects.postgresql.psycopg import dialect
from sqlalchemy.engine import make_url
from sqlalchemy.exc import ArgumentError

from handrail.base.errors import NeedsUser, ToolError
from handrail.base.secrets import redact
from handrail.tools.builtin.sql import database
from handrail.tools.builtin.sql.cascades import Cascade
from handrail.tools.builtin.sql.database import (
    OWN_STORE_ERROR,
    READ_ONLY_ERROR,
    ChangeResult,
    SchemaInfo,
    UnknownName,
    format_error,
    timeout_message,
)
from handrail.tools.builtin.sql.postgres_guard import enforce_read_only, is_superuser
from handrail.tools.builtin.sql.rows import MAX_ROWS, Rows, fetched_length
from handrail.tools.builtin.sql.schema import group_tables
from handrail.tools.builtin.sql.statements import Statement

_CONNECT_SECONDS = 10
_QUERIES = ("select", "with", "values", "table", "(")
_UNKNOWN_NAME = ("42P01", "42703", "42702", "3F000")
_HOLDS_STORE = (
    "SELECT 1 FROM pg_catalog.pg_class WHERE relname IN ('handrail_format', 'handrail_approvals', 'handrail_stores')"
)
_IDENTITY = "SELECT oid, datname, current_user, current_schemas(false) FROM pg_database WHERE datname = current_catalog"
_COLUMNS = """
    SELECT c.oid::regclass::text, CASE WHEN c.relkind IN ('v', 'm') THEN 'view' END, quote_ident(a.attname),
        concat(
            coalesce(
                (SELECT 'enum(' || string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) || ')'
                 FROM pg_enum WHERE enumtypid = a.atttypid),
                format_type(a.atttypid, a.atttypmod)),
            (SELECT string_agg(CASE k.contype WHEN 'p' THEN ' PRIMARY KEY' ELSE
                 format(' REFERENCES %s(%I)', k.confrelid::regclass, r.attname) END, '' ORDER BY k.contype DESC, k.oid)
             FROM pg_constraint k LEFT JOIN pg_attribute r
                 ON r.attrelid = k.confrelid AND r.attnum = k.confkey[array_position(k.conkey, a.attnum)]
             WHERE k.conrelid = c.oid AND k.contype IN ('p', 'f') AND k.conparentid = 0 AND a.attnum = ANY (k.conkey)))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND a.attnum > 0 AND NOT a.attisdropped
        AND n.nspname !~ '^(pg_|information_schema$)' AND has_schema_privilege(n.oid, 'USAGE')
        AND has_column_privilege(c.oid, a.attnum, 'SELECT, INSERT, UPDATE')
    ORDER BY NOT pg_table_is_visible(c.oid), 1, a.attnum"""

_CASCADES = """
    SELECT confrelid::regclass::text, event, action, conrelid::regclass::text
    FROM pg_constraint, LATERAL (VALUES
        ('delete', CASE confdeltype WHEN 'c' THEN 'delete' ELSE 'update' END, confdeltype NOT IN ('a', 'r')),
        ('update', 'update', confupdtype NOT IN ('a', 'r')),
        ('cascade', 'cascade', true)) AS each (event, action, applies)
    WHERE contype = 'f' AND conparentid = 0 AND applies
    UNION SELECT tgrelid::regclass::text, '', 'trigger', tgname::text FROM pg_trigger
    WHERE NOT tgisinternal AND tgenabled <> 'D'"""


class Postgres:
    dialect, title = "postgresql", "PostgreSQL"

    def __init__(self, address: str) -> None:
        try:
            url = make_url(address)
        except ArgumentError, ValueError:
            raise NeedsUser(
                "HANDRAIL_DATABASE_URL cannot be read. Give a URL such as postgresql://user:password@host/shop."
            ) from None
        if "@" in f"{url.host}{url.database}":  # then a part of the password would be shown as the host
            raise NeedsUser("HANDRAIL_DATABASE_URL has an @ in its password. Write it as %40.")
        self._options: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS, "application_name": "handrail"}
        self._options |= dialect().create_connect_args(url)[1]  # type: ignore[no-untyped-call]
        self._options |= {"client_encoding": "utf8"}
        given = {name: self._options.get(name) or "" for name in ("user", "host", "port", "dbname", "service")}
        user, port = given["user"] and f"{given['user']}@", given["port"] and f":{given['port']}"
        self.name = f"postgresql://{user}{given['host'] or given['service']}{port}/{given['dbname']}"

    def inspect(self, planned: list[Statement]) -> SchemaInfo:
        with self._transaction(read_only=True) as connection:
            for number, statement in enumerate(planned, 1):
                with _translate_errors(database.QUERY_SECONDS, number if planned[1:] else None):
                    _execute(connection, f"PREPARE planned_{number} AS {statement.text}")
            identity = f"{connection.info.host} {connection.info.port} {connection.execute(_IDENTITY).fetchone()}"
            warning = "It runs as a superuser, who can also reach the server's files and programs."
            tables = group_tables(connection.execute(_COLUMNS))
            cascades = [Cascade(*row) for row in connection.execute(_CASCADES)]
            return SchemaInfo(identity, tables, cascades, warning if is_superuser(connection) else "")

    def query(self, statement: Statement) -> Rows:
        if statement.verb in ("describe", "desc", "pragma", "\\", ".") or statement.first_words == "show tables":
            raise UnknownName("PostgreSQL has no such statement.")
        if statement.verb not in (*_QUERIES, "explain", "show"):
            raise ToolError(f"Start with SELECT. {READ_ONLY_ERROR}")
        with self._transaction(read_only=True) as connection:
            enforce_read_only(connection, statement.text)
            if statement.verb not in _QUERIES:
                return _fetch(connection, statement.text)[0]
            # A cursor takes nothing but one query, and names its columns without running it.
            with connection.cursor("columns") as cursor:
                names = [column.name for column in cursor.execute(statement.text.encode()).description or ()]
            # The server cuts the values, so that a huge one never arrives here.
            aliases = [f"c{number}" for number in range(len(names))]
            cells = ", ".join(f"left({alias}::text, {fetched_length()})" for alias in aliases)
            columns = f"({', '.join(aliases)})" if aliases else ""
            capped = f"SELECT {cells} FROM ({statement.text}\n) AS q{columns} LIMIT {MAX_ROWS + 1}"
            return Rows(names, _fetch(connection, capped)[0].rows)

    def change(self, statements: list[Statement]) -> ChangeResult:
        deadline = time.monotonic() + database.CHANGE_SECONDS
        counts: list[int | None] = []
        returned = Rows()
        with self._transaction(read_only=False) as connection:
            for number, statement in enumerate(statements, 1):
                with _translate_errors(database.CHANGE_SECONDS, number if statements[1:] else None):
                    _set_timeouts(connection, deadline - time.monotonic())
                    if statement.verb in ("select", "values", "table") or statement.has("returning"):
                        returned, count = _fetch(connection, statement.text)
                        counts.append(count if statement.verb in ("insert", "update", "delete", "merge") else None)
                    else:
                        count = _execute(connection, statement.text).rowcount
                        counts.append(count if count >= 0 else None)
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            try:
                connection.commit()
            except psycopg.errors.SerializationFailure:
                raise
            except psycopg.Error as error:
                raise RuntimeError(f"PostgreSQL did not confirm the commit: {error}") from None
        return ChangeResult(counts, returned)

    @contextmanager
    def _transaction(self, *, read_only: bool) -> Iterator[Connection[Any]]:
        """Connect and begin a transaction, which is rolled back unless the caller commits it."""
        try:
            connection = psycopg.connect(**self._options, prepare_threshold=None)
        except psycopg.Error as error:
            raise ToolError(redact(f"Cannot connect to {self.name}: {str(error).splitlines()[0]}")) from None
        seconds = database.QUERY_SECONDS if read_only else database.CHANGE_SECONDS
        with closing(connection), _translate_errors(seconds):
            connection.read_only = read_only or None
            _set_timeouts(connection, seconds)
            if connection.execute(_HOLDS_STORE).fetchone():
                raise NeedsUser(OWN_STORE_ERROR)
            yield connection


def _set_timeouts(connection: Connection[Any], seconds: float) -> None:
    timeouts = {"statement_timeout": seconds, "lock_timeout": database.LOCK_SECONDS}
    settings = [f"SET LOCAL {name} = {max(1, int(value * 1000))}" for name, value in timeouts.items()]
    connection.execute("; ".join([*settings, "SET LOCAL standard_conforming_strings = on"]).encode())


def _execute(connection: Connection[Any], sql: str) -> psycopg.Cursor[Any]:
    """Execute one statement. Binary results force the extended protocol, in which the server refuses a second."""
    return connection.execute(sql.encode(), binary=True)


def _fetch(connection: Connection[Any], sql: str) -> tuple[Rows, int]:
    """Return the first rows and the total row count. Like `_execute`, this uses the extended protocol."""
    cursor, count, length = connection.cursor(), 0, fetched_length()
    names: list[str] = []
    rows: list[list[str | None]] = []
    try:
        for count, row in enumerate(cursor.stream(sql.encode()), 1):
            if count <= MAX_ROWS + 1:
                names = names or [column.name for column in cursor.description or ()]
                rows.append([None if value is None else str(value)[:length] for value in row])
    except psycopg.ProgrammingError as error:
        # The driver objects to a statement that ran well but has no rows, such as SELECT INTO.
        if error.sqlstate or connection.info.transaction_status != psycopg.pq.TransactionStatus.INTRANS:
            raise
    return Rows(names, rows), count


@contextmanager
def _translate_errors(seconds: float, number: int | None = None) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        parts = [error.diag.message_primary or str(error), error.diag.message_detail, error.diag.message_hint]
        message = ". ".join(part.rstrip(".") for part in parts if part)
        if error.sqlstate == "57014":
            message = timeout_message(seconds)
        elif error.sqlstate == "55P03":
            message = "Another program has locked the table. Try again later"
        elif error.sqlstate == "42501" and "row-level security" in message and "would be affected" in message:
            message = "A superuser's query cannot read a table with row security. Name an ordinary role"
            raise NeedsUser(format_error(message, number)) from None
        elif "data-modifying" in message:
            message = READ_ONLY_ERROR
        raise (UnknownName if error.sqlstate in _UNKNOWN_NAME else ToolError)(format_error(message, number)) from None
