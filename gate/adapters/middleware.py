"""The gate as middleware for `create_agent` and deepagents.

It adds no node. The first of a reply's calls to arrive puts them all on record, and the first that still has to run
raises one interrupt for all their questions.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, HumanMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.config import get_config

from handrail.base.background import block_on, off_loop
from handrail.base.errors import SetupError
from handrail.base.forks import Lock
from handrail.base.langgraph_internals import checkpoint_id, configured, task_index
from handrail.base.langgraph_loop import GraphRun
from handrail.base.notes import notes_on
from handrail.base.steps import run_steps
from handrail.base.text import clip
from handrail.gate.adapters.context import host_context, latest_reply, messages_of
from handrail.gate.adapters.history import history_for_model
from handrail.gate.adapters.inner_middleware import BatchThroughMiddleware
from handrail.gate.adapters.langchain_agents import as_edited, registered_tools
from handrail.gate.adapters.ordering import Ordering
from handrail.gate.adapters.step import Step, graph_outputs
from handrail.gate.adapters.tools import ORDER_HINT, AgentTools, offered, refuse_other_gates_tools
from handrail.gate.batch import Slot
from handrail.gate.callback import OnApproval
from handrail.gate.config import GateConfig
from handrail.gate.context import GateContext, Position
from handrail.gate.messages import result_message
from handrail.prompts import render
from handrail.store.calls import OPEN

UNREADABLE_RETRIES = 2
Loop = asyncio.AbstractEventLoop | None
_model_task: ContextVar[str | None] = ContextVar("model_task", default=None)
"""The task whose model call a gate is wrapping."""


@dataclass
class _Shared:
    """What the tasks of one reply share within one run. They all see the same message object."""

    reply: AIMessage
    lock: threading.Lock = field(default_factory=threading.Lock)
    opened: tuple[GateContext, Step, Ordering] | None = None
    error: BaseException | None = None
    tasks: set[str] = field(default_factory=set)

    @contextmanager
    def opening(self, task: str) -> Iterator[None]:
        """If one task fails here, so do the others, or they would take it for absent and go ahead. A retry may pass."""
        with self.lock:
            is_retry = task in self.tasks
            self.tasks.add(task)
            if self.error and not (self.opened or is_retry):
                raise self.error
            try:
                yield
            except BaseException as error:
                self.error = error
                raise


class GateMiddleware(AgentMiddleware[Any, Any]):
    def __init__(self, gate: GateConfig, on_approval: OnApproval | None, agent_tools: AgentTools) -> None:
        self._gate, self._on_approval, self._agent_tools = gate, on_approval, agent_tools
        self._shared: WeakValueDictionary[tuple[object, ...], _Shared] = WeakValueDictionary()
        self._lock = Lock()
        self.tools = [offered(tool) for tool in gate.tools.values()]

    @property
    def name(self) -> str:
        """Differs between gates, or `create_agent` would take a second gate for a mere duplicate."""
        return f"GateMiddleware[{self._gate.name}-{id(self._gate):x}]"

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., ModelResponse[Any]]) -> Any:
        with _only_gate(config := get_config()):
            response = handler(request := self._prepare(request, config))
            for _ in range(UNREADABLE_RETRIES):
                if again := _with_feedback(request, response):
                    response = handler(again)
            return response

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Awaitable[Any]]) -> Any:
        with _only_gate(config := get_config()):
            response = await handler(request := await off_loop(partial(self._prepare, request, config)))
            for _ in range(UNREADABLE_RETRIES):
                if again := _with_feedback(request, response):
                    response = await handler(again)
            return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return self._run_call(request, handler, get_config(), None, threading.Event())

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Awaitable[Any]]) -> Any:
        loop, stop = asyncio.get_running_loop(), threading.Event()
        run = partial(self._run_call, request, lambda inner: block_on(handler(inner), loop), get_config(), loop, stop)
        return await off_loop(run, stop.set)

    def _prepare(self, request: ModelRequest[Any], config: RunnableConfig) -> ModelRequest[Any]:
        """Close what a new message or a replay leaves behind, show the model the record, and add MCP tools."""
        gate = self._gate.current()
        self._agent_tools.names_offered.update(tool.name for tool in request.tools if isinstance(tool, BaseTool))
        if (registered := registered_tools(config)) is not None:
            refuse_other_gates_tools(gate, registered)
            self._agent_tools.join(gate.toolset, registered)  # which checks the names in `risk` and `allow`
        messages = history_for_model(gate, config, request.state, messages_of(request.state), request.messages)
        served = [offered(tool) for name, tool in gate.tools.items() if name not in self._gate.tools]
        return request.override(messages=messages, tools=[*request.tools, *served])

    def _run_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Any],
        config: RunnableConfig,
        loop: Loop,
        stop: threading.Event,
    ) -> Any:
        call, gate = request.tool_call, self._gate.current()
        tools = {tool.name: tool for tool in (*request.runtime.tools, *([request.tool] if request.tool else ()))}
        gate = replace(gate, toolset=self._agent_tools.join(gate.toolset, tools.values()))
        messages = messages_of(request.state)
        if (at := latest_reply(messages)) is None or not isinstance(reply := messages[at], AIMessage):
            return result_message(call["id"], call["name"], None)
        if call in reply.tool_calls and (edited := as_edited(call, request.state)) != call:
            call, request = edited, replace(request, tool_call=edited, tool=tools.get(edited["name"]))
        namespace = Position.of(config).namespace  # other threads and steps may hold the same message object
        run = GraphRun.of(config)
        key = (id(reply), run, configured(config, "thread_id"), namespace, checkpoint_id(config, namespace))
        with self._lock:
            shared = self._shared.setdefault(key, _Shared(reply))
        if run:
            run.keep_alive(shared)  # or a task that starts after the others have ended would read every call again
        with shared.opening(Position.of(config).task):
            if not shared.opened:
                unique = [each["id"] for each in reply.tool_calls].count(call["id"]) == 1
                calls = [as_edited(each, request.state) for each in reply.tool_calls]
                calls = [call if unique and each["id"] == call["id"] else each for each in calls]
                first = host_context(gate, config, request.state, messages[:at], reply, loop)
                step = Step(first, calls, messages[at + 1 :], self._on_approval)
                shared.opened = first, step, Ordering(step.slots)
        first, step, ordering = shared.opened
        if not (slot := _slot_of(step, call, config)):
            return result_message(call["id"], call["name"], None)
        if call["name"] not in gate.tools:
            logging.getLogger("handrail").warning("The gate knows no tool %.100r. %s", call["name"], ORDER_HINT)
        context = replace(first, gate=gate, config=config, state=request.state, stop=stop)
        batch = BatchThroughMiddleware(context, step.slots, request, handler)
        slot.result = slot.outcome = None  # a middleware before the gate may send a call a second time
        with ordering.running(slot):
            while slot.record and not slot.result:
                is_write, is_open = slot.record.risk != "read", slot.record.status in (*OPEN, "running", "invalid")
                if is_open and not step.may_run_ahead(slot):
                    ordering.wait_for_turn(slot, stop, after_reads=is_write or bool(step.questions()))
                step.revise(context, slot, call)
                if slot.record.status in OPEN and step.questions() and not step.may_run_ahead(slot):
                    ordering.wait_for_turn(slot, stop, after_reads=True)
                    ordering.wait_for_tools(stop)
                    step.ask(context)
                with ordering.executing(slot), ordering.write_lock if is_write else nullcontext():
                    run_steps(batch.run([slot]))
        assert slot.result
        outputs = graph_outputs(context, slot.result, slot.outcome)
        return outputs[0] if len(outputs) == 1 else outputs


def _with_feedback(request: ModelRequest[Any], response: ModelResponse[Any]) -> ModelRequest[Any] | None:
    """Return the next request if none of the reply's calls can be read, which `create_agent` would take for an answer.

    The reply is left out, since some servers refuse a history with broken JSON. `chat_model` has retried by itself.
    """
    reply = response.result[-1] if response.result else None
    if not isinstance(reply, AIMessage) or reply.tool_calls or not reply.invalid_tool_calls or notes_on(reply):
        return None
    broken = reply.invalid_tool_calls[0]
    feedback = render("feedback/unreadable", problem=clip(f"{broken['name']}: {broken['args']}", 500))
    return request.override(messages=[*request.messages, HumanMessage(feedback)])


@contextmanager
def _only_gate(config: RunnableConfig) -> Iterator[None]:
    task = Position.of(config).task
    if _model_task.get() == task:
        raise SetupError(
            "This agent has two gates, and each would guard all of its tools. Give all the tools to one Gate. "
            "To have different people decide, give the tools approvers."
        )
    token = _model_task.set(task)
    try:
        yield
    finally:
        _model_task.reset(token)


def _slot_of(step: Step, call: ToolCall, config: RunnableConfig) -> Slot | None:
    """Where a provider has given several calls one id, the task's place among those of its step tells them apart."""
    same = [slot for slot in step.slots if slot.tool_call["id"] == call["id"]]
    if len(same) > 1:
        place = task_index(config)
        same = [slot for slot in step.slots[place : place + 1] if slot in same]
    return same[0] if same else None
