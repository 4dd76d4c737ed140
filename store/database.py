"""What the store asks of a database. Its logic is written against this, in SQL that both engines take."""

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
    """It opens on first use, and serves any number of threads. A `?` in a statement stands for a value."""

    location: str
    """Fit to be shown: it holds no password."""
    shared = False
    """Whether other machines can use it."""

    @abstractmethod
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """For statements that change nothing."""

    @abstractmethod
    def change(self, sql: str, values: Sequence[Any] = (), timeout: float | None = None) -> int:
        """Returns the number of rows changed. `timeout` shortens the wait for a lock, or through an outage."""

    @abstractmethod
    def transaction(self, thread: str, *, durable: bool = False) -> AbstractContextManager[None]:
        """All or nothing, and in turn with the other transactions of that thread. It touches no other thread's rows.

        A `change` outside of any transaction does not wait its turn, so it has to be right whenever it lands.
        Any commit survives a killed process. A `durable` one, and all before it, survive a power cut.
        """

    @abstractmethod
    def now(self) -> float:
        """The store's clock, which all who share the store agree on."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove what traces of deleted rows can be removed. Not within a transaction."""

    @abstractmethod
    def close(self) -> None:
        """The next use opens it again."""

    def available_for(self) -> float:
        """Seconds since the end of its latest outage."""
        return math.inf

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """A database need keep no checksums, so damage inside a value may show only when that is read."""
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            raise StoreError(f"The store {self.location} holds a value that cannot be read. {DAMAGED}") from error


def schema() -> str:
    """The statements that make an empty store."""
    return f"{_script('schema')}; INSERT INTO handrail_format VALUES ({FORMAT})"


def migration(version: object) -> str | None:
    """The statements that bring a store of an earlier format up to date. None for any other format."""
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
