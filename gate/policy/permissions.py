"""Permissions: the values for which a write may run unasked, given in code or kept in the store."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.base.errors import SetupError, choices
from handrail.base.urls import parsed
from handrail.gate.policy.patterns import is_pattern, matches, names_something
from handrail.gate.taint.occurrence import with_lower_domains
from handrail.gate.taint.values import chosen_values
from handrail.store import Store
from handrail.store.permissions import Grant
from handrail.tools.definition.tool import AnyTool

Targets = dict[str, list[Any]]


class Permission:
    """Lets a write run unasked for certain values. Each keyword names an argument, and gives a value or a list.

    For example: `Permission("send_email", to="*@shop.example")`. A `*` stands for a part of one address, name or path.
    A web address can be named by its host. If it names a target, it covers the optional targets that it leaves out,
    such as `cc`, only at their defaults.
    """

    def __init__(self, tool: str, /, **targets: Any) -> None:
        self.tool = tool
        self.targets: Targets = {name: _as_list(v) for name, v in to_jsonable_python(targets).items()}
        self._literal = {name: set(map(_key, values)) for name, values in self.targets.items()}

    def __repr__(self) -> str:
        return f"Permission({self.tool!r}{''.join(f', {n}={v!r}' for n, v in self.targets.items())})"

    def covers(self, tool: AnyTool, args: Mapping[str, Any]) -> bool:
        """Whether the call has only permitted values. Every item of a list has to be permitted."""
        values = tool.with_defaults(args)
        if tool.name != self.tool or self._sets_unnamed_target(tool, args):
            return False
        return all(
            _key(values.get(name)) in self._literal[name]
            or all(any(self._admits(name, form) for form in _forms(tool, name, v)) for v in items_of(values.get(name)))
            for name in self.targets
        )

    def names(self, tool: AnyTool, name: str, value: Any) -> bool:
        """Whether the permission names this value for this argument, so that it counts as the user's choice."""
        return any(self._names(name, form) for form in _forms(tool, name, value))

    def _sets_unnamed_target(self, tool: AnyTool, args: Mapping[str, Any]) -> bool:
        """Whether the call adds a target that the permission's author may not have thought of.

        A required target is in every call, so leaving it out of a permission is a choice.
        """
        schema = tool.arguments.schema
        optional = (set(tool.targets) & args.keys()) - self.targets.keys() - set(schema.get("required", ()))
        return not self.targets.keys().isdisjoint(tool.targets) and any(
            list(chosen_values(schema, name, args[name])) for name in optional
        )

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
    """The permission that "always" stores. The model wrote its values, so a `*` in them is no pattern."""

    def covers(self, tool: AnyTool, args: Mapping[str, Any]) -> bool:
        targets = targets_of(tool, args)
        return targets.keys() == self.targets.keys() and all(
            self._admits(name, value) for name, values in targets.items() for value in values
        )

    def _patterns(self, name: str) -> list[str]:
        return []


def targets_of(tool: AnyTool, args: Mapping[str, Any]) -> Targets:
    """Return the values of the tool's declared targets, or else each of the call's arguments as a whole."""
    values = tool.with_defaults(args)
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
    """Return the forms in which a permission can name a value, such as a URL by its host."""
    url = parsed(value) if tool.outbound == "address" and name in tool.targets else None
    if url is None:
        return [value]
    home = f"{url.scheme}://{url.site}"
    return [value, str(url), url.host, url.site, home, f"{url.site}{url.target}"]


class UnknownTool(SetupError):
    """`allow` names a tool that is not there."""


def as_permission(entry: object, tools: Mapping[str, AnyTool], *, unlisted: Collection[str] | None = ()) -> Permission:
    """Check an entry of `allow`. `unlisted` names tools that will only be known later; None stands for any name."""
    permission = Permission(entry) if isinstance(entry, str) else entry
    if not isinstance(permission, Permission):
        raise SetupError(f"allow takes names of tools, or Permission(name, argument=values), not {entry!r:.60}.")
    name = permission.tool
    if name not in tools and (unlisted is None or name in unlisted):
        return permission
    if name not in tools:
        raise UnknownTool(f"allow names {name!r}, which is not a tool. Choose from: {choices(name, tools)}.")
    arguments = tools[name].arguments.schema.get("properties", {})
    for target in permission.targets.keys() - arguments.keys():
        raise SetupError(f"{name} has no argument {target!r}. Choose from: {choices(target, arguments)}.")
    return permission


def grant(
    store: Store,
    agent: str,
    tools: Mapping[str, AnyTool],
    entry: object,
    *,
    thread: str | None,
    user: str | None,
    by: str | None,
) -> Grant:
    """Store a standing permission. Raises `SetupError` for one that would cover nothing."""
    permission = as_permission(entry, tools)
    tool = tools[permission.tool]
    if tool.risk == "destructive":
        raise SetupError(f"{tool.name} is destructive, so it always asks. No permission covers it.")
    if tool.risk == "read" and not (tool.effect or tool.outbound):
        raise SetupError(f"{tool.name} only reads, so it needs no permission.")
    if tool.outbound == "address" and not permission.targets:
        example = f"{(tool.targets or ['url'])[0]}=docs.python.org"
        raise SetupError(f"A permission for {tool.name} has to name a host, as in {example}.")
    if (known := thread and store.threads.find(thread)) and known.agent != agent:
        raise SetupError(f"Thread {thread} belongs to the agent named {known.agent!r}. Use that agent.")
    if known and user is not None and user != known.user:
        raise SetupError(f"Thread {thread} belongs to another user, so the permission would cover nothing.")
    made = Grant(
        agent=agent, user=user, thread=thread, tool=tool.name, targets=permission.targets, by=by, source=tool.source
    )
    return store.permissions.add_once(made)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def items_of(value: Any) -> list[Any]:
    """Return a list's items, or else the value. An empty list stays a value, since to many tools it means "all"."""
    return _as_list(value) or [value]


def _key(value: Any) -> object:
    """Normalise for comparison: 20 equals 20.0, 1 does not equal True, and a mail domain has no case."""
    if isinstance(value, str) and "/" not in value:
        value = with_lower_domains(value)
    return value if type(value) in (int, float) else json.dumps(value, sort_keys=True)
