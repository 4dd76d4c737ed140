"""Writes to the terminal. Text from a model or a tool passes through `escaped` first."""

import getpass
import json
import logging
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from handrail.base.text import clip, revealed, to_json

if TYPE_CHECKING:
    from handrail.graph.events import Event
    from handrail.store.approvals import Approval

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    """With control characters, and those that reorder a line, spelt out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, indent: int = 0) -> str:
    width = max(shutil.get_terminal_size((120, 24)).columns - indent - 1, 40)
    return clip(" ".join(text[: 4 * width].split()), width)


def say(text: str, colour: str | None = None, *, err: bool = True) -> None:
    """Progress goes to stderr, so that stdout holds the answer alone."""
    text = escaped(text)
    if colour and not os.environ.get("NO_COLOR"):
        text = click.style(text, dim=True) if colour == "dim" else click.style(text, fg=colour)
    click.echo(text, err=err)


def out(text: str, colour: str | None = None) -> None:
    say(text, colour, err=False)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def is_interactive() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def invocation(*words: str) -> str:
    """A command that the user can paste."""
    config = ["--config", path] if (path := os.environ.get("HANDRAIL_CONFIG")) else []
    return shlex.join(["handrail", *words, *config])


def call_line(tool: str, args: dict[str, Any]) -> str:
    return revealed(f"{tool}({', '.join(f'{name}={to_json(value)}' for name, value in args.items())})")


def targets_line(targets: Mapping[str, Sequence[Any]]) -> str:
    return "; ".join(f"{name}={', '.join(map(to_json, values))}" for name, values in targets.items())


def when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"


def person() -> str | None:
    """Who is deciding, for the record."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


def show_approval(approval: "Approval", *, err: bool = True) -> None:
    """The bar in front of each line keeps a preview from posing as our own words."""
    expires = f", expires {when(approval.expires)}" if approval.expires else ""
    say(f"{approval.tool}  (approval {approval.id}, thread {approval.thread}{expires})", "yellow", err=err)
    for line in approval.preview.split("\n"):
        say(f"  │ {line}", err=err)
    say(f"  {' '.join(approval.reason.split())}", "dim", err=err)
    if approval.hosted:
        say("  A server or another program keeps this thread. Approve it there, or reject it here.", "dim", err=err)


class Progress:
    """Shows a run's events. On a terminal the answer appears as it is written."""

    def __init__(self, *, live: bool) -> None:
        self._live = live
        self._stdout = sys.stdout  # it is redirected while a run goes on
        self._in_line = False

    def __call__(self, event: "Event") -> None:
        if event["type"] == "text":
            if self._live:
                click.echo(escaped(event["text"]), self._stdout, nl=False)
                self._in_line = True
            return
        self.end_line()
        if event["type"] == "call":
            say(one_line(f"→ {call_line(event['tool'], event['args'])}"), "cyan")
        elif event["type"] == "result":
            status = "" if event["status"] == "done" else f"{event['status']}: "
            say(one_line(f"← {status}{event['result']}"), "red" if status else "dim")

    def end_line(self) -> bool:
        """Whether text had been streamed since the last call."""
        was, self._in_line = self._in_line, False
        if was:
            click.echo(file=self._stdout)
        return was


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "dim")
