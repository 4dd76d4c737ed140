"""The gate as a node of a hand-wired graph, in place of `ToolNode`."""

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.config import get_config
from langgraph.types import Command, Send

from handrail.base.background import off_loop
from handrail.base.errors import UsageError
from handrail.base.langgraph_internals import configured
from handrail.base.steps import Steps, run_steps
from handrail.gate.adapters.context import host_context, latest_reply, messages_of
from handrail.gate.adapters.history import history_for_model
from handrail.gate.adapters.model_calls import ModelCallListener, watch_model_calls
from handrail.gate.adapters.step import Step, graph_outputs
from handrail.gate.batch import Batch, Slot
from handrail.gate.callback import OnApproval
from handrail.gate.config import GateConfig
from handrail.gate.context import GateContext
from handrail.gate.execution import Execution
from handrail.gate.messages import fit_for_model
from handrail.gate.outcome import Outcome, answers, messages_in, outcome_of
from handrail.gate.planning import close_left_behind
from handrail.store.calls import CallRecord
from handrail.tools.definition.arguments import ValidatedArguments


class GateNode(Runnable[Any, Any], ModelCallListener):
    name: str | None = "tools"

    def __init__(self, gate: GateConfig, on_approval: OnApproval | None, messages_key: str) -> None:
        self._gate, self._on_approval, self._key = gate, on_approval, messages_key
        watch_model_calls()

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._run(input, ensure_config(config), None, threading.Event())

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        stop = threading.Event()
        return await off_loop(
            partial(self._run, input, ensure_config(config), asyncio.get_running_loop(), stop), stop.set
        )

    def history(self, state: Any, config: RunnableConfig | None = None) -> list[AnyMessage]:
        """Return the state's messages for the model, with a result for each call. Call it in your model node.

        A new message skips this node. So this also closes the calls that were waiting, and withdraws their questions.
        """
        messages = messages_of(state, self._key)
        return history_for_model(self._gate.current(), config or get_config(), state, messages, messages)

    async def ahistory(self, state: Any, config: RunnableConfig | None = None) -> list[AnyMessage]:
        return await off_loop(partial(self.history, state, config or get_config()))

    def before_model_call(self, config: RunnableConfig) -> None:
        """Close the calls that the graph has moved on from, so that nobody approves one that can no longer run."""
        store, thread = self._gate.store, configured(config, "thread_id")
        if thread is not None and any(call.agent == self._gate.name for call in store.calls.open_in(str(thread))):
            context = host_context(self._gate, config, None, (), None, None)
            with store.transaction(context.thread):
                close_left_behind(context)

    def _run(
        self, state: Any, config: RunnableConfig, loop: asyncio.AbstractEventLoop | None, stop: threading.Event
    ) -> Any:
        if _is_bare_call(state):
            raise UsageError(
                "gate.node() was sent tool calls without their messages. It needs those, to know what the model has "
                "read. Send it the state: it runs all the calls of the latest reply."
            )
        messages = messages_of(state, self._key)
        if (at := latest_reply(messages)) is None or not isinstance(reply := messages[at], AIMessage):
            raise UsageError(f"gate.node() found no AIMessage in the state's `{self._key}`. See its messages_key.")
        context = host_context(self._gate.current(), config, state, messages[:at], reply, loop)
        context.stop = stop
        step = Step(context, reply.tool_calls, messages[at + 1 :], self._on_approval)
        for slot in step.slots:
            step.revise(context, slot, slot.tool_call)
        while unfinished := [slot for slot in step.slots if not slot.result]:
            step.ask(context, before_pause=lambda: run_steps(_NodeBatch(context, step.slots, self._key).run_ahead()))
            run_steps(_NodeBatch(context, step.slots, self._key).run(unfinished))
        outputs = [
            out for slot in step.slots if slot.result for out in graph_outputs(context, slot.result, slot.outcome)
        ]
        return _as_update(outputs, self._key, as_list=isinstance(state, list))


class _NodeBatch(Batch):
    """The gate looks for a `Command`'s messages under `messages`, so they stand there until the node returns."""

    def __init__(self, context: GateContext, slots: Sequence[Slot], key: str) -> None:
        super().__init__(context, slots)
        self._key = key

    def execute(self, execution: Execution, call: CallRecord, valid: ValidatedArguments) -> Steps[Outcome]:
        outcome = yield from execution.run(valid)
        if self._key == "messages":
            return outcome
        id = next(slot.tool_call["id"] for slot in self._slots if slot.record and slot.record.id == call.id)
        commands = [_swap_keys(command, self._key) for command in outcome.commands]
        if not any(answers(message, id) for command in commands for message in messages_in(command)):
            return replace(outcome, commands=commands)
        found = outcome_of(commands, id)
        return replace(found, text=fit_for_model(found.text, None), seconds=outcome.seconds)


def _swap_keys(command: Command[Any], key: str) -> Command[Any]:
    """Exchange `key` and `messages` in the command's update."""
    if not isinstance(command.update, dict):
        return command
    names = {key: "messages", "messages": key}
    return replace(command, update={names.get(name, name): value for name, value in command.update.items()})


def _is_bare_call(state: Any) -> bool:
    """Whether it has one of the forms in which `ToolNode` takes calls from a `Send`."""
    last = state[-1] if isinstance(state, list) and state else state
    return isinstance(last, dict) and (
        last.get("type") == "tool_call" or last.get("__type") == "tool_call_with_context"
    )


def _as_update(outputs: list[ToolMessage | Command[Any]], key: str, *, as_list: bool) -> Any:
    """Return what `ToolNode` would. LangGraph takes only one command for the parent, so fan-outs are joined."""
    if not any(isinstance(output, Command) for output in outputs):
        return outputs if as_list else {key: outputs}
    updates: list[Any] = []
    sends: list[Send] = []
    for output in outputs:
        if isinstance(output, ToolMessage):
            updates.append([output] if as_list else {key: [output]})
        elif output.graph == Command.PARENT and output.update is None and isinstance(output.goto, list):
            sends += output.goto
        else:
            updates.append(_swap_keys(output, key))
    return [*updates, Command(graph=Command.PARENT, goto=sends)] if sends else updates
