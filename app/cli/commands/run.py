"""The commands that run a thread."""

import json
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from handrail.base.errors import InvalidDecision, UsageError
from handrail.cli import shell_completion
from handrail.cli.commands.serve import refer_to_server
from handrail.cli.display.terminal import complain, invocation, is_interactive, print_json, say, show_approval
from handrail.cli.options import EXIT, allow_option, command, json_option, model_options, thread_option

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

    from handrail.cli.session import Session
    from handrail.store.approvals import Approval

MOST_PIPED = 2_000_000


@command
@click.argument("prompt", nargs=-1)
@model_options
@thread_option
@allow_option
@click.option("--image", "images", multiple=True, type=click.Path(), metavar="FILE", help="Show the model a picture.")
@json_option
def run(prompt: tuple[str, ...], images: tuple[str, ...], **options: Any) -> int:
    """Work on PROMPT, and on any text that is piped in."""
    from handrail.cli.session import Session

    messages = _request(" ".join(prompt), images)
    session = Session(**options)
    return session.go(partial(session.agent.run, messages, thread=session.thread))


@command
@click.argument("id", shell_complete=shell_completion.approvals)
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Change an argument first.")
@click.option("--edit", is_flag=True, help="Change the arguments in your editor first.")
@model_options
@json_option
def approve(id: str, changes: tuple[str, ...], edit: bool, **options: Any) -> int:
    """Say yes to a waiting call, and continue its run."""
    from handrail.cli.input.editor import edited

    if changes and edit:
        raise UsageError("Use --set or --edit, not both.")
    refer_to_server(id, options["agent"], {"type": "edit" if changes or edit else "approve"})

    def decision(session: "Session", approval: "Approval") -> dict[str, Any]:
        session.require_tool(approval.tool)
        if changes:
            return {"type": "edit", "edited_action": {"args": approval.args | _parsed(changes, session, approval)}}
        return edited(approval) if edit else {"type": "approve"}

    return decide(id, decision, ask_again=edit and is_interactive() and not options["as_json"], **options)


@command
@click.argument("id", shell_complete=shell_completion.approvals)
@click.argument("reason", nargs=-1)
@model_options
@json_option
def reject(id: str, reason: tuple[str, ...], **options: Any) -> int:
    """Say no to a waiting call, and continue its run."""
    return decide(id, lambda *_: {"type": "reject", "message": " ".join(reason) or None}, **options)


@command
@click.argument("id", shell_complete=shell_completion.approvals)
@click.argument("text", nargs=-1, required=True)
@model_options
@json_option
def respond(id: str, text: tuple[str, ...], **options: Any) -> int:
    """Give a waiting call's result yourself, without running it."""
    refer_to_server(id, options["agent"], answer := {"type": "respond", "message": " ".join(text)})
    return decide(id, lambda *_: answer, **options)


@command
@click.argument("thread", shell_complete=shell_completion.threads)
@model_options
@json_option
def resume(**options: Any) -> int:
    """Go on with a thread that was stopped, failed or hit a limit."""
    from handrail.cli.lookup import store_of_thread
    from handrail.cli.session import Session

    store = store_of_thread(thread := options["thread"], options["agent"])
    if store.served.find(thread) and not store.threads.find(thread):
        raise UsageError(f'A server runs thread {thread}. Go on there, in a run with "checkpoint": {{}} and no input.')
    store.threads.get(thread)
    session = Session(**options)
    return session.go(partial(session.agent.resume, session.thread))


def decide(
    id: str, decision: Callable[["Session", "Approval"], dict[str, Any]], *, ask_again: bool = False, **options: Any
) -> int:
    """With `ask_again`, a refused decision leads to the question at the terminal, where an edit can be mended."""
    from handrail.cli.lookup import find_approval

    store, approval = find_approval(id, options["agent"])
    approval.require_open()
    from handrail.cli.session import Session
    from handrail.inputs import os_user

    # A thread of ours with a hosted one's id is another conversation, whose setup must not be used.
    session = Session(None if approval.hosted else approval.thread, store=store, **options)
    show_approval(approval)
    try:
        answer: dict[str, Any] = decision(session, approval) | {"by": os_user()}
        session.announce(approval, answer)
        if not approval.hosted:
            return session.go(partial(session.agent.decide, id, answer))
    except InvalidDecision as error:
        if approval.hosted or not ask_again:
            raise
        complain(str(error))
        return session.go(partial(session.agent.get, approval.thread))
    run = session.agent.decide(id, answer)
    if options["as_json"]:
        print_json(run.to_dict())
    say(f"Rejected. The model is told when thread {approval.thread} goes on where it is kept.")
    return EXIT["waiting" if run.pending else "done"]


def _parsed(changes: tuple[str, ...], session: "Session", approval: "Approval") -> dict[str, Any]:
    """A value is text, unless it spells a list, an object or null and the argument takes one."""
    from handrail.base.schema.repair import Repair

    schema = next((tool.arguments.schema for tool in session.agent.tools if tool.name == approval.tool), {})
    parsed: dict[str, Any] = {}
    for change in changes:
        name, equals, text = change.partition("=")
        if not equals:
            raise UsageError(f"--set takes key=value, not {change!r}.")
        parsed[name] = text
        with suppress(ValueError):
            value = json.loads(text)
            if isinstance(value, list | dict | None) and Repair(schema).fits(value, schema["properties"].get(name)):
                parsed[name] = value
    return parsed


def _request(prompt: str, images: tuple[str, ...]) -> "list[BaseMessage]":
    from langchain_core.messages import HumanMessage

    from handrail.base.decoding import decode
    from handrail.base.images import image, with_images
    from handrail.untrusted_text import untrusted

    messages: list[BaseMessage] = (
        [HumanMessage(with_images(prompt, list(map(image, images))))] if prompt.strip() else []
    )
    if images and not messages:
        raise UsageError("Say what to do with the image.")
    piped = b"" if not sys.stdin or sys.stdin.isatty() else _piped()
    if len(piped) > MOST_PIPED:
        raise UsageError(f"More than {MOST_PIPED:,} bytes were piped in. Put the file in the workspace and name it.")
    if piped and (decoded := decode(piped)) is None:
        raise UsageError("What was piped in is not text.")
    if piped and decoded and decoded.text.strip():
        messages.append(untrusted(decoded.text))
    if not messages:
        raise UsageError(f"Say what to do: {invocation('run', 'What is 1234 times 5678?')}")
    return messages


def _piped() -> bytes:
    """A slow pipe is waited for, since its text is part of the request. But not in silence."""
    notice = threading.Timer(3, say, ["Waiting for piped input. If there is none, add </dev/null.", "dim"])
    notice.start()
    try:
        return sys.stdin.buffer.read(MOST_PIPED + 1)
    finally:
        notice.cancel()
