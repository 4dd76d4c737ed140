"""Runs a user's function to its real end, sync or async, in a way that can be cancelled."""

import asyncio
import inspect
import threading
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AsyncContextDecorator, ContextDecorator
from functools import partial
from itertools import islice
from typing import Any

from handrail.base.background import abandon, on_loop, wait_for
from handrail.base.threads import Pool, in_thread, running_future, settle

MAX_ITEMS = 1_000_000
_MAX_DEPTH = 32
_CANCEL_SECONDS = 0.2
_SCALARS = (str, int, float, bool, type(None))


class Task:
    """Starts `function`: an async one on `loop` or a shared background loop, a sync one on `pool` or its own thread.

    A generator, coroutine or future does its work only when it is consumed. The task consumes any that the function
    returns, so `future` ends only when all the work has, even after `cancel`.
    """

    def __init__(
        self, function: Callable[[], Any], loop: asyncio.AbstractEventLoop | None, pool: Pool | None = None
    ) -> None:
        self.started = False
        """Whether any of the function's code has run. After `cancel` this no longer changes."""
        self._loop, self._lock, self._cancelled = loop, threading.Lock(), False
        self._awaiting: tuple[Future[Any], Future[Any]] | None = None
        self._in_thread = pool.submit if pool else in_thread
        self._began: float | None = None
        if inspect.iscoroutinefunction(function):
            self._began, self.future = time.monotonic(), running_future()
            self._schedule(function).add_done_callback(self._on_return)
        else:
            self.future = self._in_thread(self._run, function)

    @property
    def seconds(self) -> float:
        """Its age, without the time for which it stood in the pool's queue."""
        return 0 if self._began is None else time.monotonic() - self._began

    def cancel(self) -> None:
        """Cancel async work, and keep work that has not begun from beginning. Python cannot stop a sync function."""
        with self._lock:
            self._cancelled, awaiting = True, self._awaiting
        if awaiting:
            ended, scheduled = awaiting
            ended.cancel()
            abandon(scheduled)
            wait_for(self.future, _CANCEL_SECONDS)

    def _run(self, function: Callable[[], Any]) -> Any:
        self._began = time.monotonic()
        self._begin()
        return self._finish(function)

    def _on_return(self, ended: Future[Any]) -> None:
        """Consuming a value can block, so only one with nothing to consume is handled on the event loop."""
        if ended.cancelled() or ended.exception() is not None or type(ended.result()) in _SCALARS:
            settle(ended.result, self.future)
        else:
            self._in_thread(settle, partial(self._finish, ended.result), self.future)

    def _finish(self, get_value: Callable[[], Any]) -> Any:
        result = self._consume(get_value(), {})
        if inspect.isroutine(result) or isinstance(result, partial | ContextDecorator | AsyncContextDecorator):
            raise TypeError(f"it returned a {type(result).__name__} in place of a result, and nothing has run that")
        return result

    def _begin(self) -> None:
        with self._lock:
            if self._cancelled:
                raise CancelledError
            self.started = True

    def _await(self, function: Callable[[], Awaitable[Any]]) -> Any:
        return self._schedule(function).result()

    def _schedule(self, function: Callable[[], Awaitable[Any]]) -> Future[Any]:
        # The future that asyncio gives counts as done once it is cancelled, although its coroutine may go on.
        ended: Future[Any] = Future()

        async def work() -> None:
            if ended.set_running_or_notify_cancel():
                try:
                    self._begin()
                    ended.set_result(await function())
                except BaseException as error:
                    ended.set_exception(error)

        with self._lock:
            if self._cancelled:
                raise CancelledError
            self._awaiting = ended, on_loop(work, self._loop)
        return ended

    def _consume(self, value: Any, seen: dict[int, tuple[Any, Any]], depth: int = 0) -> Any:
        """Return `value` with each lazy object in it replaced by what that yields."""
        if type(value) in _SCALARS or depth > _MAX_DEPTH:
            return value
        if id(value) not in seen:
            seen[id(value)] = value, value  # a list that holds itself stays as it is
            seen[id(value)] = value, self._consumed(value, partial(self._consume, seen=seen, depth=depth + 1))
        return seen[id(value)][1]

    def _consumed(self, value: Any, consume: Callable[[Any], Any]) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(consume, value))
        if type(value) is dict:
            return {key: consume(item) for key, item in value.items()}
        if inspect.isawaitable(value):
            return consume(self._await(lambda: value))
        if isinstance(value, Future):
            return consume(value.result())
        kind: Any = type(value)
        opaque = kind.__repr__ is object.__repr__  # its items are all that it has to show
        if isinstance(value, AsyncIterator) or (opaque and isinstance(value, AsyncIterable)):
            items = self._await(partial(_collect, value))
        elif isinstance(value, Iterator) or (opaque and isinstance(value, Iterable) and not hasattr(value, "keys")):
            items = list(islice(value, MAX_ITEMS + 1))
        else:
            return value
        if len(items) > MAX_ITEMS:
            raise OverflowError(f"it yielded more than {MAX_ITEMS:,} items, and was stopped there")
        return consume(items)


async def _collect(source: AsyncIterable[Any]) -> list[Any]:
    items = []
    async for item in source:
        items.append(item)
        if len(items) > MAX_ITEMS:
            break
    return items
