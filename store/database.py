"""The connection to SQLite. All that is particular to that engine stands here."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from handrail.base.errors import SetupError, StoreError
from handrail.base.own_files import APPLICATION_ID, register_store
from handrail.base.settings import MEMORY

FORMAT = 1
BUSY_SECONDS = 30.0
_ID = int.from_bytes(APPLICATION_ID)
_FIXES = {
    "SQLITE_BUSY": "Another program keeps it locked. Close that program and try again.",
    "SQLITE_FULL": "Free some disk space and try again.",
    "SQLITE_READONLY": "Make the file and its folder writable.",
    "SQLITE_CORRUPT": "Restore it from a backup, or name another store.",
}


class Database:
    """Opens on first use. One connection serves all threads in turn."""

    def __init__(self, location: str) -> None:
        if "://" in location:
            raise SetupError("A store is the path of a SQLite file, or :memory:. URLs are not supported.")
        self.location = location
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._pid = os.getpid()
        if location != MEMORY:
            register_store(Path(location))

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._connected() as connection:
            return connection.execute(sql, values).fetchall()

    def change(self, sql: str, values: Sequence[Any] = ()) -> int:
        """Returns the number of rows changed."""
        with self._connected() as connection:
            return connection.execute(sql, values).rowcount

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Any commit survives a killed process. A `durable` one, and all before it, survive a power cut."""
        with self._connected() as connection:
            if connection.in_transaction:
                yield
                return
            try:
                if durable:
                    connection.execute("PRAGMA synchronous = FULL")
                connection.execute("BEGIN IMMEDIATE")
                yield
                connection.commit()
            finally:
                connection.rollback()
                if durable:
                    connection.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                # A connection must not be carried across a fork.
                if self._connection is None or (self._pid != os.getpid() and self.location != MEMORY):
                    self._connection, self._pid = self._open(), os.getpid()
                    weakref.finalize(self, _close, self._connection, self._lock, self._pid)
                yield self._connection
            except sqlite3.Error as error:
                kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
                fix = _FIXES.get(kind, "Check the file, or name another with HANDRAIL_STORE.")
                raise StoreError(f"The store {self.location} cannot be used: {error}. {fix}") from error

    def _open(self) -> sqlite3.Connection:
        if self.location != MEMORY:
            _create_private(Path(self.location))
        connection = sqlite3.connect(self.location, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        def value(sql: str) -> Any:
            return connection.execute(sql).fetchone()[0]

        if not value("SELECT count(*) FROM sqlite_master"):
            connection.execute("BEGIN IMMEDIATE")
            if not value("SELECT count(*) FROM sqlite_master"):  # another process may have been first
                for statement in files(__package__).joinpath("schema.sql").read_text("utf-8").split(";"):
                    connection.execute(statement)
                connection.execute("INSERT INTO handrail_format VALUES (?)", [FORMAT])
                connection.execute(f"PRAGMA application_id = {_ID}")
            connection.commit()
        if not value("SELECT count(*) FROM sqlite_master WHERE name = 'handrail_format'"):
            raise StoreError(f"{self.location} is another program's database. Give Handrail a file of its own.")
        if (version := value("SELECT max(version) FROM handrail_format")) != FORMAT:
            raise StoreError(
                f"The store {self.location} has format {version}, and this Handrail reads {FORMAT}. Upgrade Handrail."
            )
        _use_wal(connection)
        connection.execute("PRAGMA synchronous = NORMAL")


def _create_private(path: Path) -> None:
    """Threads hold mail and documents, so only their owner may read them."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise StoreError(
            f"The store {path} cannot be created: {error.strerror}. Name another with HANDRAIL_STORE."
        ) from error


def _use_wal(connection: sqlite3.Connection) -> None:
    """This one statement does not wait for other connections by itself."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _close(connection: sqlite3.Connection, lock: "threading.RLock", pid: int) -> None:
    if pid == os.getpid():
        with lock:
            connection.close()
