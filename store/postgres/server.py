"""Connects to PostgreSQL, creates the tables, retries through an outage, and explains errors."""

import math
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psycopg

from handrail.base.errors import StoreError
from handrail.base.own_files import APPLICATION_ID
from handrail.base.secrets import hide_known
from handrail.store import database
from handrail.store.postgres.address import Address
from handrail.store.postgres.pool import Connection, Pool, Session

OUTAGE_SECONDS = 30.0
"""How long work waits for a server that was there before."""
_STALL_SECONDS = 10
"""A process that stalls within a transaction loses its locks after this long."""
_COMMITS = """
CREATE TABLE handrail_commits (session TEXT PRIMARY KEY, number BIGINT NOT NULL, seen TIMESTAMPTZ NOT NULL)
"""
_TRANSIENT_CODES = ("08", "57P", "25P03", "40")
"""SQLSTATE prefixes of a connection or transaction that ended through no fault of its statement."""
_NO_TABLE = "42P01"
# A refused connection has no code, only its text. Each row: the text, whether to retry, and the fix.
_REFUSALS = [
    ("password|authentication failed", False, "Correct the user and password in its URL."),
    ("database .* does not exist", False, "Create that database, or name another in its URL."),
    ("role .* (does not exist|is not permitted)|permission denied for", False, "Name a user who may connect to it."),
    ("pg_hba.conf", False, "Let this machine and user in through the server's pg_hba.conf."),
    ("invalid .*(value|argument)|certificate|support SSL", False, "Correct the parameters in its URL."),
    ("too many|connection slots", True, "Raise the server's max_connections, or lower pool_size in the store's URL."),
    ("database system is", True, "Try again when the server has started."),
]
_UNREACHABLE = "Start the server, or correct the host and port in its URL."
_FIXES = {
    "25006": "It is read-only. Name the primary server, and a user who may write.",
    "3F000": "Create the schema that the user's search_path names, and grant that user USAGE and CREATE on it.",
    "42501": "Grant this user CREATE on the schema, and SELECT, INSERT, UPDATE and DELETE on the handrail_ tables. "
    "After an upgrade, run `handrail pending` once as the owner of those tables, to migrate them.",
    _NO_TABLE: "Its tables were deleted or replaced while it was in use. Restore them from a backup, or try again.",
    "42P07": "Another program uses that name. Give Handrail a schema or database of its own.",
    "53100": "Free some disk space and try again.",
    "54000": "Use shorter ids for threads, users and messages.",
    "55P03": "Another program keeps it locked. Close that program and try again.",
    "XX001": database.DAMAGED,
    "XX002": database.DAMAGED,
}


class Server:
    def __init__(self, address: Address) -> None:
        self.location = address.shown
        self.pool = Pool(address.pool_size)
        self.last_failure = -math.inf
        """When it last failed to answer, by `time.monotonic`."""
        self._address = address
        self._reached = self._prepared = False

    def take(self) -> Session:
        if session := self.pool.take(self._connect, database.BUSY_SECONDS):
            return session
        raise StoreError(
            f"The store {self.location} is overloaded: this process's {self.pool.size} connections stayed busy. "
            "Look for a lock on the server, or raise pool_size in the store's URL."
        )

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        session = self.take()
        try:
            yield session.connection
        finally:
            self.pool.release(session)

    def retry[T](self, attempt: Callable[[], T], timeout: float | None = None) -> T:
        """Retry until the server is back. If this process has never reached it, fail at once."""
        deadline, delay = None, 0.0
        while True:
            try:
                return attempt()
            except psycopg.Error as error:
                transient, fix = _diagnose(error)
                # After a restart or a failover, the other connections are no better than this one.
                self.pool.close_idle()
                self._prepared &= error.sqlstate != _NO_TABLE
                deadline = deadline or time.monotonic() + (OUTAGE_SECONDS if timeout is None else timeout)
                if not (transient and self._reached) or (delay and time.monotonic() + delay > deadline):
                    raise StoreError(f"The store {self.location} cannot be used: {_first_line(error)}. {fix}") from None
            time.sleep(delay)
            delay = min(delay * 2 + 0.02, 0.5)

    def _connect(self) -> Connection:
        try:
            connection = psycopg.connect(**self._address.parameters, autocommit=True, cursor_factory=psycopg.RawCursor)
        except psycopg.Error:
            self.last_failure = time.monotonic()
            raise
        self._reached = True
        try:
            if not self._prepared:
                self._prepare(connection)
                self._prepared = True
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: Connection) -> None:
        if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(
                f"The store {self.location} has the encoding {encoding}, which cannot hold every text. "
                "Create a database with ENCODING 'UTF8'."
            )
        if _setup_script(connection):
            connection.execute(f"{begin()}; {lock('the tables')}")
            if statements := _setup_script(connection):  # another process may have been first
                # Ids are compared by their bytes, as in SQLite. No new version of a locale can then spoil an index.
                connection.execute(re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', statements))
            connection.execute("COMMIT")
        database.check_format(self.location, _format_of(connection))


def _setup_script(connection: Connection) -> str | None:
    """Return the SQL that creates or migrates the tables, if any is needed."""
    return database.migration(_format_of(connection)) if _has_tables(connection) else f"{database.schema()}; {_COMMITS}"


def _format_of(connection: Connection) -> object:
    return connection.execute(database.READ_FORMAT).fetchall()[0][0]


def begin(timeout: float | None = None) -> str:
    """Return a BEGIN that overrides the server's defaults, for this transaction only, as poolers need."""
    milliseconds = max(1, round(1000 * (database.BUSY_SECONDS if timeout is None else timeout)))
    return (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {milliseconds}; "
        f"SET LOCAL idle_in_transaction_session_timeout = {round(_STALL_SECONDS * 1000)}; "
        "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
    )


def lock(name: str) -> str:
    """Return the SQL for an advisory lock. Its first key avoids other programs'. Colliding names only take turns."""
    key = zlib.crc32(name.encode("utf-8", "surrogatepass")) >> 1
    return f"SELECT pg_advisory_xact_lock({int.from_bytes(APPLICATION_ID)}, {key})"


def _has_tables(connection: Connection) -> bool:
    """Query the catalog directly, since the cache behind `to_regclass` may be older than the lock."""
    sql = (
        "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
        "WHERE c.relname = 'handrail_format' AND n.nspname = current_schema()"
    )
    return bool(connection.execute(sql).fetchall())


def _diagnose(error: psycopg.Error) -> tuple[bool, str]:
    """Return whether the error is transient, and its fix."""
    if code := error.sqlstate:
        lost = code.startswith(_TRANSIENT_CODES)
        return lost, _FIXES.get(code, "Try again." if lost else "See the server's log.")
    found = (row[1:] for row in _REFUSALS if re.search(row[0], str(error)))
    return next(found, (isinstance(error, psycopg.OperationalError), _UNREACHABLE))


def _first_line(error: psycopg.Error) -> str:
    """Return the error's first line. The others may quote a row."""
    line = error.diag.message_primary or str(error).strip().partition("\n")[0]
    return hide_known(re.sub(r"^.*(FATAL|failed): +", "", line).rstrip("."))
