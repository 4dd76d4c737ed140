"""The commands that decide an approval: `approve`, `reject`, `respond` and `settle`."""

import json
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from handrail.base.errors import InvalidDecision, UsageError
from handrail.cli import shell_completion
from handrail.cli.display.terminal import complain, is_interactive, print_json, say, show_approval
from handrail.cli.lookup import find_approval, link, load_inbox, tools_of
from handrail.cli.options import EXIT, command, json_option, model_options

if TYPE_CHECKING:
    from handrail.inbox import Inbox
    from handrail.store import Store
    from handrail.store.approvals import Approval

Edit = Callable[["Approval", Mapping[str, Any]], dict[str, Any]]
"""Returns the new arguments of a call, given its approval and its tool's schema."""

_OUTCOMES = click.Choice(["happened", "not-happened", "run-again"])
_id_argument = click.argument("id", shell_complete=shell_completion.approvals)


@command
@_id_argument
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Change an argument first.")
@click.option("--edit", is_flag=True, help="Change the arguments in your editor first.")
@click.option("--always", is_flag=True, help="Never ask again for this tool with these targets.")
@model_options
@json_option
def approve(id: str, changes: tuple[str, ...], edit: bool, always: bool, **options: Any) -> int:
    """Say yes to a waiting call, and continue its run."""
    from handrail.cli.input.editor import edit_arguments

    if bool(changes) + edit + always > 1:
        raise UsageError("Use only one of --set, --edit and --always.")
    if changes:
        return _decide(id, {"type": "edit"}, options, partial(_with_changes, changes))
    if edit:
        ask_again = is_interactive() and not options["as_json"]
        return _decide(id, {"type": "edit"}, options, lambda approval, _: edit_arguments(approval), ask_again=ask_again)
    return _decide(id, {"type": "approve", **({"always": True} if always else {})}, options)


@command
@_id_argument
@click.argument("reason", nargs=-1)
@model_options
@json_option
def reject(id: str, reason: tuple[str, ...], **options: Any) -> int:
    """Say no to a waiting call, and continue its run."""
    return _decide(id, {"type": "reject", "message": " ".join(reason) or None}, options)


@command
@_id_argument
@click.argument("text", nargs=-1, required=True)
@click.option("--value", is_flag=True, help="Read TEXT as JSON, for a tool that has asked a question.")
@model_options
@json_option
def respond(id: str, text: tuple[str, ...], value: bool, **options: Any) -> int:
    """Answer a tool's question, or give a waiting call's result without running it."""
    from handrail.gate.answers import read_response

    return _decide(id, read_response(" ".join(text), as_json=value), options)


@command
@_id_argument
@click.argument("outcome", metavar="OUTCOME", nargs=-1, required=True, shell_complete=_OUTCOMES.shell_complete)
@model_options
@json_option
def settle(id: str, outcome: tuple[str, ...], **options: Any) -> int:
    """Say what became of a write whose outcome is unknown: happened, not-happened or run-again."""
    from handrail.gate.answers import read_outcome

    return _decide(id, {"type": read_outcome(" ".join(outcome))}, options)


def _decide(
    id: str, decision: dict[str, Any], options: dict[str, Any], edit: Edit | None = None, *, ask_again: bool = False
) -> int:
    """Record a decision, and continue the run. With `ask_again`, an invalid edit leads to the approval prompt."""
    store, approval = find_approval(id, options["agent"])
    approval.require_open()
    if approval.hosted:
        _refer_to_server(store, approval, decision)
        return _decide_hosted(store, approval, decision, edit, options["agent"], options["as_json"])
    from handrail.cli.session import Session

    session = Session(approval.thread, store=store, **options)
    show_approval(approval)
    if decision["type"] in ("approve", "edit", "run_again"):
        session.require_tool(approval.tool)
    try:
        decision = _with_edit(decision, approval, edit, session.agent)
    except InvalidDecision as error:
        if not ask_again:
            raise
        complain(str(error))
        return session.drive(partial(session.agent.get, approval.thread))
    return session.drive(partial(session.decide, approval, decision))


def _decide_hosted(
    store: "Store", approval: "Approval", decision: dict[str, Any], edit: Edit | None, spec: str | None, as_json: bool
) -> int:
    """Only record the decision. That needs no tool, since the user's graph checks the call again before it runs."""
    from handrail.cli.input.editor import show_changes
    from handrail.inputs import os_user
    from handrail.public_gate import Gate
    from handrail.run import read_hosted

    if edit and not spec:
        raise UsageError("An edit is checked against the tool's schema. Name the Gate or Agent with -a module:name.")
    inbox = load_inbox(spec) if spec else Gate(store=store, name=approval.agent)
    show_approval(approval)
    decision = _with_edit(decision, approval, edit, inbox)
    show_changes(approval, decision)
    inbox.decide(approval.id, decision | {"by": os_user()})
    if spec:
        link(store)
    run, decided = read_hosted(store, approval.thread, approval.agent), store.approvals.get(approval.id)
    if as_json:
        print_json(run.to_dict())
    if decided.status == "open":
        say(f"Recorded: {len(decided.approved_by)} of the {decided.needed} approvals that this call needs.")
    else:
        how = " as edited" if decided.final is not None else ", always" if decision.get("always") else ""
        say(f"Recorded: {decided.status.replace('_', ' ')}{how}.")
        say(f"Your graph acts on it when it is next invoked for thread {approval.thread}.")
    return EXIT["waiting" if run.pending else "done"]


def _refer_to_server(store: "Store", approval: "Approval", decision: dict[str, Any]) -> None:
    """Raise `UsageError` with the request to send, if Handrail's own server has to continue the thread."""
    thread = store.hosted_threads.find(approval.thread)
    if decision["type"] == "reject" or not thread or not (server := (thread.setup or {}).get("server")):
        return
    how = "Send it the decision"
    if decision["type"] == "edit":
        decision = decision | {"edited_action": {"args": approval.args}}
        how = "Put your changes into these arguments, and send it the decision"
    whose = f", with {thread.user}'s or a reviewer's token in $TOKEN" if thread.user else ""
    header = ' -H "Authorization: Bearer $TOKEN"' if thread.user else ""
    request = ["-H", "Content-Type: application/json", "-d", json.dumps(decision), f"{server}/approvals/{approval.id}"]
    raise UsageError(f"A server runs thread {thread.id}. {how}{whose}:\n  curl{header} {shlex.join(request)}")


def _with_edit(
    decision: dict[str, Any], approval: "Approval", edit: Edit | None, inbox: "Inbox[Any]"
) -> dict[str, Any]:
    """Add the new arguments to an edit."""
    if not edit:
        return decision
    tool = tools_of(inbox).get(approval.tool)  # a Gate knows its agent's other tools only once that agent has run
    return decision | {"edited_action": {"args": edit(approval, tool.arguments.schema if tool else {})}}


def _with_changes(changes: tuple[str, ...], approval: "Approval", schema: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `--set`. A value is text, unless it spells a list, an object or null and the argument takes one."""
    from handrail.base.schema.repair import Repair

    args = dict(approval.args)
    for change in changes:
        name, equals, text = change.partition("=")
        if not equals:
            raise UsageError(f"--set takes key=value, not {change!r}.")
        args[name] = text
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            if schema and isinstance(value, list | dict | None):
                args[name] = value if Repair(schema).fits(value, schema.get("properties", {}).get(name)) else text
    return args
