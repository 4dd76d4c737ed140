"""The tables of threads, and of the system prompts and tool lists that requests offered the model."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any

from handrail.base.errors import NotFound, WrongUser
from handrail.store.database import Database
from handrail.store.table import NO_LIMIT, Table, filters

_OWN_THREADS, HOSTED_THREADS = "handrail_threads", "handrail_served"
CANCELLED = "cancelled"


@dataclass(frozen=True)
class Thread:
    """One row of `threads()`."""

    id: str
    agent: str
    user: str | None
    title: str
    setup: dict[str, Any] | None = field(repr=False)
    """What the command line needs to make the same agent again."""
    status: str
    """A status of `Run`, or `running`, or `stopped` if its run broke off."""
    updated: float


class Threads:
    def __init__(self, database: Database, table: str = _OWN_THREADS) -> None:
        self._database = database
        self._table = Table(database, table, Thread, ("title", "setup"))

    def add(self, thread: Thread) -> None:
        """Raises `WrongUser` if another user has that id, here or on a server: the two would share one record."""
        owners = " UNION ALL ".join(
            f'SELECT "user" FROM {table} WHERE id = ?' for table in (_OWN_THREADS, HOSTED_THREADS)
        )
        with self._database.transaction(thread.id):
            if any(user != thread.user for (user,) in self._database.query(owners, [thread.id] * 2)):
                raise WrongUser(f"Thread {thread.id} belongs to another user. Start a new thread.")
            self._table.insert(replace(thread, updated=self._database.now()))

    def enter(self, thread: Thread) -> Thread:
        """Get or create the thread. Whoever creates it owns it."""
        if known := self.find(thread.id):
            return known
        with self._database.transaction(thread.id):
            if not self.find(thread.id):
                self.add(thread)
            return self.get(thread.id)

    def find(self, id: str) -> Thread | None:
        return self._table.first("id = ?", id)

    def get(self, id: str) -> Thread:
        if thread := self.find(id):
            return thread
        raise NotFound(f"There is no thread {id!r} in this store. `handrail log` lists the latest.")

    def update(self, id: str, **changes: Any) -> None:
        self._table.update(changes | {"updated": self._database.now()}, "id = ?", id)

    def update_unless_cancelled(self, id: str, **changes: Any) -> bool:
        changes |= {"updated": self._database.now()}
        return bool(self._table.update(changes, "id = ? AND status <> ?", id, CANCELLED))

    def latest(
        self, agent: str | None, user: str | None, limit: int | None, after: Thread | None = None
    ) -> list[Thread]:
        where, values = filters(agent=agent, user=user)
        if after:
            where, values = f"{where} AND (updated, id) < (?, ?)", [*values, after.updated, after.id]
        return self._table.select(f"{where} ORDER BY updated DESC, id DESC LIMIT ?", *values, limit or NO_LIMIT)


class Offers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, system: str, tools: list[str], thread: str | None = None) -> str:
        """Store an offer once. With `thread` it is that thread's alone, and `forget` removes it."""
        body = json.dumps({"system": system, "tools": tools})
        id = ("" if thread is None else f"{_digest(thread)}:") + _digest(body)
        self._database.change("INSERT INTO handrail_offers VALUES (?, ?) ON CONFLICT DO NOTHING", [id, body])
        return id

    def forget(self, thread: str) -> None:
        bounds = [f"{_digest(thread)}:", f"{_digest(thread)};"]
        self._database.change("DELETE FROM handrail_offers WHERE id > ? AND id < ?", bounds)

    def get(self, id: str) -> tuple[str, list[str]]:
        """Return the system prompt and the names of the tools."""
        rows = self._database.query("SELECT body FROM handrail_offers WHERE id = ?", [id])
        with self._database.decoding():
            offer = json.loads(rows[0][0])
            return offer["system"], offer["tools"]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
