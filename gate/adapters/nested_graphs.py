"""Stops the tools of a graph that has no gate and runs within one of the agent's other tools.

deepagents adds such a sub-agent by itself, and offers no hook that would hand it the agent's middleware. LangChain
tells its callback handlers of each tool before that starts, and a handler's error keeps it from starting.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from handrail.base.errors import SetupError
from handrail.gate.context import GateContext
from handrail.gate.execution import calling_context
from handrail.gate.outcome import Outcome
from handrail.store.calls import CallRecord

_TASK = "langgraph_checkpoint_ns"
_guard: ContextVar[BaseCallbackHandler | None] = ContextVar("nested_graph_guard", default=None)
register_configure_hook(_guard, inheritable=True)  # so a graph gets the handler whatever config it is given


def refusing_ungated_tools(context: GateContext, call: CallRecord, run: Callable[[], Outcome]) -> Outcome:
    """Run a call. If a graph within it tries to start a tool without a gate, the agent's run gets a `SetupError`."""
    token = _guard.set(guard := _Guard(call, context.config.get("metadata", {}).get(_TASK)))
    try:
        outcome = run()
    finally:
        _guard.reset(token)
    return replace(outcome, reraise=guard.refusal) if guard.refusal and not outcome.reraise else outcome


class _Guard(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, call: CallRecord, task: str | None) -> None:
        self._call, self._task = call, task
        self.refusal: SetupError | None = None

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, metadata: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        metadata, caller = metadata or {}, calling_context.get()
        in_nested_graph = metadata.get(_TASK, self._task) != self._task
        has_own_record = caller and caller.running and caller.running.id != self._call.id
        is_gates_span = "description" not in serialized  # `Execution` opens one for a tool that is not LangChain's
        if in_nested_graph and not has_own_record and not is_gates_span:
            self.refusal = _refusal(self._call.tool, serialized["name"], metadata)
            raise self.refusal


def _refusal(outer: str, inner: str, metadata: dict[str, Any]) -> SetupError:
    problem = f"{inner} did not run: it was called by a sub-agent within {outer} that has no gate."
    if metadata.get("ls_integration") == "deepagents" or "deepagents" in metadata.get("lc_versions", ()):
        return SetupError(
            f'{problem} Add "middleware": [gate.middleware()] to each of the subagents. For the one that deepagents '
            'adds by itself, pass subagents=[{**GENERAL_PURPOSE_SUBAGENT, "middleware": [gate.middleware()]}], '
            "with that name from deepagents.middleware.subagents."
        )
    return SetupError(
        f"{problem} Give it middleware=[gate.middleware()], or gate.node() in place of its ToolNode. "
        f"Or, to judge {outer} as one call with all that it does, give it to the gate: Gate([{outer}])."
    )
