"""What a call's risk, and the calls before it, say about asking."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import get_args

from handrail.base.schema.repair import BESIDE_PROSE
from handrail.base.secrets import MASK
from handrail.base.text import clip, to_json
from handrail.store.calls import CallRecord, Precedents
from handrail.tools.definition.source import name_on_server, server_of
from handrail.tools.definition.tool import AnyTool, Effect, Risk

RISKS: tuple[str, ...] = get_args(Risk)
"""From the lowest to the highest."""
_MASKED = f"An argument holds {MASK}, which the model saw in place of a secret. It would be used as it stands."
_BESIDE_PROSE = "The model wrote this call as text beside other words, so it may not have meant it."


@dataclass(frozen=True)
class Question:
    reason: str
    offers_always: bool = False
    approved_by: Mapping[str, float] = field(default_factory=dict)
    """The yeses that it begins with."""


def risk_of(tool: AnyTool, effect: Effect) -> Risk:
    """An effect can raise the tool's risk for one call, and never lower it."""
    return max(tool.risk, effect.risk or "read", key=RISKS.index)


def unwaivable_reasons(tool: AnyTool, call: CallRecord, effect: Effect, ask_if: object, before: Precedents) -> str:
    """Return the reasons to ask that no waiver overrides. `ask_if` is what the tool's own rule said."""
    write, name = call.risk != "read", tool.name
    reasons = [
        write and before.in_doubt and f"An earlier {name} call failed midway and may have happened.",
        write and before.same_done and not tool.idempotent and "It repeats a call made earlier in this turn.",
        write and before.same_not_happened and "It repeats a call that was left undone earlier in this turn.",
        effect.reason,
        write and MASK in to_json(call.args) and _MASKED,
        write and BESIDE_PROSE in call.repairs and _BESIDE_PROSE,
        call.risk == "destructive" and not effect.reason and f"This {name} call is destructive, so it always asks.",
        isinstance(ask_if, str) and f"{name} asks: {clip(ask_if, 500)}",
        ask_if is True and not call.role and f"{name} is set to ask before it runs with these values.",
    ]
    return " ".join(reason for reason in reasons if reason)


def why_a_write_asks(tool: AnyTool) -> str:
    """Return the reason for a write without a waiver, with the fix where its risk was never declared."""
    name, server = tool.name, server_of(tool)
    if tool.risk_declared:
        return (
            f"{name} is a write on the MCP server {server}." if server else f"{name} is a write: it changes something."
        )
    if server:
        fix = f'give that server risk={{"{name_on_server(tool)}": "read"}}'
        return f"{name} comes from the MCP server {server}, so it counts as a write. If it only reads, {fix}."
    fix = f'gate.middleware(risk={{"{name}": "read"}})' if tool.from_host_agent else '@tool(risk="read")'
    return f"{name} declares no risk, so it counts as a write. If it only reads, use {fix}."
