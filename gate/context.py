"""What the gate needs to know about the run that a call belongs to."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from handrail.base.langgraph_internals import checkpoint_id, configured
from handrail.gate.config import GateConfig
from handrail.store import Store
from handrail.store.calls import CallRecord
from handrail.tools.definition.context import Context

PARENT = "__handrail_parent"
"""The key of `configurable` that holds the `GateContext` from which a sub-agent was called."""


class Position(NamedTuple):
    """Where in a LangGraph run a node is."""

    task: str
    """Names this step of this node. It stays the same when the step runs again after a pause or a crash."""
    checkpoint: str
    """The outermost graph's checkpoint."""
    namespace: str
    """Empty in the outermost graph."""

    @classmethod
    def of(cls, config: RunnableConfig) -> "Position":
        task = configured(config, "checkpoint_ns") or ""
        return cls(task, checkpoint_id(config, "") or "", task.rpartition("|")[0])


@dataclass(kw_only=True)
class HookContext:
    """Enough to run a tool's `effect`, `preview` or `ask_if`, which also happens outside any graph."""

    gate: GateConfig
    tool_context: Context
    loop: asyncio.AbstractEventLoop | None = None
    """The caller's event loop, on which async tools run."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Set when the caller has gone. A write that has started still runs to its end."""

    @property
    def store(self) -> Store:
        return self.gate.store

    @property
    def thread(self) -> str:
        return str(self.tool_context.thread)

    @property
    def user(self) -> str | None:
        return self.tool_context.user


@dataclass(kw_only=True)
class GateContext(HookContext):
    """The run around the calls of one reply."""

    config: RunnableConfig
    state: Any
    """The graph's state, for tools that ask for it."""
    position: Position
    hosted: bool
    """Whether another checkpointer than `Agent`'s keeps the thread, so that a client can replay earlier steps."""
    root: str
    """Names the conversation. Two checkpointers may each have a thread "1"."""
    conversation: str | None
    """`root`, or None where others can remove the first message, so that all under this thread id count as one."""
    turn: str
    """Names the user's latest message."""
    history: Sequence[AnyMessage]
    """What the model had read when it made the calls."""
    reply: AIMessage | None = None
    """The reply that holds the calls, once it is in the thread."""
    shows_whole_turn: bool = True
    """False where a summary has replaced the turn's first messages."""
    delegated: bool = False
    """Whether a tool has invoked this graph, as with a sub-agent."""
    on_result: Callable[[ToolMessage], None] | None = None
    on_progress: Callable[[CallRecord, Any], None] | None = None
    parent: "GateContext | None" = None
    """For a sub-agent: the run that has called it."""
    running: CallRecord | None = None
    """Within a tool: its call."""
    subagent_runs: Iterator[int] = field(default_factory=count)
    """Numbers the agents that this tool invokes, so that each finds its conversation when the tool starts again."""

    @property
    def outermost(self) -> "GateContext":
        return self.parent.outermost if self.parent else self

    @property
    def parent_call(self) -> str | None:
        return self.parent.running.id if self.parent and self.parent.running else None

    def record_ids(self, reply: AIMessage) -> list[str]:
        """The ids under which the store keeps a reply's calls."""
        return [str(call["id"]) for call in reply.tool_calls]

    def ids_in_thread(self) -> set[str]:
        """The record ids of all calls that the thread's messages still show."""
        replies = (message for message in (*self.history, self.reply) if isinstance(message, AIMessage))
        return {id for reply in replies for id in self.record_ids(reply)}
