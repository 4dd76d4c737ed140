"""A bounded number of connections to PostgreSQL, which the threads of one process share.

psycopg's own pool connects in the background, where a wrong password becomes a timeout, and does not survive a fork.
"""

import os
import secrets
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from handrail.base.forks import keep_inherited, reset_after_fork

Connection = psycopg.Connection[Any]


@dataclass(eq=False)
class Session:
    connection: Connection
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    transactions: int = 0
    """The number of transactions that it has begun."""


class Pool:
    """Connects only when every open connection is in use."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._slots = threading.Semaphore(size)
        self._idle: list[Session] = []
        self._open: set[Session] = set()
        weakref.finalize(self, _close, self._idle)
        reset_after_fork(self, Pool._disown)

    def take(self, connect: Callable[[], Connection], timeout: float) -> Session | None:
        """Return a session, or None after `timeout`."""
        if not self._slots.acquire(timeout=timeout):
            return None
        try:
            with suppress(IndexError):
                return self._idle.pop()
            self._open.add(session := Session(connect()))
            return session
        except BaseException:
            self._slots.release()
            raise

    def release(self, session: Session) -> None:
        """Return a session to the pool. Close it if it is broken, or still in a transaction."""
        if session not in self._open:  # it is our parent's
            return
        try:
            if session.connection.pgconn.transaction_status == TransactionStatus.IDLE:
                self._idle.append(session)
            else:
                self._open.discard(session)
                session.connection.close()
        finally:
            self._slots.release()

    def close_idle(self) -> None:
        self._open.difference_update(_close(self._idle))

    def _disown(self) -> None:
        """Drop the parent's connections in a forked child. Closing them in psycopg would end the parent's sessions."""
        for session in self._open:
            with suppress(psycopg.Error, OSError):
                os.close(session.connection.fileno())
        keep_inherited(*self._open)
        self._open.clear()
        self._idle.clear()
        self._slots = threading.Semaphore(self.size)


def _close(idle: list[Session]) -> list[Session]:
    closed = []
    with suppress(IndexError):
        while True:
            closed.append(idle.pop())
            closed[-1].connection.close()
    return closed
