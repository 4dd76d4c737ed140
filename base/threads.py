"""Daemon threads, which never hold up the process's exit: one for a job at once, or a pool of a few for many jobs."""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from handrail.base.forks import after_fork, reset_after_fork

IDLE_SECONDS = 2.0
"""How long a thread waits for more work."""
TICK_SECONDS = 0.05
HUNG_TICKS = 20
"""A job counts as hung after this many ticks. A clock would also count a pause of the whole process."""
_Job = tuple[Callable[[], Any], Future[Any]]
_idle: list[SimpleQueue[_Job]] = []
after_fork(lambda: _idle.clear())
_this_thread = threading.local()


def running_future() -> Future[Any]:
    """Return a future that cannot be cancelled."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def settle[T](work: Callable[[], T], future: Future[T], before: Callable[[], object] = lambda: None) -> None:
    """Give the future what `work` returns or raises. `before` is called just ahead of that."""
    try:
        result = work()
    except BaseException as error:
        before()
        future.set_exception(error)
    else:
        before()
        future.set_result(result)


def in_thread[**P, T](function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Run a function at once, on an idle thread or a new one, so that work which hangs blocks no other work."""
    try:
        queue = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=(queue := SimpleQueue(),), daemon=True).start()
    queue.put((partial(contextvars.copy_context().run, function, *args, **kwargs), future := running_future()))
    return future


def _serve(queue: SimpleQueue[_Job]) -> None:
    while True:
        try:  # it is idle before the caller wakes, so that the caller's next job reuses it
            settle(*queue.get(timeout=IDLE_SECONDS), partial(_idle.append, queue))
        except Empty:
            with suppress(ValueError):  # it has just been taken, and its work is on the way
                return _idle.remove(queue)


class Ticker:
    """Calls functions at each tick, on one thread that runs only while there are any."""

    def __init__(self) -> None:
        self._reset()
        reset_after_fork(self, Ticker._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._functions: set[Callable[[], object]] = set()
        self._running = False

    def add(self, function: Callable[[], object]) -> None:
        with self._lock:
            self._functions.add(function)
            if not self._running:
                contextvars.Context().run(in_thread, self._run)
                self._running = True

    def discard(self, function: Callable[[], object]) -> None:
        self._functions.discard(function)

    def _run(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            for function in self._functions.copy():
                with suppress(RuntimeError):  # the system refuses a new thread, so the next tick tries again
                    function()
            with self._lock:
                if not self._functions:
                    self._running = False
                    return


TICKER = Ticker()


class Pool:
    """Runs jobs in order, `size` at a time.

    It cannot starve or deadlock. A job that waits for other work gives up its place meanwhile (see `waiting`). A job
    that hangs gives up its place and adds another, so that even a long queue of such jobs is soon passed.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()
        reset_after_fork(self, Pool._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()  # reentrant, since the garbage collector may close a stream, and wait, anywhere
        self._queue: deque[_Job] = deque()
        self._ages: dict[int, int] = {}
        """The threads that have a place, and the ticks for which each has run its job."""
        self._hung: set[int] = set()
        self._is_starting = False
        """Threads start one by one, since the first has often emptied the queue before a second could help."""

    def submit[**P, T](self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future = running_future()
        with self._lock:
            self._queue.append((partial(contextvars.copy_context().run, function, *args, **kwargs), future))
            self._add_thread()
        return future

    def _has_room(self) -> bool:
        return len(self._ages) < self._size + len(self._hung)

    def _add_thread(self) -> None:
        if self._queue and not self._is_starting and self._has_room():
            contextvars.Context().run(in_thread, self._work)
            self._is_starting = True

    def _work(self) -> None:
        _this_thread.pool = self
        try:
            job = self._take(first=True)
            while job:
                settle(*job)
                job = self._take(first=False)
        finally:
            _this_thread.pool = None

    def _take(self, *, first: bool) -> _Job | None:
        """Return this thread's next job, or None if it is no longer needed."""
        thread = threading.get_ident()
        with self._lock:
            self._is_starting &= not first
            self._ages.pop(thread, None)
            self._hung.discard(thread)
            if not (self._queue and self._has_room()):
                return None
            job = self._queue.popleft()
            with suppress(RuntimeError):  # the system refuses a new thread, but this one goes on
                self._seat(thread, 0)
                self._add_thread()
            return job

    def _seat(self, thread: int, age: int) -> None:
        self._ages[thread] = age
        TICKER.add(self._tick)

    def _tick(self) -> None:
        with self._lock:
            self._hung.update(thread for thread, age in self._ages.items() if age >= HUNG_TICKS)
            self._ages = {thread: age + 1 for thread, age in self._ages.items() if age < HUNG_TICKS}
            self._add_thread()
            if not self._ages:
                TICKER.discard(self._tick)

    @contextmanager
    def _without_place(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._lock:
            age = self._ages.pop(thread, None)
            self._add_thread()
        try:
            yield
        finally:
            if age is not None:
                with self._lock:
                    self._seat(thread, age)


def waiting() -> AbstractContextManager[None]:
    """Mark a wait for other work. If this is a pool's thread, another takes its place meanwhile."""
    pool: Pool | None = getattr(_this_thread, "pool", None)
    return pool._without_place() if pool else nullcontext()


OWN_WORK = Pool(8)
"""For what async runs do off their event loop: the nodes and the store."""
SYNC_TOOLS = Pool(32)
"""For the sync tools of async runs. Apart from `OWN_WORK`, so that slow tools hold up no other step."""
