"""Cancels an `Agent`'s thread from any process. The thread's status is the request, and its runner polls for it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from handrail.base.errors import StoreError
from handrail.base.forks import after_fork
from handrail.store import Store
from handrail.store.table import batches, placeholders
from handrail.store.threads import CANCELLED

POLL_SECONDS = 0.25


def cancel_thread(store: Store, thread: str) -> None:
    """Cancel the thread, unless its run has ended. Once this returns, no call of it can be claimed."""
    with store.transaction(thread, durable=True):
        known = store.threads.get(thread)
        if known.status not in ("running", "waiting", CANCELLED):
            return
        store.threads.update(thread, status=CANCELLED)
        for call in store.calls.open_in(thread):
            if not call.hosted:
                store.calls.close_open(thread, call.agent, call.root, call.checkpoint, call.namespace, call.parent)
        store.approvals.withdraw_unneeded(thread)


def is_cancelled(store: Store, thread: str) -> bool:
    return bool(_cancelled_among(store, [thread]))


@dataclass(eq=False)
class _Watch:
    store: Store
    thread: str
    on_cancel: Callable[[], object]


_watches: set[_Watch] = set()
_poller: threading.Thread | None = None
after_fork(_watches.clear)


@contextmanager
def watching(store: Store, thread: str, on_cancel: Callable[[], object]) -> Iterator[None]:
    """Call `on_cancel`, on another thread, if the thread is cancelled. One poller serves all runs of a process."""
    global _poller
    _watches.add(watch := _Watch(store, thread, on_cancel))
    try:
        if _poller is None or not _poller.is_alive():
            _poller = threading.Thread(target=_poll, daemon=True)
            _poller.start()
        yield
    finally:
        _watches.discard(watch)


def _poll() -> None:
    while True:
        seen = _watches.copy()
        time.sleep(POLL_SECONDS)
        by_store: dict[Store, list[_Watch]] = {}
        for watch in seen & _watches.copy():  # a short run costs no query
            by_store.setdefault(watch.store, []).append(watch)
        for store, watches in by_store.items():
            with suppress(StoreError):
                cancelled = _cancelled_among(store, [watch.thread for watch in watches])
                for watch in (watch for watch in watches if watch.thread in cancelled):
                    _watches.discard(watch)
                    watch.on_cancel()


def _cancelled_among(store: Store, threads: list[str]) -> set[str]:
    sql = "SELECT id FROM handrail_threads WHERE id IN ({}) AND status = ?"
    found = (store.database.query(sql.format(placeholders(batch)), [*batch, CANCELLED]) for batch in batches(threads))
    return {id for rows in found for (id,) in rows}
