"""The commands that only show something."""

from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from handrail.base.errors import UsageError
from handrail.base.text import to_json
from handrail.cli.options import command, json_option, thread_option
from handrail.cli.terminal import call_line, invocation, one_line, out, print_json, say, show_approval

if TYPE_CHECKING:
    from handrail.run import Call, Run
    from handrail.store.threads import Thread

LATEST = 20


@command
@thread_option
@json_option
def pending(thread: str | None, agent: str | None, as_json: bool) -> None:
    """List the calls that wait for a decision."""
    from handrail.cli.finding import load_agent, stores

    name, searched = agent and load_agent(agent).name, stores(agent)
    found = [approval for store in searched for approval in store.approvals.pending(agent=name, thread=thread)]
    found.sort(key=lambda approval: approval.asked)
    if as_json:
        print_json([approval.to_dict() for approval in found])
        return
    for approval in found:
        show_approval(approval, err=False)
        out("")
    say(f"To decide: {invocation('approve', 'ID')}, or reject." if found else "Nothing is waiting.")
    for store in searched:
        for stuck in store.calls.threads_owing_outcome(name):
            if thread in (None, stuck) and not store.leases.is_held(stuck) and store.threads.find(stuck):
                say(f"A run stopped in the middle of an action. To go on: {invocation('resume', stuck)}", "yellow")


@command
@click.argument("named", metavar="[THREAD]", required=False)
@thread_option
@json_option
def log(named: str | None, thread: str | None, agent: str | None, as_json: bool) -> None:
    """Show what happened in THREAD, or list the latest threads."""
    from handrail.cli.finding import load_agent, store_of_thread, stores

    if thread := named or thread:
        from handrail.run import read_run

        run = read_run(store_of_thread(thread, agent), thread, whole=True)
        print_json(run.to_dict()) if as_json else _show_thread(run)
        return
    name = agent and load_agent(agent).name
    rows = [_row(found) for store in stores(agent) for found in store.listing(name, most=LATEST)]
    rows = sorted(rows, key=lambda row: -row["updated"])[:LATEST]
    if as_json:
        print_json(rows)
        return
    for row in rows:
        out(f"{row['thread']}  {_when(row['updated'])}  {row['status']:<8} {one_line(row['title'], 41)}")
    if not rows:
        say("There are no threads yet.")


@command
@click.option("--forget", metavar="TOOL", help='Take back every "always" for this tool.')
@json_option
def tools(forget: str | None, agent: str | None, as_json: bool) -> None:
    """List the tools with their risks, and what "always" has allowed."""
    from handrail.base.settings import Settings
    from handrail.cli.finding import load_agent, stores
    from handrail.tools import BUILTIN, builtin, why_off

    settings, store = Settings.load(), stores(agent)[0]
    name, enabled = (load_agent(agent).name, load_agent(agent).tools) if agent else ("default", builtin(settings))
    if forget and not store.permissions.forget(name, forget):
        raise UsageError(f'No "always" is remembered for {forget!r}.')
    remembered = store.permissions.of_agent(name)
    on = {tool.name for tool in enabled}
    rows: list[dict[str, Any]] = [
        {
            "name": tool.name,
            "risk": tool.risk,
            "description": tool.description,
            "parameters": tool.arguments.schema,
            "off": None if tool.name in on else why_off(tool, settings),
            "always": [asdict(permission) for permission in remembered if permission.tool == tool.name],
        }
        for tool in (enabled if agent else BUILTIN)
    ]
    if as_json:
        print_json(rows)
        return
    width = max((len(row["name"]) for row in rows), default=0)
    for row in rows:
        about = f"off: {row['off']}" if row["off"] else one_line(row["description"], width + 15)
        out(f"{row['name']:<{width}}  {row['risk']:<11}  {about}", "dim" if row["off"] else None)
        for permission in row["always"]:
            out(f"{'':<{width}}  {'always':<11}  {to_json(permission['targets'])}", "yellow")


def _row(thread: "Thread") -> dict[str, Any]:
    about = {"agent": thread.agent, "user": thread.user, "title": thread.title, "updated": thread.updated}
    return {"thread": thread.id, "status": thread.status, **about}


def _show_thread(run: "Run") -> None:
    from handrail.store.messages import origin_of

    calls = {call.id: call for call in run.calls}
    for message in run.messages:
        if message.type != "tool" and (text := message.text.strip()):
            out(f"{origin_of(message)}: {_indented(text)}")
        for made in getattr(message, "tool_calls", ()):
            if call := calls.pop(made["id"], None):
                _show_call(call)
    for call in calls.values():  # of a thread whose messages a server keeps
        _show_call(call)
    usage = run.usage
    out(f"{run.status}: {usage.requests} requests, {usage.input_tokens} tokens in, {usage.output_tokens} out", "dim")
    if run.error:
        out(run.error, "red")


def _show_call(call: "Call") -> None:
    out(f"→ {call_line(call.tool, call.args)}{' (edited)' if call.edited else ''}", "cyan")
    for repair in call.repairs:
        out(f"  {one_line(repair, 2)}", "dim")
    for approval in call.approvals:
        who = f" by {approval.by}" if approval.by else ""
        out(f"  {_when(approval.decided or approval.asked)} approval {approval.id}: {approval.status}{who}", "yellow")
    out(f"  {one_line(f'← {call.status}: {call.result}' if call.result else f'← {call.status}', 2)}", "dim")


def _indented(text: str) -> str:
    """So that no line of a message can pose as an entry of the log."""
    return text.replace("\n", "\n  │ ")


def _when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"
