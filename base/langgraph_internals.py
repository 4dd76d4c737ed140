"""Every use of a private part of LangGraph. `pyproject.toml` bounds LangGraph to one minor version for this file."""

import asyncio
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants as keys
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.pregel._algo import _scratchpad
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.types import Interrupt

__all__ = ["StreamMessagesHandler"]

_OF_A_PARENT = (
    keys.CONFIG_KEY_CHECKPOINTER,
    keys.CONFIG_KEY_DURABILITY,
    keys.CONFIG_KEY_READ,
    keys.CONFIG_KEY_RESUMING,
    keys.CONFIG_KEY_TASK_ID,
)
"""What makes a graph that a node invokes a subgraph of that node's."""


def configured(config: RunnableConfig, key: str) -> Any:
    return config.get("configurable", {}).get(key)


def checkpointer_of(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    saver = configured(config, keys.CONFIG_KEY_CHECKPOINTER)
    return saver if isinstance(saver, BaseCheckpointSaver) else None


def runtime_of(config: RunnableConfig) -> Runtime[Any]:
    return configured(config, keys.CONFIG_KEY_RUNTIME) or DEFAULT_RUNTIME


def with_runtime(config: RunnableConfig, **changes: Any) -> RunnableConfig:
    """A copy of the config, with other values for `ToolRuntime`, `get_runtime()` and `get_stream_writer()`."""
    runtime = runtime_of(config).override(**changes)
    return {**config, "configurable": {**config.get("configurable", {}), keys.CONFIG_KEY_RUNTIME: runtime}}


def has_parent_graph(config: RunnableConfig) -> bool:
    """Whether a graph's node is calling. A client can send a `checkpoint_ns`, but not a function."""
    return callable(configured(config, keys.CONFIG_KEY_READ))


def checkpoint_id(config: RunnableConfig, namespace: str) -> str | None:
    """The id of the current checkpoint of this graph or one of its parents."""
    return (configured(config, keys.CONFIG_KEY_CHECKPOINT_MAP) or {}).get(namespace)


def task_index(config: RunnableConfig) -> int:
    """The position of this task among the `Send`s of its step."""
    return int(config["metadata"]["langgraph_path"][1])


def has_streamed(handler: StreamMessagesHandler, message_id: str | None) -> bool:
    return message_id in handler.seen


def constructor_arguments(graph: Pregel[Any, Any, Any, Any]) -> dict[str, Any]:
    """The keywords that rebuild a compiled graph as a subclass. `Pregel.copy` reads them the same way."""
    return dict(vars(graph))


def detached(config: RunnableConfig, values: dict[str, Any]) -> RunnableConfig:
    """A config for a graph that is no subgraph, with the caller's own settings, callbacks and runtime."""
    given = config.get("configurable", {})
    kept = {k: v for k, v in given.items() if k == keys.CONFIG_KEY_RUNTIME or not k.startswith(("__", "checkpoint_"))}
    return {**config, "configurable": kept | values}


def is_resuming(config: RunnableConfig) -> bool:
    return bool(configured(config, keys.CONFIG_KEY_RESUMING))


def resume_values(config: RunnableConfig) -> dict[str, Any]:
    """The values of `Command(resume={interrupt_id: value})`, by interrupt id."""
    return configured(config, keys.CONFIG_KEY_RESUME_MAP) or {}


def take_resume_value(config: RunnableConfig) -> Any:
    """Return the value of a plain `Command(resume=value)`, which no `interrupt()` of this run will then get."""
    scratchpad = configured(config, keys.CONFIG_KEY_SCRATCHPAD)
    return scratchpad.get_null_resume(True) if scratchpad else None


def forget_resume_value(config: RunnableConfig, loop: asyncio.AbstractEventLoop | None) -> None:
    """Remove a plain resume value from the checkpoint, so that no later run gets it.

    LangGraph keeps it until the outermost graph's step ends, and hands it to any interrupt within that step.
    So `invoke(None)` would repeat a yes to the next question.
    """
    scratchpad = configured(config, keys.CONFIG_KEY_SCRATCHPAD)
    if scratchpad and scratchpad.get_null_resume(False) is not None:
        _call_saver(config, loop, "put_writes", "", [(keys.RESUME, None)], keys.NULL_TASK_ID)


def saved_interrupts(config: RunnableConfig, loop: asyncio.AbstractEventLoop | None) -> list[Interrupt]:
    """The interrupts that earlier runs of this step have raised in tasks that are still unfinished."""
    saved = _call_saver(config, loop, "get_tuple", configured(config, "checkpoint_ns").rpartition("|")[0])
    writes = saved.pending_writes or () if saved else ()
    finished = {task for task, channel, _ in writes if channel not in (keys.INTERRUPT, keys.RESUME, keys.ERROR)}
    raised = (value for task, channel, value in writes if channel == keys.INTERRUPT and task not in finished)
    return [interrupt for interrupts in raised for interrupt in interrupts]


def _call_saver(
    config: RunnableConfig, loop: asyncio.AbstractEventLoop | None, method: str, namespace: str, *arguments: Any
) -> Any:
    """Call the checkpointer for the current checkpoint of `namespace`. In an async run it may have no sync methods."""
    if (saver := checkpointer_of(config)) is None:
        return None
    checkpoint = configured(config, keys.CONFIG_KEY_CHECKPOINT_MAP)[namespace]
    address = {"thread_id": configured(config, "thread_id"), "checkpoint_ns": namespace, "checkpoint_id": checkpoint}
    result = getattr(saver, f"a{method}" if loop else method)({"configurable": address}, *arguments)
    return asyncio.run_coroutine_threadsafe(result, loop).result() if loop else result


class ToolScope:
    """The config for one tool call, under which `interrupt()` counts the answers of that call alone.

    LangGraph counts them for each node. A node that runs a finished write only once would hand that write's answer
    to the next call.
    """

    def __init__(
        self, config: RunnableConfig, name: str, answers: Sequence[Any], *, resumed: bool, subgraphs: bool
    ) -> None:
        """`answers` are the call's earlier ones. Only a `resumed` call gets this run's plain resume value."""
        values = dict(config.get("configurable", {}))
        parent, namespace = values.get(keys.CONFIG_KEY_SCRATCHPAD), f"{values.get('checkpoint_ns', '')}-{name}"
        steps = (parent.step, parent.stop) if parent else (0, 0)
        writes: Any = [(name, keys.RESUME, list(answers))]
        self._scratchpad = _scratchpad(
            parent if resumed else None, writes, name, namespace, resume_values(config), *steps
        )
        values |= {keys.CONFIG_KEY_SCRATCHPAD: self._scratchpad, "checkpoint_ns": namespace}
        if send := values.get(keys.CONFIG_KEY_SEND):
            values[keys.CONFIG_KEY_SEND] = lambda sent: send([write for write in sent if write[0] != keys.RESUME])
        for key in () if subgraphs else _OF_A_PARENT:
            values.pop(key, None)
        self.config: RunnableConfig = {**config, "configurable": values}

    @property
    def answers(self) -> list[Any]:
        """All that the call's `interrupt()`s have been given so far."""
        return list(self._scratchpad.resume)
