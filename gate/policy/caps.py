"""Whether a write that would run unasked fits under its tool's `Cap`."""

import math
from decimal import Decimal, InvalidOperation

from handrail.base.durations import in_words
from handrail.gate.config import GateConfig
from handrail.gate.policy.risk import Question
from handrail.store.calls import CallRecord
from handrail.tools.definition.controls import MAX_CAP, Cap
from handrail.tools.definition.tool import AnyTool

_SCALE = 10**6
"""The store counts in millionths."""


def cap_objection(gate: GateConfig, tool: AnyTool, call: CallRecord) -> Question | None:
    """Return why the call has to ask now. Another run may yet use the room, so `spend` has the last word."""
    if not (cap := tool.cap):
        return None
    if (amount := _amount(tool, cap, call)) is None:
        return Question(f"{tool.name} has a limit on {cap.argument}, and this value is no amount that it can count.")
    spent = gate.store.spending.total(gate.subagent or gate.name, call, cap.seconds)
    if spent + amount <= _scaled(cap.total):
        return None
    period = in_words(cap.seconds)
    return Question(
        f"{tool.name} may run without approval for {_shown(_scaled(cap.total))} {cap.argument or 'calls'} in {period}. "
        f"{_shown(spent)} of that is used, and this call would add {_shown(amount)}."
    )


def spend(gate: GateConfig, tool: AnyTool, call: CallRecord) -> bool:
    """Count the call against its cap. Returns False if it does not fit."""
    assert tool.cap
    amount = _amount(tool, tool.cap, call)
    agent = gate.subagent or gate.name  # so that it has one cap, alone and within any other agent
    return amount is not None and gate.store.spending.add(
        agent, call, amount, _scaled(tool.cap.total), tool.cap.seconds
    )


def _amount(tool: AnyTool, cap: Cap, call: CallRecord) -> int | None:
    """Return None for a value that is missing, no number or negative: that would make room for other calls."""
    if cap.argument is None:
        return _SCALE
    try:
        value = Decimal(str(tool.with_defaults(call.args)[cap.argument]))  # a Decimal argument is recorded as text
        return _scaled(min(value, Decimal(2 * MAX_CAP))) if value.is_finite() and value >= 0 else None
    except InvalidOperation:
        return None


def _scaled(number: float | Decimal) -> int:
    return math.ceil(Decimal(str(number)) * _SCALE)


def _shown(scaled: int) -> str:
    return f"{Decimal(scaled) / _SCALE:,f}"
