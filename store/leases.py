"""Leases: only one runner at a time works on a thread, and a dead one never blocks it."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from handrail.base.errors import StoreError, ThreadBusy
from handrail.store.database import Database
from handrail.store.table import Table

HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 25.0
"""How long a holder on another machine may be silent before it counts as dead."""


@dataclass(frozen=True)
class Lease:
    thread: str
    call: str
    token: str
    host: str
    pid: int
    born: float
    seen: float


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = Table(database, "handrail_leases", Lease, ())

    @contextmanager
    def hold(self, thread: str, call: str = "", patience: float = 0) -> Iterator[None]:
        """Hold a thread, or one call of it. Raises `ThreadBusy` if a living runner keeps it past `patience`."""
        token = secrets.token_hex(8)
        deadline = time.monotonic() + patience
        try:
            _keep_alive(token, self)
            while not self._take(thread, call, token):
                if time.monotonic() >= deadline:
                    raise ThreadBusy(f"Thread {thread} is running elsewhere. Try again when that run has ended.")
                time.sleep(0.02)
            yield
        finally:
            _held.pop(token, None)
            with suppress(StoreError):  # the row then lapses by itself
                self._table.delete("token = ?", token)

    def is_held(self, thread: str) -> bool:
        return any(map(_alive, self._table.select("thread = ?", thread)))

    def renew(self, token: str) -> None:
        with suppress(StoreError):
            self._table.update({"seen": time.time()}, "token = ?", token)

    def _take(self, thread: str, call: str, token: str) -> bool:
        lease = Lease(thread, call, token, socket.gethostname(), os.getpid(), _born(os.getpid()) or 0, time.time())
        with self._database.transaction():
            if (holder := self._table.first("thread = ? AND call = ?", thread, call)) and not _alive(holder):
                self._table.delete("token = ?", holder.token)
            return self._table.insert(lease, "ON CONFLICT DO NOTHING")


def _alive(lease: Lease) -> bool:
    heard = time.time() - lease.seen < SILENCE_SECONDS
    if lease.host != socket.gethostname():
        return heard
    if lease.pid == os.getpid():
        return lease.token in _held
    # A suspended process is silent but alive. A process that was born later has only inherited the pid.
    born = _born(lease.pid)
    return born is not None and (heard or abs(born - lease.born) < 2)


def _born(pid: int) -> float | None:
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.NoSuchProcess:
        return None
    except psutil.AccessDenied:
        return 0


_held: dict[str, Leases] = {}
_heart: threading.Thread | None = None
if hasattr(os, "register_at_fork"):  # a child must not keep its parent's leases alive
    os.register_at_fork(after_in_child=_held.clear)


def _keep_alive(token: str, leases: Leases) -> None:
    global _heart
    _held[token] = leases
    if _heart is None or not _heart.is_alive():
        _heart = threading.Thread(target=_beat, daemon=True)
        _heart.start()


def _beat() -> None:
    while True:
        time.sleep(HEARTBEAT_SECONDS)
        for token, leases in _held.copy().items():
            leases.renew(token)
