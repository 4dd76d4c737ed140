"""The approval node: interrupts with the open questions, and stores the answer."""

from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from handrail.gate.independent import may_run_ahead
from handrail.gate.interrupts import interrupt_value, open_approvals, record_answer
from handrail.graph.node import Exit, NodeContext
from handrail.graph.nodes.tools import as_reviewed
from handrail.graph.request.history import last_exchange


def approval(context: NodeContext) -> Exit:
    gate, asked = context.for_gate(), context.state.get("questions", [])
    if not (shown := open_approvals(gate, asked)):  # they were decided through the inbox
        return Exit("decided", {})
    try:
        answer = interrupt(interrupt_value(shown, context.state.get("hint")))
    except GraphInterrupt:
        if _has_independent_calls(context):
            return Exit("independent calls", {})
        raise
    if hint := record_answer(gate, answer, shown, in_order=len(shown) == len(asked)):
        return Exit("unreadable answer", {"hint": hint, "questions": [question.id for question in shown]})
    return Exit("decided", {"hint": None})


def _has_independent_calls(context: NodeContext) -> bool:
    """Whether the tools node has work before the run pauses. It runs no call that the state shows otherwise."""
    calls = last_exchange(context.state["messages"])[1].tool_calls
    records = context.store.calls.get(context.thread, [str(call["id"]) for call in calls])
    return bool(may_run_ahead(context.agent.gate, (as_reviewed(call, records) for call in calls)))
