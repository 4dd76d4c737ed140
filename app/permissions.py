"""Checks a permission against an agent's tools, for `allow` and for standing permissions."""

from collections.abc import Mapping

from handrail.base.errors import SetupError, choices
from handrail.gate.policy.permissions import Permission
from handrail.store import Store
from handrail.store.permissions import Grant
from handrail.tools.definition.tool import AnyTool


def as_permission(entry: object, tools: Mapping[str, AnyTool], *, more_to_come: bool = False) -> Permission:
    """With `more_to_come`, an unknown name passes: it is checked when the servers have listed their tools."""
    permission = Permission(entry) if isinstance(entry, str) else entry
    if not isinstance(permission, Permission):
        raise SetupError(f"allow takes names of tools, or Permission(name, argument=values), not {entry!r:.60}.")
    name = permission.tool
    if name not in tools and more_to_come:
        return permission
    if name not in tools:
        raise SetupError(f"allow names {name!r}, which is not a tool. Choose from: {choices(name, tools)}.")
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
