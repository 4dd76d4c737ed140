"""When a call asks. Plain functions of plain data."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.store.calls import Precedents
from handrail.tools.core import AnyTool, Effect, Risk

Targets = dict[str, list[Any]]


class Permission:
    """Lets a write run unasked for certain values only: `Permission("send_email", to=["team@example.com"])`.

    Each keyword names an argument, and gives the one value or the list of values that it may have.
    """

    def __init__(self, tool: str, /, **targets: Any) -> None:
        self.tool = tool
        self.targets: Targets = {name: _as_list(v) for name, v in to_jsonable_python(targets).items()}

    def __repr__(self) -> str:
        return f"Permission({self.tool!r}{''.join(f', {n}={v!r}' for n, v in self.targets.items())})"

    def covers(self, tool: AnyTool, args: Mapping[str, Any]) -> bool:
        """Whole values are compared, and one stranger among the items of a list is enough to ask."""
        values = with_defaults(tool, args)
        return tool.name == self.tool and all(
            _among([values.get(name)], allowed) or _among(_items(values.get(name)), allowed)
            for name, allowed in self.targets.items()
        )


def targets_of(tool: AnyTool, args: Mapping[str, Any]) -> Targets:
    """Whom or what a call reaches: its declared targets, or else each of its arguments as a whole."""
    values = with_defaults(tool, args)
    if tool.targets:
        return {name: _items(values.get(name)) for name in tool.targets}
    return {name: [value] for name, value in values.items()}


def within(targets: Targets, remembered: Targets) -> bool:
    """Whether an earlier "always" covers a call with these targets."""
    return targets.keys() == remembered.keys() and all(_among(targets[n], remembered[n]) for n in targets)


def with_defaults(tool: AnyTool, args: Mapping[str, Any]) -> dict[str, Any]:
    properties = tool.arguments.schema.get("properties", {})
    return {name: p.get("default") if isinstance(p, dict) else None for name, p in properties.items()} | dict(args)


def risk_of(tool: AnyTool, effect: Effect) -> Risk:
    order: list[Risk] = ["read", "write", "destructive"]
    return max(tool.risk, effect.risk or "read", key=order.index)


@dataclass(frozen=True)
class Question:
    reason: str
    offers_always: bool = False


def question_for(
    tool: AnyTool, effect: Effect, ask_if: bool | None, permitted: bool, before: Precedents
) -> Question | None:
    """Why a person must be asked, or None. `ask_if` is what the tool's own rule said, if it has one."""
    risk, name = risk_of(tool, effect), tool.name
    write = risk != "read"
    # No waiver holds against any of these.
    reasons = [
        write and before.in_doubt and f"An earlier {name} call failed midway and may have happened.",
        write and before.same_done and not tool.idempotent and "It repeats a call made earlier in this turn.",
        effect.reason,
        risk == "destructive" and not effect.reason and f"This {name} call is destructive, so it always asks.",
        ask_if and f"The ask_if rule of {name} asks for these arguments.",
    ]
    if firm := " ".join(reason for reason in reasons if reason):
        return Question(firm)
    if not write:
        return None
    if permitted or ask_if is False:
        return Question("A call was rejected in this turn, so no waiver holds.") if before.any_rejected else None
    reason = f"{name} is a write: it changes something."
    if not tool.risk_declared:
        reason = f'{name} declares no risk, so it counts as a write. If it only reads, use @tool(risk="read").'
    return Question(reason, offers_always=effect.repeatable and not before.any_rejected)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _items(value: Any) -> list[Any]:
    """An empty list is a value of its own, since to many a tool it means "all"."""
    return _as_list(value) or [value]


def _among(values: Iterable[Any], allowed: Iterable[Any]) -> bool:
    return set(map(_key, values)) <= set(map(_key, allowed))


def _key(value: Any) -> object:
    """20 and 20.0 are one value, but 1 and True are not."""
    return value if type(value) in (int, float) else json.dumps(value, sort_keys=True)
