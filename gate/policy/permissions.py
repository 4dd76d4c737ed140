"""When a call asks. Plain functions of plain data."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.base.urls import parsed
from handrail.gate.policy.patterns import is_pattern, matches, names_something
from handrail.gate.taint.occurrence import with_lower_domains
from handrail.store.calls import Precedents
from handrail.tools.definition.source import name_on_server, server_of
from handrail.tools.definition.tool import AnyTool, Effect, Risk

Targets = dict[str, list[Any]]


class Permission:
    """Lets a write run unasked for certain values only: `Permission("send_email", to="*@shop.example")`.

    Each keyword names an argument, and gives the one value or the list of values that it may have.
    A `*` stands for a part of one address, name or path. A web address can be named by its host.
    """

    def __init__(self, tool: str, /, **targets: Any) -> None:
        self.tool = tool
        self.targets: Targets = {name: _as_list(v) for name, v in to_jsonable_python(targets).items()}
        self._literal = {name: set(map(_key, values)) for name, values in self.targets.items()}

    def __repr__(self) -> str:
        return f"Permission({self.tool!r}{''.join(f', {n}={v!r}' for n, v in self.targets.items())})"

    def covers(self, tool: AnyTool, args: Mapping[str, Any]) -> bool:
        """Whole values are compared, and one stranger among the items of a list is enough to ask."""
        values = with_defaults(tool, args)
        return tool.name == self.tool and all(
            _key(values.get(name)) in self._literal[name]
            or all(any(self._admits(name, form) for form in _forms(tool, name, v)) for v in items_of(values.get(name)))
            for name in self.targets
        )

    def names(self, tool: AnyTool, name: str, value: Any) -> bool:
        """Whether it gives this value for this argument, so that the value is the user's choice."""
        return any(self._names(name, form) for form in _forms(tool, name, value))

    def _names(self, name: str, value: Any) -> bool:
        patterns = self._patterns(name)
        if value not in patterns and _key(value) in self._literal.get(name, ()):
            return True
        return any(names_something(pattern) and matches(pattern, value) for pattern in patterns)

    def _admits(self, name: str, value: Any) -> bool:
        return _key(value) in self._literal[name] or any(matches(pattern, value) for pattern in self._patterns(name))

    def _patterns(self, name: str) -> list[str]:
        return [value for value in self.targets.get(name, ()) if is_pattern(value)]


class Remembered(Permission):
    """What "always" leaves behind: the targets of one call. The model wrote them, so a `*` is no pattern."""

    def covers(self, tool: AnyTool, args: Mapping[str, Any]) -> bool:
        targets = targets_of(tool, args)
        return targets.keys() == self.targets.keys() and all(
            self._admits(name, value) for name, values in targets.items() for value in values
        )

    def _patterns(self, name: str) -> list[str]:
        return []


def targets_of(tool: AnyTool, args: Mapping[str, Any]) -> Targets:
    """Whom or what a call reaches: its declared targets, or else each of its arguments as a whole."""
    values = with_defaults(tool, args)
    if tool.outbound == "address":
        return {name: [_site(value) for value in items_of(values.get(name))] for name in tool.targets}
    if tool.outbound == "query" and tool.risk == "read":  # whatever it asks, it reaches the same service
        return {}
    if tool.targets:
        return {name: items_of(values.get(name)) for name in tool.targets}
    return {name: [value] for name, value in values.items()}


def _site(value: Any) -> Any:
    return url.site if (url := parsed(value)) else value


def _forms(tool: AnyTool, name: str, value: Any) -> list[Any]:
    """The ways in which a permission can give a value."""
    url = parsed(value) if tool.outbound == "address" and name in tool.targets else None
    if url is None:
        return [value]
    home = f"{url.scheme}://{url.site}"
    return [value, str(url), url.host, url.site, home, f"{url.site}{url.target}"]


def shape_of(tool: AnyTool) -> str:
    """A fingerprint of what a yes relies on: the schema, the risk, and any address or path that a partial fixes."""
    function = tool.run.function
    fixed = [*enumerate(function.args), *sorted(function.keywords.items())] if isinstance(function, partial) else []
    # Other objects, such as a client or a list, do not look the same in the next process.
    plain = [(key, str(value)) for key, value in fixed if isinstance(value, str | int | float | PurePath)]
    declared = json.dumps([tool.arguments.schema, tool.risk, plain], sort_keys=True, default=str)
    return hashlib.sha256(declared.encode()).hexdigest()[:12]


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
        write and before.same_not_happened and "It repeats a call that was left undone earlier in this turn.",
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
    if server := server_of(tool):
        reason = f"{name} is a write on the MCP server {server}."
        if not tool.risk_declared:
            fix = f'If it only reads, give that server risk={{"{name_on_server(tool)}": "read"}}.'
            reason = f"{name} comes from the MCP server {server}, so it counts as a write. {fix}"
    elif not tool.risk_declared:
        reason = f'{name} declares no risk, so it counts as a write. If it only reads, use @tool(risk="read").'
    return Question(reason, offers_always=effect.repeatable and not before.any_rejected)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def items_of(value: Any) -> list[Any]:
    """An empty list is a value of its own, since to many a tool it means "all"."""
    return _as_list(value) or [value]


def _key(value: Any) -> object:
    """20 and 20.0 are one value, but 1 and True are not. Mail tools put an address's domain in lower case."""
    if isinstance(value, str) and "/" not in value:
        value = with_lower_domains(value)
    return value if type(value) in (int, float) else json.dumps(value, sort_keys=True)
