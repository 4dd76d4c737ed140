"""Runs a node's one blocking function for sync and async callers alike."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.types import Command

from handrail.base.background import Stopped, off_loop
from handrail.graph.events import WATCHER, Event, Watcher
from handrail.graph.kit import Kit
from handrail.graph.state import State, Turn
from handrail.tools.core import Context

Next = Command[Any]


@dataclass
class Visit:
    """One execution of a node."""

    kit: Kit
    state: State
    config: RunnableConfig
    loop: asyncio.AbstractEventLoop | None = None
    """The caller's event loop, on which async tools run."""
    watcher: Watcher = field(init=False)
    stop: threading.Event = field(init=False)

    def __post_init__(self) -> None:
        self.watcher = self._configured(WATCHER) or Watcher()
        self.stop = self.watcher.stop or threading.Event()

    @property
    def turn(self) -> Turn:
        return self.state["turn"]

    @property
    def thread(self) -> str:
        """A graph without a checkpointer has no thread, so each turn stands alone."""
        return str(self._configured("thread_id") or self.turn["id"])

    @property
    def context(self) -> Context:
        return Context(self.turn["user"], self.turn["context"], self.thread)

    @property
    def task(self) -> str:
        """Names this step of the thread, and stays the same when the step is executed again."""
        return str(self._configured("checkpoint_ns") or "")

    @property
    def place(self) -> tuple[str, str, str]:
        """The conversation, the outermost graph's checkpoint, and our namespace within that."""
        checkpoint = (self._configured("checkpoint_map") or {}).get("", "")
        return self.turn["root"], checkpoint, self.task.rpartition("|")[0]

    @property
    def server_run(self) -> str | None:
        """The id that a server gave this run, and gives it again when it replays the run after a crash."""
        run = self._configured("run_id") or self.config.get("metadata", {}).get("run_id")
        return str(run) if run else None

    def emit(self, event: Event) -> None:
        if self.watcher.on_event:
            self.watcher.on_event(event)

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def _configured(self, key: str) -> Any:
        return self.config.get("configurable", {}).get(key)


class Node(Runnable[State, Next]):
    def __init__(self, kit: Kit, work: Callable[[Visit], Next]) -> None:
        self._kit = kit
        self._work = work

    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Next:
        return self._work(Visit(self._kit, input, config or {}))

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Next:
        visit = Visit(self._kit, input, config or {}, asyncio.get_running_loop())
        return await off_loop(partial(self._work, visit), on_cancel=visit.stop.set)
