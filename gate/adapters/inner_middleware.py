"""Runs an allowed call through the middleware that stands after the gate, and holds that to what was allowed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest

from handrail.base.background import off_loop
from handrail.base.images import images_in, with_images
from handrail.base.secrets import describe
from handrail.base.steps import Steps, run_steps
from handrail.gate.adapters.langchain_agents import with_args
from handrail.gate.adapters.nested_graphs import refusing_ungated_tools
from handrail.gate.adapters.step import graph_outputs
from handrail.gate.adapters.swapped_tools import SwapGuard, guarded_by
from handrail.gate.adapters.tools import offered
from handrail.gate.batch import Batch, Slot
from handrail.gate.context import GateContext
from handrail.gate.execution import Execution
from handrail.gate.messages import fit_for_model
from handrail.gate.outcome import Outcome, outcome_of
from handrail.gate.validation import feedback_on
from handrail.prompts import render
from handrail.store.calls import CallRecord
from handrail.tools.definition.arguments import InvalidArguments, ValidatedArguments


class BatchThroughMiddleware(Batch):
    def __init__(
        self, context: GateContext, slots: Sequence[Slot], request: ToolCallRequest, handler: Callable[..., Any]
    ) -> None:
        super().__init__(context, slots)
        self._request, self._handler = request, handler

    def execute(self, execution: Execution, call: CallRecord, valid: ValidatedArguments) -> Steps[Outcome]:
        yield from ()  # the other middleware blocks, so this is a single step
        request, tool, is_write = self._request, self._context.gate.tools[call.tool], call.risk != "read"
        args = call.args if call.given is None else call.given
        ran: list[Outcome] = []

        def run(given: ToolCall) -> Any:
            """What the innermost middleware gets when it calls the tool. However often it does, a write runs once."""
            if not (ran and call.is_sensitive):
                changed = {name: value for name, value in given["args"].items() if name not in tool.injected}
                start = partial(run_steps, execution.run(valid))
                if changed != args:
                    start = partial(self._run_changed, execution, call, changed)
                with guarded_by(None):
                    ran.append(refusing_ungated_tools(self._context, call, start) if tool.from_host_agent else start())
            outcome = ran[-1]
            if error := outcome.reraise or (None if call.is_sensitive else outcome.error):
                raise error
            content = with_images(outcome.text, outcome.attachments)
            status = "success" if outcome.status == "done" else "error"
            result = ToolMessage(
                content, tool_call_id=given["id"], name=call.tool, status=status, artifact=outcome.artifact
            )
            outputs = graph_outputs(self._context, result, outcome)
            return outputs[0] if len(outputs) == 1 else outputs

        stand_in, guard = _invoking(request.tool or offered(tool), run), SwapGuard(request.tool_call["id"])
        try:
            with guarded_by(guard):
                returned = self._handler(with_args(request, args).override(tool=stand_in))
        except Exception as error:
            if guard.refused:
                return ran[-1] if ran else _swapped(call, guard.refused)
            if ran:  # the tool's outcome stands. Any other error is the middleware's, and the graph gets it.
                return ran[-1] if error is ran[-1].error else replace(ran[-1], reraise=error)
            if isinstance(error, GraphBubbleUp):
                return Outcome("paused", "", reraise=error)
            template = "results/raised_write" if is_write else "results/raised"
            return Outcome("error", render(template, tool=call.tool, error=describe(error)), is_write, reraise=error)
        if guard.refused:  # and a middleware has caught the error
            return ran[-1] if ran else _swapped(call, guard.refused)
        if ran and (ran[-1].reraise or (is_write and ran[-1].status != "done")):
            return ran[-1]
        # A middleware may have changed the result, or given one without calling the tool.
        final = outcome_of(returned, request.tool_call["id"])
        text = final.text if ran and final.text == ran[-1].text else fit_for_model(final.text, None)
        if ran and final.attachments:  # the text that the middleware was given already announces the tool's images
            text = text.removesuffix(f"\n{render('images/attached')}" * len(images_in(list(ran[-1].attachments))))
        final = replace(final, text=text, status="done" if ran and is_write else final.status)
        return replace(final, seconds=ran[-1].seconds, quotes_outsider=ran[-1].quotes_outsider) if ran else final

    def _run_changed(self, execution: Execution, call: CallRecord, args: dict[str, Any]) -> Outcome:
        """Only a read that no rule looks at can run with other arguments than those that were reviewed."""
        tool = self._context.gate.tools[call.tool]
        if call.is_sensitive or tool.ask_if or tool.effect or tool.outbound:
            return Outcome("error", render("results/changed_by_middleware", tool=call.tool))
        try:
            return run_steps(execution.run(tool.arguments.validate(args)))
        except InvalidArguments as error:
            return Outcome("error", feedback_on(tool, error))


def _swapped(call: CallRecord, other: str) -> Outcome:
    return Outcome("error", render("results/swapped_by_middleware", tool=call.tool, other=other))


def _invoking(tool: BaseTool, run: Callable[[ToolCall], Any]) -> BaseTool:
    """Return a copy of the tool that calls `run` in its place. Other middleware still sees its schema and metadata."""
    copy = tool.model_copy()
    vars(copy)["invoke"] = lambda call, *_, **__: run(call)
    vars(copy)["ainvoke"] = lambda call, *_, **__: off_loop(partial(run, call))
    return copy
