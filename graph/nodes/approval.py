"""The approval node: interrupts with the open questions, and stores the answer."""

from langgraph.types import interrupt

from handrail.gate.interrupts import interrupt_value, open_approvals, record_answer
from handrail.graph.node import Exit, NodeContext


def approval(context: NodeContext) -> Exit:
    gate, asked = context.for_gate(), context.state.get("questions", [])
    if not (shown := open_approvals(gate, asked)):  # they were decided through the inbox
        return Exit("decided", {})
    answer = interrupt(interrupt_value(shown, context.state.get("hint")))
    if hint := record_answer(gate, answer, shown, in_order=len(shown) == len(asked)):
        return Exit("unreadable answer", {"hint": hint, "questions": [question.id for question in shown]})
    return Exit("decided", {"hint": None})
