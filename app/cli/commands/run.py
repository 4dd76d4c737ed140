"""The commands that run a thread: `run` and `resume`."""

import sys
import threading
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from handrail.base.errors import UsageError
from handrail.cli import shell_completion
from handrail.cli.display.terminal import invocation, say
from handrail.cli.lookup import require_thread
from handrail.cli.options import allow_option, command, json_option, model_options, thread_option

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage


_MAX_PIPED_BYTES = 2_000_000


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

    messages = _messages(" ".join(prompt), images)
    session = Session(**options)
    return session.drive(partial(session.send, messages))


@command
@click.argument("thread", shell_complete=shell_completion.threads)
@model_options
@json_option
def resume(**options: Any) -> int:
    """Go on with a thread that was stopped, failed or hit a limit."""
    from handrail.cli.session import Session

    store = require_thread(thread := options["thread"], options["agent"])
    if not store.threads.find(thread):
        if (served := store.hosted_threads.find(thread)) and served.status != "hosted":
            raise UsageError(
                f'A server runs thread {thread}. Go on there, in a run with "checkpoint": {{}} and no input.'
            )
        raise UsageError(f"Your own graph keeps thread {thread}. Go on there, with graph.invoke(None, config).")
    session = Session(**options)
    return session.drive(partial(session.agent.resume, session.thread))


def _messages(prompt: str, images: tuple[str, ...]) -> "list[BaseMessage]":
    from langchain_core.messages import HumanMessage

    from handrail.base.decoding import decode
    from handrail.base.images import image, with_images
    from handrail.inputs import untrusted

    messages: list[BaseMessage] = (
        [HumanMessage(with_images(prompt, list(map(image, images))))] if prompt.strip() else []
    )
    if images and not messages:
        raise UsageError("Say what to do with the image.")
    piped = b"" if not sys.stdin or sys.stdin.isatty() else _read_stdin()
    if len(piped) > _MAX_PIPED_BYTES:
        raise UsageError(
            f"More than {_MAX_PIPED_BYTES:,} bytes were piped in. Put the file in the workspace and name it."
        )
    if piped and (decoded := decode(piped)) is None:
        raise UsageError("What was piped in is not text.")
    if piped and decoded and decoded.text.strip():
        messages.append(untrusted(decoded.text))
    if not messages:
        raise UsageError(f"Say what to do: {invocation('run', 'What is 1234 times 5678?')}")
    return messages


def _read_stdin() -> bytes:
    """Read all piped input, and say so if it is slow to come."""
    notice = threading.Timer(3, say, ["Waiting for piped input. If there is none, add </dev/null.", "dim"])
    notice.start()
    try:
        return sys.stdin.buffer.read(_MAX_PIPED_BYTES + 1)
    finally:
        notice.cancel()
