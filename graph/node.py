"""Runs a node's one blocking function for sync and async callers alike."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_SCRATCHPAD, NULL_TASK_ID, RESUME
from langgraph.graph import END
from langgraph.types import Command

from handrail.base.background import Stopped, off_loop
from handrail.base.notes import stamp
from handrail.gate.callers import as_owner
from handrail.graph.config import Kit
from handrail.graph.events import WATCHER, Event, Watcher
from handrail.graph.state import State, Turn
from handrail.store.checkpoints import Checkpoints
from handrail.tools.definition.tool import Context

Next = Command[Any]


def server_run(config: RunnableConfig) -> str | None:
    """The id that a server gave this run, and gives it again when it replays the run after a crash."""
    run = config.get("configurable", {}).get("run_id") or config.get("metadata", {}).get("run_id")
    return str(run) if run else None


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
        self.state = as_owner(self.state, self.config)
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
    def nested(self) -> bool:
        """Whether the graph runs as a subgraph."""
        return "|" in self.task

    @property
    def replayable(self) -> bool:
        """Whether a client can go back to an earlier step. `Agent` keeps only the latest."""
        return not isinstance(self.checkpointer, Checkpoints)

    @property
    def checkpointer(self) -> Any:
        return self._configured(CONFIG_KEY_CHECKPOINTER)

    @property
    def place(self) -> tuple[str, str, str]:
        """The conversation, the outermost graph's checkpoint, and our namespace within that."""
        checkpoint = (self._configured("checkpoint_map") or {}).get("", "")
        return self.turn["root"], checkpoint, self.task.rpartition("|")[0]

    @property
    def server_run(self) -> str | None:
        return server_run(self.config)

    def emit(self, event: Event) -> None:
        if self.watcher.on_event:
            self.watcher.on_event(event)

    def drop_old_answer(self) -> None:
        """Call this before a question is shown: an answer that is already there was given to something else.

        A parent graph keeps its latest answer until its own step ends, and hands it to any interrupt inside that
        step, in this run and in later ones. So `invoke(None)` would repeat a yes to the next question.
        """
        if not self.nested or self._configured(CONFIG_KEY_SCRATCHPAD).get_null_resume(False) is None:
            return
        self._configured(CONFIG_KEY_SCRATCHPAD).get_null_resume(True)
        address = {"thread_id": self.thread, "checkpoint_ns": "", "checkpoint_id": self.place[1]}
        erasure = (RunnableConfig(configurable=address), [(RESUME, None)], NULL_TASK_ID)
        if self.checkpointer and self.loop:
            asyncio.run_coroutine_threadsafe(self.checkpointer.aput_writes(*erasure), self.loop).result()
        elif self.checkpointer:
            self.checkpointer.put_writes(*erasure)

    def end(self, update: dict[str, Any]) -> Next:
        """End the run with an `error`. On a server that is a message too, since chat clients show only those."""
        if self.server_run and not self.nested:
            notice = AIMessage(
                f"The run stopped. {update['error']}", id=uuid4().hex, response_metadata=stamp("handrail")
            )
            update = update | {"messages": [*update.get("messages", ()), notice]}
        return Command(goto=END, update=update)

    def changes(self, **values: Any) -> dict[str, Any]:
        """Those that differ from the state. LangGraph does work for each key that a node writes."""
        return {key: value for key, value in values.items() if self.state.get(key, ...) != value}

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
        return self._do(Visit(self._kit, input, config or {}))

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Next:
        visit = Visit(self._kit, input, config or {}, asyncio.get_running_loop())
        return await off_loop(partial(self._do, visit), on_cancel=visit.stop.set)

    def _do(self, visit: Visit) -> Next:
        visit.kit = visit.kit.now()
        command = self._work(visit)
        if command.goto == "approval":
            visit.drop_old_answer()
        return command
