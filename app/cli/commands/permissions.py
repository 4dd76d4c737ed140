"""The commands that manage standing permissions, and the one that deletes a thread."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from handrail.base.errors import UsageError
from handrail.base.schema.forms import forms_of, has_type, is_typed
from handrail.base.text import revealed
from handrail.cli import shell_completion
from handrail.cli.display.terminal import invocation, out, print_json, say, targets_line
from handrail.cli.lookup import available_tools, link, name_of, require_thread, store_of_thread, stores
from handrail.cli.options import command, json_option, thread_option

if TYPE_CHECKING:
    from handrail.store.permissions import Grant


@command
@click.argument("tool", shell_complete=shell_completion.writes)
@click.argument("limits", metavar="[ARGUMENT=VALUE]...", nargs=-1)
@thread_option
@click.option("--user", metavar="USER", help="Only in the threads of this user.")
@json_option
def allow(
    tool: str, limits: tuple[str, ...], thread: str | None, user: str | None, agent: str | None, as_json: bool
) -> None:
    """Let TOOL run unasked, for good or in one thread. Limit it with values such as 'to=*@shop.example'."""
    from handrail.base.settings import Settings
    from handrail.gate.policy.permissions import Permission, grant
    from handrail.inputs import os_user
    from handrail.tools import BUILTIN, why_off

    store = store_of_thread(thread, agent) if thread else stores(agent)[0]
    if thread is not None:  # a misspelt id would grant nothing, and an empty one everything
        require_thread(thread, agent)
        if not agent:
            from handrail.cli.thread_setup import restore_environment, setup_of

            restore_environment(setup := setup_of(thread, store.threads.find(thread)))
            agent = setup["agent"]
    tools = available_tools(agent)
    if not agent and tool not in tools:
        for off in (each for each in BUILTIN if each.name == tool):
            raise UsageError(f"{tool} is off here. {why_off(off, Settings.load()) or ''}".strip())
    permission = Permission(tool, **_parse_limits(limits, tools[tool].arguments.schema if tool in tools else {}))
    granted = grant(store, name_of(agent) or "default", tools, permission, thread=thread, user=user, by=os_user())
    link(store)
    print_json(granted.to_dict()) if as_json else out(_describe(granted))
    say(f"To take it back: {invocation('revoke', granted.id)}", "dim")


@command
@thread_option
@json_option
def permissions(thread: str | None, agent: str | None, as_json: bool) -> None:
    """List the standing permissions, from `allow` and "always"."""
    name = name_of(agent)
    found = [grant for store in stores(agent) for grant in store.permissions.of_agent(name)]
    found = [grant for grant in found if not thread or grant.thread in (None, thread)]
    if as_json:
        print_json([grant.to_dict() for grant in found])
        return
    for grant in found:
        out(_describe(grant))
    say(f"To take one back: {invocation('revoke', 'ID')}" if found else "There are no standing permissions.")


@command
@click.argument("id", shell_complete=shell_completion.grants)
@json_option
def revoke(id: str, agent: str | None, as_json: bool) -> None:
    """Take a standing permission back."""
    searched = stores(agent)
    store = next((store for store in searched if store.permissions.find(id)), searched[0])
    store.permissions.revoke(id, name_of(agent))
    print_json({"revoked": id}) if as_json else say(f"Permission {id} is revoked.")


@command
@click.argument("thread", shell_complete=shell_completion.threads)
@click.option("--purge", is_flag=True, help="Also remove the record of its calls under an approver rule.")
@json_option
def delete(thread: str, purge: bool, agent: str | None, as_json: bool) -> None:
    """Delete THREAD with its messages, approvals and record."""
    from handrail.store.deleting import delete_thread
    from handrail.store.record import read_record

    store = store_of_thread(thread, agent) if purge else require_thread(thread, agent)  # a deleted one can be purged
    delete_thread(store, thread, name_of(agent), purge=purge)
    kept = " The record of its calls under an approver rule stays. --purge removes that too."
    kept = kept if read_record(store, name_of(agent), thread) else ""
    print_json({"deleted": thread}) if as_json else say(f"Thread {thread} is deleted.{kept}")


def _parse_limits(limits: Sequence[str], schema: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Parse ARGUMENT=VALUE pairs. A value is text, unless it spells a number or a boolean that the argument takes."""
    targets: dict[str, list[Any]] = {}
    for limit in limits:
        name, equals, text = limit.partition("=")
        if not equals:
            raise UsageError(f"A limit is ARGUMENT=VALUE, such as 'to=*@shop.example', not {limit!r}.")
        value: Any = text
        forms = forms_of(schema.get("properties", {}).get(name), schema)
        forms += [item for form in forms for item in forms_of(form.get("items"), schema)]
        with suppress(ValueError, RecursionError):
            parsed = json.loads(text)
            if isinstance(parsed, int | float) and any(is_typed(form) and has_type(parsed, form) for form in forms):
                value = parsed
        targets.setdefault(name, []).append(value)
    return targets


def _describe(grant: "Grant") -> str:
    scope = [
        f"in thread {grant.thread}" if grant.thread else "for good",
        grant.user and f"for {grant.user}",
        grant.agent != "default" and f"agent {grant.agent}",
        grant.approval and 'from "always"',
        grant.by and f"by {grant.by}",
    ]
    limits = targets_line(grant.targets) or "any values"
    return revealed(f"{grant.id}  {grant.tool}  {limits}  ({', '.join(part for part in scope if part)})")
