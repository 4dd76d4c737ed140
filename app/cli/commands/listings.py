"""The commands that list approvals and tools."""

from functools import partial
from typing import TYPE_CHECKING, Any

from handrail.base.text import revealed, to_json
from handrail.cli.display.terminal import invocation, one_line, out, print_json, say, show_approval
from handrail.cli.lookup import available_tools, name_of, stores
from handrail.cli.options import command, json_option, thread_option

if TYPE_CHECKING:
    pass


@command
@thread_option
@json_option
def pending(thread: str | None, agent: str | None, as_json: bool) -> None:
    """List the calls that wait for a decision."""
    name, searched = name_of(agent), stores(agent)
    found = [approval for store in searched for approval in store.approvals.pending(agent=name, thread=thread)]
    found.sort(key=lambda approval: approval.asked)
    if as_json:
        print_json([approval.to_dict() for approval in found])
        return
    for approval in found:
        show_approval(approval, err=False)
        out("")
    hint = partial(invocation, agent=agent)
    say(f"To decide: {hint('approve', 'ID')}, or reject." if found else "Nothing is waiting.")
    if any(approval.needs_answer for approval in found):
        say(f"To answer a tool's question: {hint('respond', 'ID', 'TEXT')}")
    if any(approval.unknown for approval in found):
        say(f"For an unknown outcome: {hint('settle', 'ID', 'happened')}, or not-happened, or run-again.")
    for store in searched:
        for stalled in store.stalled(name):
            if thread in (None, stalled):
                say(f"A run stopped in the middle of an action. To go on: {hint('resume', stalled)}", "yellow")


@command
@json_option
def tools(agent: str | None, as_json: bool) -> None:
    """List the tools with their risks, and their standing permissions."""
    from handrail.base.settings import Settings
    from handrail.tools import BUILTIN, why_off
    from handrail.tools.definition.source import server_of

    settings, store = Settings.load(), stores(agent)[0]
    enabled, grants = available_tools(agent), store.permissions.of_agent(name_of(agent) or "default")
    shown = enabled if agent else {tool.name: tool for tool in BUILTIN} | dict(enabled)
    rows: list[dict[str, Any]] = [
        {
            "name": tool.name,
            "risk": tool.risk,
            "description": tool.description,
            "parameters": tool.arguments.schema,
            "server": server_of(tool),
            "off": None if tool.name in enabled else why_off(tool, settings),
            "always": [permission.to_dict() for permission in grants if permission.tool == tool.name],
        }
        for tool in shown.values()
    ]
    if as_json:
        print_json(rows)
        return
    width = max((len(row["name"]) for row in rows), default=0)
    for row in rows:
        description = f"[{row['server']}] {row['description']}" if row["server"] else row["description"]
        summary = f"off: {row['off']}" if row["off"] else one_line(description, width + 15)
        out(f"{row['name']:<{width}}  {row['risk']:<11}  {summary}", "dim" if row["off"] else None)
        for permission in row["always"]:
            where = f" in thread {permission['thread']}" if permission["thread"] else ""
            out(f"{'':<{width}}  {'always':<11}  {revealed(to_json(permission['targets']))}{where}", "yellow")
