"""The private loop that runs a LangGraph graph, as seen from one of its nodes. See `langgraph_internals`."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants as keys
from langgraph.types import Command

from handrail.base.background import block_on, off_loop
from handrail.base.langgraph_internals import configured, resume_values


@dataclass(frozen=True)
class GraphRun:
    """One `invoke` or `stream` of the graph that a node belongs to."""

    loop: Any

    @classmethod
    def of(cls, config: RunnableConfig) -> "GraphRun | None":
        """Return None outside a graph."""
        call = configured(config, keys.CONFIG_KEY_CALL)
        return cls(call.keywords["schedule_task"].__self__) if call else None

    @property
    def outermost(self) -> "GraphRun":
        """The run of the graph that has no parent."""
        parent = self.of(self.loop.config) if self.loop.is_nested else None
        return parent.outermost if parent else self

    @property
    def nodes(self) -> dict[str, object]:
        """What was given to `add_node`, by name. A function is wrapped."""
        return {name: node.bound for name, node in self.loop.nodes.items()}

    def save_in_place(self) -> None:
        """For a run that waits for each checkpoint and keeps no task's writes: spare it the trips to another thread."""
        self.loop.checkpointer_put_writes = None
        if not isinstance(self.loop.stack, AsyncExitStack):
            self.loop.submit = _call_now

    def keep_alive(self, value: object) -> None:
        """Hold a reference to `value` for as long as the run exists, in place of the one before."""
        self.loop._handrail_kept = value

    @property
    def is_replay(self) -> bool:
        """Whether the run began at a checkpoint that its caller named."""
        return not self.loop._loaded_latest

    def may_have_brought_answer(self) -> bool:
        """Whether a plain resume value can be this run's, and not one that an earlier run left in the checkpoint."""
        given = self.loop.input
        plain = isinstance(given, Command) and given.resume is not None and not resume_values(self.loop.config)
        return plain or bool(self.loop.is_nested)

    def wait_for_checkpoint(self) -> None:
        """Return once the latest checkpoint that LangGraph has begun to save is saved, or raise the saver's error."""
        saving = self._saving
        if isinstance(saving, asyncio.Future) and not saving.done():
            with suppress(RuntimeError):
                if asyncio.get_running_loop() is saving.get_loop():  # an async node has called blocking code
                    return
            block_on(asyncio.wait([saving]), saving.get_loop())
        if saving:
            saving.result()

    def has_interrupted(self) -> bool:
        return bool(_interrupt_ids(w for w in self.loop.checkpoint_pending_writes if self._has_written(w[0])))

    def is_outdated(self, event_loop: asyncio.AbstractEventLoop | None) -> bool:
        """Whether another run has saved a later checkpoint, or has replaced the interrupt that this one answers."""
        loop = self.loop
        if self.is_replay:
            return False
        address = {key: configured(loop.checkpoint_config, key) for key in ("thread_id", "checkpoint_ns")}
        saver, config = loop.checkpointer, {"configurable": address}
        latest = block_on(saver.aget_tuple(config), event_loop) if event_loop else saver.get_tuple(config)
        if latest is None or latest.checkpoint["id"] != loop.checkpoint["id"]:
            return latest is not None and latest.checkpoint["id"] > loop.checkpoint["id"]
        known = _interrupt_ids(loop.checkpoint_pending_writes)
        saved = _interrupt_ids(w for w in latest.pending_writes or () if not self._has_written(w[0]))
        return bool(known and saved - known) and self.may_have_brought_answer()

    def at_exit(self, callback: Callable[[], None]) -> None:
        """Call blocking code when the run ends, however it ends, once its last checkpoint is saved."""

        def on_exit() -> None:
            try:
                concurrent.futures.wait([self._saving] if self._saving else [])
            finally:
                callback()

        async def on_async_exit() -> None:
            try:
                if self._saving:
                    await asyncio.wait([self._saving])
            finally:
                await off_loop(callback)

        if isinstance(self.loop.stack, AsyncExitStack):
            self.loop.stack.push_async_callback(on_async_exit)
        else:
            self.loop.stack.callback(on_exit)

    @property
    def _saving(self) -> Any:
        return getattr(self.loop, "_put_checkpoint_fut", None)

    def _has_written(self, task: str) -> bool:
        return task in self.loop._written_task_ids


def _call_now(function: Callable[..., Any], *args: Any) -> concurrent.futures.Future[Any]:
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    future.set_result(function(*args))
    return future


def _interrupt_ids(writes: Iterable[tuple[str, str, Any]]) -> set[str]:
    return {each.id for _, channel, raised in writes if channel == keys.INTERRUPT for each in raised}
