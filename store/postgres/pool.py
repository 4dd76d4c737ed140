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
    """How many it has begun."""


class Pool:
    """Connects only when every open connection is in use."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._places = threading.Semaphore(size)
        self._idle: list[Session] = []
        self._open: set[Session] = set()
        weakref.finalize(self, _close, self._idle)
        reset_after_fork(self, Pool._disown)

    def take(self, connect: Callable[[], Connection], timeout: float) -> Session | None:
        """None if none came free in time."""
        if not self._places.acquire(timeout=timeout):
            return None
        try:
            with suppress(IndexError):
                return self._idle.pop()
            self._open.add(session := Session(connect()))
            return session
        except BaseException:
            self._places.release()
            raise

    def give_back(self, session: Session) -> None:
        """One that is broken, or still in a transaction, is closed."""
        if session not in self._open:  # it is our parent's
            return
        try:
            if session.connection.pgconn.transaction_status == TransactionStatus.IDLE:
                self._idle.append(session)
            else:
                self._open.discard(session)
                session.connection.close()
        finally:
            self._places.release()

    def close_idle(self) -> None:
        self._open.difference_update(_close(self._idle))

    def _disown(self) -> None:
        """In a forked child. A goodbye would end the parent's sessions, and an open socket would outlive them."""
        for session in self._open:
            with suppress(psycopg.Error, OSError):
                os.close(session.connection.fileno())
        keep_inherited(*self._open)
        self._open.clear()
        self._idle.clear()
        self._places = threading.Semaphore(self.size)


def _close(idle: list[Session]) -> list[Session]:
    closed = []
    with suppress(IndexError):
        while True:
            closed.append(idle.pop())
            closed[-1].connection.close()
    return closed
