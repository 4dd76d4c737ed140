"""What every node shares: its context, how it ends, and one blocking function for sync and async callers."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.types import Command
from pydantic_core import to_jsonable_python

from handrail.base.background import Stopped, await_job
from handrail.base.langgraph_internals import checkpointer_of, configured, forget_resume_value, take_resume_value
from handrail.base.langgraph_loop import GraphRun
from handrail.base.notes import stamp
from handrail.base.secrets import hide_known
from handrail.base.settings import MEMORY
from handrail.base.steps import Steps, run_steps, start_steps
from handrail.gate.callers import caller_of
from handrail.gate.context import PARENT, GateContext, Position
from handrail.gate.messages import status_of
from handrail.graph.budget import Account
from handrail.graph.config import AgentConfig
from handrail.graph.events import WATCHER, Event, Watcher
from handrail.graph.state import State, Turn
from handrail.store.calls import CallRecord
from handrail.store.cancelling import is_cancelled
from handrail.store.checkpoints import Checkpoints
from handrail.tools.definition.context import Context

Routes = dict[str, str]
DEPS = "__handrail_deps"
"""The key of `configurable` that holds the deps of one call of `Agent`."""
_running: "ContextVar[NodeContext | None]" = ContextVar("running_node", default=None)


class Exit(NamedTuple):
    """How a node ended."""

    reason: str
    """A key of the node's routes in `wiring.py`."""
    update: dict[str, Any]


@dataclass
class NodeContext:
    """One execution of a node."""

    agent: AgentConfig
    state: State
    config: RunnableConfig
    loop: asyncio.AbstractEventLoop | None = None
    """The caller's event loop, on which async tools run."""

    def __post_init__(self) -> None:
        self.store, self.position = self.agent.gate.store, Position.of(self.config)
        self.watcher: Watcher = configured(self.config, WATCHER) or Watcher()
        self.parent: GateContext | None = configured(self.config, PARENT)
        self.outer = _running.get()
        """The node within whose tool this run is, be it a sub-agent or a run of its own."""
        self.stop = self.watcher.stop or threading.Event()
        if (owner := caller_of(self.config).owner) is not None:  # in place of any that a client wrote into the state
            self.state = {**self.state, "user": owner}
            if turn := self.state.get("turn"):
                self.state["turn"] = {**turn, "user": owner}

    @property
    def turn(self) -> Turn:
        return self.state["turn"]

    @property
    def thread(self) -> str:
        """The thread that its calls belong to."""
        return self.parent.thread if self.parent else self.own_thread

    @property
    def own_thread(self) -> str:
        """A graph without a checkpointer has no thread, so each turn stands alone."""
        return str(configured(self.config, "thread_id") or self.turn["id"])

    @property
    def nested(self) -> bool:
        """Whether the graph runs as a subgraph."""
        return bool(self.position.namespace)

    @property
    def hosted(self) -> bool:
        """Whether this is the compiled graph, as opposed to a run of `Agent`."""
        return not isinstance(checkpointer_of(self.config), Checkpoints)

    @property
    def tool_context(self) -> Context:
        if self.parent:  # a sub-agent has its own deps, or else its caller's
            gate, outer = self.agent.gate, self.parent.tool_context
            return replace(outer, deps=gate.require_deps(outer.deps if gate.deps is None else None))
        # The compiled graph's config may come from a server's client, or from another agent's tool.
        deps = self.agent.gate.require_deps(None if self.hosted else configured(self.config, DEPS))
        return Context(self.turn["user"], self.turn["context"], self.thread, deps=deps)

    @cached_property
    def accounts(self) -> list[Account]:
        """This run's account, if anything reads it, and those of the runs around it."""
        budget, messages = self.agent.budget, self.state["messages"]
        reports_usage = not (self.hosted or self.parent)
        own = [Account.of(self.store, self.thread, self.turn, messages, budget)] if budget or reports_usage else []
        return [*own, *self.outer_accounts]

    @cached_property
    def outer_accounts(self) -> list[Account]:
        if self.outer:
            return self.outer.accounts
        saved = self.turn.get("outer")  # which a server's client could write
        return [Account.from_data(self.store, data) for data in saved] if saved and not self.hosted else []

    def outer_accounts_to_save(self) -> list[dict[str, Any]]:
        """Those on this store. Another's address may hold a password, so it is not saved."""
        ours = self.store.database
        return [
            account.to_data()
            for account in self.outer_accounts
            if account.store.database is ours or account.store.database.location == ours.location != MEMORY
        ]

    def for_gate(self, history: Sequence[AnyMessage] = (), reply: AIMessage | None = None) -> GateContext:
        """Describe this run to the gate: the model has read `history`, and then given `reply`."""
        turn = self.turn
        own = GateContext(
            gate=self.agent.gate,
            tool_context=self.tool_context,
            loop=self.loop,
            stop=self.stop,
            config=self.config,
            state=self.state,
            position=self.position,
            hosted=self.hosted,
            root=turn["root"],
            conversation=None if self.nested else turn["root"],
            turn=turn["id"],
            history=history,
            reply=reply,
            on_result=self.emit_result if self.watcher.on_event else None,
            on_progress=self._emit_progress if self.watcher.on_event else None,
        )
        if not (parent := self.parent):
            return own
        shared = {name: getattr(parent, name) for name in ("root", "conversation", "turn")}
        return replace(own, **shared, history=[*parent.history, *history], parent=parent)

    def emit(self, type: str, **fields: Any) -> None:
        """Report one of the events in `events.py`."""
        if self.watcher.on_event:
            self.watcher.on_event(cast(Event, {"type": type, "thread": self.thread, **fields}))

    def emit_result(self, message: ToolMessage) -> None:
        id, tool = message.tool_call_id, message.name or ""
        self.emit("result", id=id, tool=tool, status=status_of(message), result=str(message.text))

    def _emit_progress(self, call: CallRecord, data: Any) -> None:
        plain = to_jsonable_python(data, fallback=str, bytes_mode="base64", inf_nan_mode="null")
        self.emit("progress", id=call.id, tool=call.tool, data=_without_secrets(plain))

    def with_notice(self, update: dict[str, Any]) -> dict[str, Any]:
        """In the compiled graph, add the update's `error` as a message, since callers read the last as the answer."""
        if not self.hosted:
            return update
        notice = AIMessage(f"The run stopped. {update['error']}", id=uuid4().hex, response_metadata=stamp("handrail"))
        return update | {"messages": [*update.get("messages", ()), notice]}

    def changes(self, **values: Any) -> dict[str, Any]:
        """Return those that differ from the state. LangGraph does work for each key that a node writes."""
        return {key: value for key, value in values.items() if self.state.get(key, ...) != value}

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def check_cancelled(self) -> None:
        """As `check_stop`, but it asks the store, and so cannot miss a `cancel` that has returned."""
        if self.is_cancelled():
            raise Stopped

    def is_cancelled(self) -> bool:
        """Whether its thread has been cancelled, or that of a run around it."""
        is_own = not (self.hosted or self.parent)
        return (is_own and is_cancelled(self.store, self.thread)) or bool(self.outer and self.outer.is_cancelled())


