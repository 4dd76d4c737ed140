"""The SQLite engine."""

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from handrail.base.errors import StoreError
from handrail.base.own_files import APPLICATION_ID, register_store
from handrail.base.settings import MEMORY
from handrail.base.text import well_formed
from handrail.store import database
from handrail.store.database import DAMAGED, Database

_SLICE_SECONDS = 0.25
"""SQLite cannot be interrupted while it waits for a lock, so it waits in slices."""
_READ_ONLY = "Make its folder, the file, and any -wal and -shm file beside it readable and writable for this user."
_NOT_DAMAGED = "The file is not at fault."
_FIXES = {
    "SQLITE_BUSY": "Another program keeps it locked. Close that program and try again.",
    "SQLITE_FULL": "Free some disk space and try again.",
    "SQLITE_IOERR": "Check the disk, its free space and any quota or limit on file size, and try again.",
    "SQLITE_READONLY": _READ_ONLY,
    "SQLITE_CANTOPEN": _READ_ONLY,
    "SQLITE_CORRUPT": DAMAGED,
    "SQLITE_NOTADB": "If it was a store, restore it from a backup. Or name another with HANDRAIL_STORE.",
}


class SQLite(Database):
    """One connection, which all threads share under a lock."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._finalizer: Callable[[], object] = lambda: None
        self._depth = 0
        self._opened_inode: int | None = None
        if location != MEMORY:
            register_store(Path(location))
        with _databases_lock:
            _databases.add(self)

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._connected() as connection:
            rows = _execute(connection, sql, values).fetchall()
        if bytes not in map(type, chain.from_iterable(rows)):
            return rows
        with self.decoding():
            return [
                tuple(v.decode("utf-8", "surrogatepass") if isinstance(v, bytes) else v for v in row) for row in rows
            ]

    def change(self, sql: str, values: Sequence[Any] = (), timeout: float | None = None) -> int:
        with self._connected() as connection:
            return _execute(connection, sql, values, timeout).rowcount

    def now(self) -> float:
        return time.time()

    @contextmanager
    def transaction(self, thread: str, *, durable: bool = False) -> Iterator[None]:
        """SQLite serialises all transactions, whatever their thread."""
        with self._connected() as connection:
            if connection.in_transaction:
                yield
                return
            try:
                if durable:
                    connection.execute("PRAGMA synchronous = FULL")
                _execute(connection, "BEGIN IMMEDIATE")
                if durable:
                    self._check_file()
                    self._check_format(connection)
                yield
                connection.commit()
            finally:
                connection.rollback()
                if durable:
                    connection.execute("PRAGMA synchronous = NORMAL")

    def scrub(self) -> None:
        """Leave no trace of deleted rows in the file or its write-ahead log."""
        deadline = time.monotonic() + database.BUSY_SECONDS
        with self._connected() as connection:
            _execute(connection, "VACUUM")
            while _scalar(connection, "PRAGMA wal_checkpoint(TRUNCATE)"):
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"The rows are deleted, but another program is reading {self.location}, "
                        "and traces of them stay in its -wal file until that program has closed it."
                    )
                time.sleep(0.01)

    def close(self) -> None:
        with self._lock:
            self._finalizer()
            self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            self._depth += 1
            try:
                if self._connection is None:
                    self._connection = self._open()
                    self._finalizer = weakref.finalize(self, _close, self._connection, self._lock, os.getpid())
                yield self._connection
            except sqlite3.Error as error:
                kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
                # Python's own complaints have no kind, and quote the value that they could not decode.
                message = str(error).partition(" with text ")[0]
                fix = _FIXES.get(kind, _NOT_DAMAGED if isinstance(error, sqlite3.ProgrammingError) else DAMAGED)
                raise StoreError(f"The store {self.location} cannot be used: {message}. {fix}") from error
            finally:
                self._depth -= 1
                # A connection goes on seeing the file that it opened, with the rights that it had then.
                if isinstance(sys.exception(), StoreError):
                    self._close_if_idle()

    def _close_if_idle(self) -> None:
        if not self._depth and self.location != MEMORY:
            self.close()

    def _open(self) -> sqlite3.Connection:
        if self.location != MEMORY:
            _create_private(Path(self.location))
        connection = sqlite3.connect(
            self.location, timeout=_SLICE_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._opened_inode = self._inode()
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        if self._setup_script(connection):
            _execute(connection, "BEGIN IMMEDIATE")
            for statement in (self._setup_script(connection) or "").split(";"):  # another process may have been first
                connection.execute(statement)
            _execute(connection, "COMMIT")
        self._check_format(connection)
        _execute(connection, "PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache

    def _setup_script(self, connection: sqlite3.Connection) -> str | None:
        """Return the SQL that creates or migrates the tables, if any is needed."""
        if not _scalar(connection, "SELECT count(*) FROM sqlite_master"):
            return f"{database.schema()}; PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}"
        if not _scalar(connection, "SELECT count(*) FROM sqlite_master WHERE name = 'handrail_format'"):
            raise StoreError(f"{self.location} is another program's database. Give Handrail a file of its own.")
        return database.migration(_scalar(connection, database.READ_FORMAT))

    def _check_format(self, connection: sqlite3.Connection) -> None:
        database.check_format(self.location, _scalar(connection, database.READ_FORMAT))

    def _check_file(self) -> None:
        """Refuse a file that was deleted or replaced. A claim there would be lost, and stop no other process."""
        if self._inode() != self._opened_inode:
            raise StoreError(f"The store {self.location} was deleted or replaced while it was in use. Try again.")

    def _inode(self) -> int | None:
        with suppress(OSError):
            return None if self.location == MEMORY else Path(self.location).stat().st_ino
        return None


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


def _scalar(connection: sqlite3.Connection, sql: str) -> Any:
    return _execute(connection, sql).fetchone()[0]


def _execute(
    connection: sqlite3.Connection, sql: str, values: Sequence[Any] = (), timeout: float | None = None
) -> sqlite3.Cursor:
    deadline = time.monotonic() + (database.BUSY_SECONDS if timeout is None else timeout)
    while True:
        try:
            return connection.execute(sql, values)
        except UnicodeEncodeError:
            return _execute(connection, sql, list(map(_storable, values)), timeout)
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)  # a change of the journal mode does not wait by itself


def _storable(value: Any) -> Any:
    """Encode text with a lone surrogate, as in an undecodable file name, as bytes. It is not valid UTF-8."""
    return value.encode("utf-8", "surrogatepass") if isinstance(value, str) and well_formed(value) != value else value


def _close(connection: sqlite3.Connection, lock: "threading.RLock", pid: int) -> None:
    if pid == os.getpid():
        with lock:
            connection.close()


_databases: weakref.WeakSet[SQLite] = weakref.WeakSet()
_databases_lock = threading.RLock()
_forking: list[SQLite] = []


def _before_fork() -> None:
    """Close each file. A child that inherits one believes that it holds SQLite's locks, and can lose commits."""
    _databases_lock.acquire()
    for opened in list(_databases):
        opened._lock.acquire()
        _forking.append(opened)
        opened._close_if_idle()


def _after_fork() -> None:
    while _forking:
        _forking.pop()._lock.release()
    _databases_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
