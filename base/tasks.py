"""Runs a user's function to its real end, sync or async, in a way that can be cancelled."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AsyncContextDecorator, ContextDecorator
from functools import partial
from itertools import islice
from typing import Any

from handrail.base.background import abandon, in_thread, on_loop, wait_for

MAX_ITEMS = 1_000_000
_MAX_DEPTH = 32
_CANCEL_SECONDS = 0.2
_SCALARS = (str, int, float, bool, type(None))


class Task:
    """Starts `function` at once. Async work runs on `loop`, or without one on a shared background loop.

    A generator, coroutine or future does its work only when it is consumed. The task consumes any that the function
    returns, so `future` ends only when all the work has, even after `cancel`.
    """

    def __init__(self, function: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> None:
        self.started = False
        """Whether any of the function's code has run. After `cancel` this no longer changes."""
        self._loop, self._lock, self._cancelled = loop, threading.Lock(), False
        self._awaiting: tuple[Future[Any], Future[Any]] | None = None
        self.future = in_thread(self._run, function)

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
        if inspect.iscoroutinefunction(function):
            result = self._consume(self._await(function), {})
        else:
            self._begin()
            result = self._consume(function(), {})
        if inspect.isroutine(result) or isinstance(result, partial | ContextDecorator | AsyncContextDecorator):
            raise TypeError(f"it returned a {type(result).__name__} in place of a result, and nothing has run that")
        return result

    def _begin(self) -> None:
        with self._lock:
            if self._cancelled:
                raise CancelledError
            self.started = True

    def _await(self, function: Callable[[], Awaitable[Any]]) -> Any:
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
        return ended.result()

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
