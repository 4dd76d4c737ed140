"""Lets one run at a time work on a thread of the plain graph, as `Agent` does for its own.

A checkpointer takes two runs at once for two branches, and keeps the later: the other's message would vanish.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from handrail.base.background import off_loop
from handrail.graph.kit import Kit
from handrail.graph.node import server_run
from handrail.graph.state import Input, Output, State
from handrail.graph.wiring import Graph

QUEUE_SECONDS = 900.0
"""How long a message waits for its turn on a server, whose clients expect a queue."""

_paused: dict[tuple[object, str, str], ExitStack] = {}
"""The leases of streams that stand at a `yield`, by their reader, thread and scope."""


def exclusive(graph: Graph, kit: Kit) -> Graph:
    return _Exclusive(**vars(graph), kit=kit)


class _Exclusive(CompiledStateGraph[State, Any, Input, Output]):
    """`invoke`, `batch` and the event streams all go through these two methods."""

    def __init__(self, *, kit: Kit, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.kit = kit

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        turn = _Turn(self, input, config)
        with turn.held:
            turn.take(_reader())
            for item in super().stream(input, config, **self._saving(options)):
                with turn.paused():
                    yield item

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        turn = _Turn(self, input, config)
        try:
            await off_loop(partial(turn.take, _reader()))
            items: Any = super().astream(input, config, **self._saving(options))
            async with aclosing(items):
                async for item in items:
                    with turn.paused():
                        yield item
        finally:
            await off_loop(turn.held.close)

    def _saving(self, options: dict[str, Any]) -> dict[str, Any]:
        """By default LangGraph saves in the background, so a write could outlive the message that asked for it."""
        chosen = options.get("durability") or "checkpoint_during" in options
        unset = isinstance(self.checkpointer, BaseCheckpointSaver) and not chosen
        return options | {"durability": "sync"} if unset else options


class _Turn:
    def __init__(self, graph: _Exclusive, input: Any, config: RunnableConfig | None) -> None:
        merged = ensure_config(merge_configs(graph.config, config))
        configured = merged.get("configurable", {})
        self.held = ExitStack()
        self._leases = graph.kit.store.leases
        # A subgraph's thread is its parent's, which may run several subgraphs side by side.
        thread = None if configured.get("checkpoint_ns") else configured.get("thread_id")
        self._thread = "" if thread is None else str(thread)
        # Each saver in memory has its own thread "1".
        private = f" {os.getpid()} {id(graph.checkpointer)}" if isinstance(graph.checkpointer, InMemorySaver) else ""
        self._scope = f"graph {graph.kit.name}{private}"
        self._run = server_run(merged) or ""
        # An answer never queues: by its turn, it would meet the next question.
        self._patience = QUEUE_SECONDS if self._run and not isinstance(input, Command) else 0

    def take(self, reader: object) -> None:
        if not self._thread:
            return
        # One who answers from within the loop over a stream, or has left that loop, does not race with it.
        if earlier := _paused.pop((reader, self._thread, self._scope), None):
            earlier.close()
        self.held.enter_context(self._leases.hold(self._thread, self._scope, self._patience, run=self._run))

    @contextmanager
    def paused(self) -> Iterator[None]:
        key = (_reader(), self._thread, self._scope)
        _paused[key] = self.held
        try:
            yield
        finally:
            if _paused.get(key) is self.held:
                _paused.pop(key, None)


def _reader() -> object:
    with suppress(RuntimeError):
        if task := asyncio.current_task():
            return task
    return threading.current_thread()
