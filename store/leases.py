"""Leases: only one runner at a time works on a thread, and a dead one never blocks it."""

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from handrail.base.errors import HandrailError, StoreError, ThreadBusy
from handrail.base.forks import after_fork
from handrail.store import holders
from handrail.store.database import Database, Unconfirmed
from handrail.store.table import Table, batches, placeholders

HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 25.0
"""How long a holder on another machine may be silent before it counts as dead."""
RETURN_SECONDS = 10.0
"""How long no lease times out after an outage of the store, during which no heartbeat could be written."""
_UPKEEP_TIMEOUT = 1.0
"""Seconds that a heartbeat or release waits for the store. The next heartbeat tries again."""
_EXISTS = "SELECT 1 FROM handrail_leases WHERE token = ?"


@dataclass(frozen=True)
class Lease:
    thread: str
    call: str
    token: str
    host: str
    pid: int
    born: float
    seen: float
    """The latest heartbeat, by the store's clock."""


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = Table(database, "handrail_leases", Lease, ())
        self._threads_by_token: dict[str, str] = {}

    @contextmanager
    def hold(self, thread: str, call: str = "", timeout: float = 0, hint: str = "", run: str = "") -> Iterator[None]:
        """Hold a thread, or one call of it. Raises `ThreadBusy` if a living runner keeps it past `timeout`.

        A server starts a `run` again when its worker has died, perhaps before that worker's silence is long enough.
        """
        from handrail.base.background import pause  # it imports asyncio, which `handrail pending` does without

        token, refused, began = f"{secrets.token_hex(8)} {run}", False, time.monotonic()
        pid = os.getpid()
        try:
            _keep_alive(token, self)
            try:
                while holder := self._take(thread, call, token):
                    again = run and holder.token.partition(" ")[2] == run
                    if time.monotonic() - began >= max(timeout, SILENCE_SECONDS + HEARTBEAT_SECONDS if again else 0):
                        raise ThreadBusy(f"{self._busy_message(holder)} {hint or 'Try again when that run has ended.'}")
                    pause(min(0.02 + (time.monotonic() - began) / 10, 0.3))
            except HandrailError as error:  # whereas Ctrl-C may come just after the row was written
                refused = not isinstance(error, Unconfirmed)
                raise
            self._threads_by_token[token] = thread
            yield
        finally:
            _held.pop(token, None)
            self._threads_by_token.pop(token, None)
            if not refused and pid == os.getpid():  # a forked child may leave this block too
                self._release(token)

    def is_held(self, thread: str, call: str | None = None) -> bool:
        """Whether a living runner holds this call, or without one the thread or any of its calls."""
        return any(map(self._alive, self._table.select("thread = ? AND call = COALESCE(?, call)", thread, call)))

    def confirm(self, thread: str) -> None:
        """Raises `ThreadBusy` if we were silent for so long that another runner took the thread."""
        for token, held in self._threads_by_token.copy().items():
            # One that another of our threads has just given back is missing too.
            if held == thread and not self._database.query(_EXISTS, [token]) and token in self._threads_by_token:
                raise ThreadBusy(f"Thread {thread} went on elsewhere. Read it again with get().")

    def _take(self, thread: str, call: str, token: str) -> Lease | None:
        """Take the lease, or return its living holder. Waiting for that holder takes no write lock."""
        pid = os.getpid()
        while not ((holder := self._table.first("thread = ? AND call = ?", thread, call)) and self._alive(holder)):
            host, born = holders.host(), holders.born(pid) or 0
            with self._database.transaction(thread):
                if holder:
                    self._table.delete("token = ? AND seen = ?", holder.token, holder.seen)
                lease = Lease(thread, call, token, host, pid, born, self._database.now())
                if self._table.insert(lease, "ON CONFLICT DO NOTHING"):
                    return None
        return holder

    def _alive(self, lease: Lease) -> bool:
        if lease.token in _held:
            return True
        if lease.host != holders.host():
            return self._has_heartbeat(lease)
        return lease.pid != os.getpid() and holders.is_running(lease.pid, lease.born, heard=self._has_heartbeat(lease))

    def _has_heartbeat(self, lease: Lease) -> bool:
        silence = abs(self._database.now() - lease.seen)  # the clock may have been set back
        return silence < SILENCE_SECONDS or self._database.available_for() < RETURN_SECONDS

    def _busy_message(self, holder: Lease) -> str:
        if holder.token in _held:
            return f"Thread {holder.thread} is running elsewhere in this process."
        where = "" if holder.host == holders.host() else f" on {holder.host.partition(' ')[0]}"
        silent = "" if self._has_heartbeat(holder) else " It is silent, and may be suspended: continue it or end it."
        return f"Thread {holder.thread} is running elsewhere, in process {holder.pid}{where}.{silent}"

    def _release(self, token: str) -> None:
        """Delete the lease, or have the heartbeat retry that. Others would respect it while this process lives."""
        try:
            self._database.change("DELETE FROM handrail_leases WHERE token = ?", [token], _UPKEEP_TIMEOUT)
        except StoreError:
            _unreleased[token] = self
        else:
            _unreleased.pop(token, None)


_held: dict[str, Leases] = {}
_unreleased: dict[str, Leases] = {}
_heartbeat_thread: threading.Thread | None = None
after_fork(_held.clear)  # a child must not keep its parent's leases alive
after_fork(_unreleased.clear)


def _keep_alive(token: str, leases: Leases) -> None:
    global _heartbeat_thread
    _held[token] = leases
    if _heartbeat_thread is None or not _heartbeat_thread.is_alive():
        _heartbeat_thread = threading.Thread(target=_heartbeat, daemon=True)
        _heartbeat_thread.start()


def _renew(database: Database, tokens: list[str]) -> None:
    for batch in batches(tokens):
        with suppress(StoreError):
            sql = f"UPDATE handrail_leases SET seen = ? WHERE token IN ({placeholders(batch)})"
            database.change(sql, [database.now(), *batch], _UPKEEP_TIMEOUT)


def _heartbeat() -> None:
    while True:
        time.sleep(HEARTBEAT_SECONDS)
        held: dict[Database, list[str]] = {}
        for token, leases in _held.copy().items():
            held.setdefault(leases._database, []).append(token)
        for database, tokens in held.items():
            _renew(database, tokens)
        unreachable = set()
        for token, leases in _unreleased.copy().items():
            if leases._database not in unreachable:  # waiting for it again would hold up the next heartbeat
                leases._release(token)
            if token in _unreleased:
                unreachable.add(leases._database)
