"""The PostgreSQL engine: an advisory lock for each thread, and transactions that survive a lost connection."""

import itertools
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from handrail.base.errors import StoreError
from handrail.store.database import READ_FORMAT, Database, Unconfirmed, check_format
from handrail.store.postgres.address import read_address
from handrail.store.postgres.pool import Connection, Session
from handrail.store.postgres.server import Server, begin, lock

Result = tuple[list[Any], int]
"""A statement's rows, and the number that it changed."""
_ESCAPE = "\ufdd0"
"""A noncharacter. With four hex digits it stands for what PostgreSQL's text cannot hold, or for itself."""
_UNSTORABLE = re.compile(f"[\0\ud800-\udfff{_ESCAPE}]")
_ESCAPED = re.compile(f"{_ESCAPE}([0-9a-f]{{4}})")
_PRUNE_COMMITS = (
    "DELETE FROM handrail_commits WHERE session IN "
    "(SELECT session FROM handrail_commits WHERE seen < now() - interval '1 day' FOR UPDATE SKIP LOCKED)"
)


class Postgres(Database):
    shared = True

    def __init__(self, url: str) -> None:
        self._server = Server(read_address(url))
        self.location = self._server.location
        self._local = threading.local()

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        if current := self._current():
            return current.run(sql, values)[0]

        def attempt() -> list[Any]:
            with self._server.connection() as connection:
                return _execute(connection, sql, values)[0]

        return self._server.retry(attempt)

    def query_volatile(self, sql: str) -> list[Any]:
        current = self._current()
        return current.run(sql, (), repeatable=False)[0] if current else self.query(sql)

    def change(self, sql: str, values: Sequence[Any] = (), timeout: float | None = None) -> int:
        with self._transaction(None, timeout) as transaction:
            return transaction.run(sql, values)[1]

    def now(self) -> float:
        return self._seconds("clock_timestamp()")

    def available_for(self) -> float:
        running = self._seconds("clock_timestamp() - pg_postmaster_start_time()")
        return min(running, time.monotonic() - self._server.last_failure)

    @contextmanager
    def transaction(self, thread: str, *, durable: bool = False) -> Iterator[None]:
        """Every commit is durable here. `durable` only adds a check of the format."""
        with self._transaction(thread, None):
            if durable:
                check_format(self.location, self.query(READ_FORMAT)[0][0])
            yield

    def scrub(self) -> None:
        """Do nothing: only the server's administrator can reach its files, its log and its replicas."""

    def close(self) -> None:
        self._server.pool.close_idle()

    def _seconds(self, expression: str) -> float:
        seconds: float = self.query_volatile(f"SELECT extract(epoch FROM {expression})::float8")[0][0]
        return seconds

    def _current(self) -> "_Transaction | None":
        return getattr(self._local, "transaction", None)

    @contextmanager
    def _transaction(self, thread: str | None, timeout: float | None) -> Iterator["_Transaction"]:
        if current := self._current():
            if thread not in (None, current.thread):  # two locks could be taken in two orders
                raise RuntimeError(f"A transaction of {current.thread!r} cannot hold one of {thread!r}.")
            yield current
            return
        transaction = _Transaction(self._server, thread, timeout)
        try:
            self._local.transaction = transaction
            yield transaction
            transaction.commit()
        finally:
            self._local.transaction = None
            transaction.end()


class _Transaction:
    """A transaction that replays its statements after a lost connection, and goes on if their results are the same.

    It writes its number to `handrail_commits`, which later shows whether an unacknowledged commit took place.
    PostgreSQL's own transaction ids would not do: it can reuse one after a crash.
    """

    def __init__(self, server: Server, thread: str | None, timeout: float | None) -> None:
        self.thread = thread
        self._server, self._timeout = server, timeout
        self._session: Session | None = None
        self._executed: list[tuple[str, Sequence[Any], Result]] = []
        self._in_doubt: Session | None = None

    def run(self, sql: str, values: Sequence[Any], *, repeatable: bool = True) -> Result:
        def attempt() -> Result:
            with self._connected() as session:
                return _execute(session.connection, sql, values)

        answer = self._server.retry(attempt, self._timeout)
        if repeatable:
            self._executed.append((sql, values, answer))
        return answer

    def commit(self) -> None:
        def attempt() -> None:
            if self._in_doubt and self._was_committed(self._in_doubt):
                return
            self._in_doubt = None
            with self._connected() as session:
                self._in_doubt = session
                session.connection.execute("COMMIT", prepare=False)

        try:
            if self._executed:
                self._server.retry(attempt, self._timeout)
        except StoreError as error:
            if self._in_doubt:
                raise Unconfirmed(f"{error} The last change may have been saved.") from None
            raise

    def end(self) -> None:
        if session := self._session:
            self._session = None
            try:
                if session.connection.pgconn.transaction_status == TransactionStatus.INTRANS:
                    with suppress(psycopg.Error):
                        session.connection.execute("ROLLBACK", prepare=False)
            finally:
                self._server.pool.release(session)

    @contextmanager
    def _connected(self) -> Iterator[Session]:
        try:
            if self._session is None:
                self._session = self._server.take()
                self._begin(self._session)
            yield self._session
        except BaseException:
            if self._session:
                self._session.connection.close()  # so that its number stays its last
            self.end()
            raise

    def _begin(self, session: Session) -> None:
        session.transactions += 1
        statements = [
            begin(self._timeout),
            *([] if self.thread is None else [lock(self.thread)]),
            _upsert_commit(session, "number = excluded.number, seen = now()", session.transactions),
            *([_PRUNE_COMMITS] if session.transactions == 1 else []),
        ]
        session.connection.execute("; ".join(statements), prepare=False)
        for sql, values, answer in self._executed:
            try:
                same = _execute(session.connection, sql, values) == answer
            except psycopg.IntegrityError:
                same = False
            if not same:
                raise StoreError(
                    f"The store {self._server.location} was cut off in the middle of a change, and another run "
                    "came first. That change was not made. Read the thread again with get()."
                )

    def _was_committed(self, lost: Session) -> bool:
        """Look up an unacknowledged commit. Writing to its row waits until that transaction has ended."""
        with self._server.connection() as connection:
            connection.execute(begin(self._timeout), prepare=False)
            rows = connection.execute(
                f"{_upsert_commit(lost, 'seen = now()', 0)} RETURNING number", prepare=False
            ).fetchall()
            connection.execute("COMMIT", prepare=False)
        return bool(rows[0][0] == lost.transactions)


def _upsert_commit(session: Session, update: str, number: int) -> str:
    row = f"'{session.id}', {number}, now()"
    return f"INSERT INTO handrail_commits VALUES ({row}) ON CONFLICT (session) DO UPDATE SET {update}"


def _execute(connection: Connection, sql: str, values: Sequence[Any]) -> Result:
    # As text, a time could lose digits, and then would not equal itself.
    cursor = connection.execute(_numbered(sql), list(map(_escaped, values)), binary=True)
    rows = cursor.fetchall() if cursor.rownumber is not None else []
    return [tuple(map(_unescaped, row)) for row in rows], cursor.rowcount


@lru_cache(maxsize=512)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def _escaped(value: Any) -> Any:
    if not isinstance(value, str) or (value.isascii() and "\0" not in value):
        return value
    return _UNSTORABLE.sub(lambda match: f"{_ESCAPE}{ord(match[0]):04x}", value)


def _unescaped(value: Any) -> Any:
    if not isinstance(value, str) or _ESCAPE not in value:
        return value
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
