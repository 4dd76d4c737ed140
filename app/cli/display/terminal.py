"""Writes to the terminal. Text from a model or a tool passes through `escaped` first."""

import json
import logging
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from handrail.base.text import clip, escaped, revealed, to_json
from handrail.views.hints import HOSTED

if TYPE_CHECKING:
    from handrail.store.approvals import Approval


def columns() -> int | None:
    """Return the terminal's width, even if stdout or stderr is redirected. None without a terminal."""
    for descriptor in (2, 1):
        with suppress(OSError):
            return os.get_terminal_size(descriptor).columns or 80
    return None


def one_line(text: str, indent: int = 0) -> str:
    width = max((columns() or 120) - indent - 1, 20)
    first, *rest = _split_by_width(clip(escaped(" ".join(text[: 4 * width].split())), width), width)
    return f"{first[:-1]}…" if rest else first


def wrap(line: str, width: int) -> list[str]:
    """Split a line into pieces that fit, after a space where there is one. Unlike `textwrap`, drop nothing."""
    pieces = re.findall(rf".{{1,{width}}}(?:(?<= )|$)|.{{{width}}}", line.expandtabs(4))
    return [part for piece in pieces for part in _split_by_width(piece, width)] or [""]


def paragraph(text: str, prefix: str, *, err: bool = True) -> str:
    """Return `prefix` and the text, which on a terminal is wrapped with a hanging indent."""
    text, width = escaped(" ".join(text.split())), _width(err)
    lines = wrap(text, max(width - len(prefix), 8)) if width else [text]
    return prefix + f"\n{' ' * len(prefix)}".join(line.rstrip() for line in lines)


def _width(err: bool) -> int | None:
    return columns() if (sys.stderr if err else sys.stdout).isatty() else None


def _split_by_width(text: str, width: int) -> list[str]:
    """Split by display width, since some characters take two columns."""
    if text.isascii():
        return [text]
    from rich.cells import chop_cells

    return chop_cells(text, width)


def say(text: str, colour: str | None = None, *, err: bool = True) -> None:
    """Print to stderr by default, so that stdout holds the answer alone."""
    text = escaped(text)
    if colour and not os.environ.get("NO_COLOR"):
        text = click.style(text, dim=True) if colour == "dim" else click.style(text, fg=colour)
    click.echo(text, err=err)


def complain(text: str) -> None:
    """Print an error, wrapped to the terminal. For a command to paste use `say`, which does not wrap."""
    say(paragraph(text, ""), "red")


def out(text: str, colour: str | None = None) -> None:
    say(text, colour, err=False)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def is_interactive() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def invocation(*words: str, agent: str | None = None) -> str:
    """Return a `handrail` command line that the user can paste."""
    config = ["--config", path] if (path := os.environ.get("HANDRAIL_CONFIG")) else []
    return shlex.join(["handrail", *words, *(["-a", agent] if agent else []), *config])


def targets_line(targets: Mapping[str, Sequence[Any]]) -> str:
    return "; ".join(f"{name}={', '.join(map(to_json, values))}" for name, values in targets.items())


def when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"


def quoted(text: str, *, err: bool = True) -> str:
    """Put a bar before each line, wrapped ones too, so that the text cannot pose as Handrail's own output."""
    width = _width(err)
    lines = [wrap(line, max(width - 4, 8)) if width else [line] for line in escaped(text).split("\n")]
    return "\n".join("  │ " + "\n  ┆ ".join(pieces) for pieces in lines)


def show_approval(approval: "Approval", *, err: bool = True) -> None:
    expires = f", expires {when(approval.expires)}" if approval.expires else ""
    whose = f", for {revealed(to_json(approval.user))}" if approval.user else ""
    say(f"{approval.tool}  (approval {approval.id}, thread {approval.thread}{whose}{expires})", "yellow", err=err)
    say(quoted(approval.preview, err=err), err=err)
    say(paragraph(approval.reason, "  ", err=err), "dim", err=err)
    if approval.hosted:
        say(paragraph(HOSTED, "  ", err=err), "dim", err=err)


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "dim")
