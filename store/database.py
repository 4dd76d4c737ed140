"""The interface of a database engine, and the store's schema and migrations. The SQL is valid in both engines."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.resources import files
from typing import Any

from handrail.base.errors import StoreError

FORMAT = 2
READ_FORMAT = "SELECT max(version) FROM handrail_format"
BUSY_SECONDS = 30.0
"""How long work waits for a lock."""
DAMAGED = "It is damaged. Restore it from a backup, or name another store with HANDRAIL_STORE."


class Unconfirmed(StoreError):
    """A commit got no answer, and the server did not come back in time to tell whether it took place."""


class Database(ABC):
    """A connection that opens on first use and is thread-safe. Statements use `?` placeholders."""

    location: str
    """The path or URL without its password, for messages."""
    shared = False
    """Whether other machines can use it."""

    @abstractmethod
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run a statement that changes nothing, and return its rows."""

    def query_volatile(self, sql: str) -> list[Any]:
        """Like `query`, for an answer that may differ when a transaction is run again after a lost connection."""
        return self.query(sql)

    @abstractmethod
    def change(self, sql: str, values: Sequence[Any] = (), timeout: float | None = None) -> int:
        """Run a statement and count the changed rows. `timeout` shortens the wait for a lock or an outage."""

    @abstractmethod
    def transaction(self, thread: str, *, durable: bool = False) -> AbstractContextManager[None]:
        """Run atomically, serialised with the other transactions of `thread`. Touch no other thread's rows.

        A `change` outside a transaction is not serialised with them, so it has to be correct at any moment.
        Any commit survives a killed process. A `durable` one, and all before it, survive a power cut.
        """

    @abstractmethod
    def now(self) -> float:
        """Return the time by a clock that all processes on the store share."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove the traces of deleted rows, as far as the engine can. Call it outside a transaction."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections. The next use opens them again."""

    def available_for(self) -> float:
        """Return the seconds since the latest outage ended."""
        return math.inf

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Report an undecodable value as damage. Without checksums, a database does not notice that itself."""
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            raise StoreError(f"The store {self.location} holds a value that cannot be read. {DAMAGED}") from error


def schema() -> str:
    """Return the SQL that creates an empty store."""
    return f"{_script('schema')}; INSERT INTO handrail_format VALUES ({FORMAT})"


def migration(version: object) -> str | None:
    """Return the SQL that migrates an earlier format, or None if `version` is not one."""
    if not isinstance(version, int) or not 1 <= version < FORMAT:
        return None
    steps = [_script(f"migrate_to_{number}") for number in range(version + 1, FORMAT + 1)]
    return ";".join([*steps, f"UPDATE handrail_format SET version = {FORMAT}"])


def _script(name: str) -> str:
    return files(__package__).joinpath(f"{name}.sql").read_text("utf-8")


def check_format(location: str, version: object) -> None:
    if version != FORMAT:
        fix = "Upgrade Handrail." if isinstance(version, int) and version > FORMAT else DAMAGED
        raise StoreError(f"The store {location} has format {version}, and this Handrail reads {FORMAT}. {fix}")