def within_cancelled_run() -> bool:
    """Whether the caller is a tool of a run that has been cancelled."""
    return bool((node := _running.get()) and node.is_cancelled())


def _without_secrets(data: Any) -> Any:
    if isinstance(data, dict):
        return {hide_known(key): _without_secrets(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_without_secrets, data))
    return hide_known(data) if isinstance(data, str) else data


class BaseNode(Runnable[State, Command[Any]]):
    def __init__(self, agent: AgentConfig, routes: Routes) -> None:
        self._agent, self._routes = agent, routes

    def _context(
        self, state: State, config: RunnableConfig | None, loop: asyncio.AbstractEventLoop | None = None
    ) -> NodeContext:
        context = NodeContext(self._agent, state, config or {}, loop)
        if not context.hosted and (run := GraphRun.of(context.config)):
            run.save_in_place()
        return context

    def _route(self, context: NodeContext, exit: Exit) -> Command[Any]:
        goto = self._routes[exit.reason]
        if goto == "approval" and context.nested:  # an answer that is already there was given to something else
            take_resume_value(context.config)
            forget_resume_value(context.config, context.loop)
        return Command(goto=goto, update=exit.update)


class Node(BaseNode):
    """Runs a blocking function. An async caller has it run on the pool, and waits for its end even when cancelled."""

    def __init__(
        self, agent: AgentConfig, routes: Routes, function: Callable[[NodeContext], Exit | Steps[Exit]]
    ) -> None:
        super().__init__(agent, routes)
        self._function = function

    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        return run_steps(self._run(self._context(input, config)))

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        context = self._context(input, config, asyncio.get_running_loop())
        return await await_job(partial(start_steps, self._run(context)), on_cancel=context.stop.set)

    def _run(self, context: NodeContext) -> Steps[Command[Any]]:
        context.agent = context.agent.current()
        token = _running.set(context)
        try:
            exit = self._function(context)
            return self._route(context, exit if isinstance(exit, Exit) else (yield from exit))
        finally:
            _running.reset(token)
