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
    """The window's width, also where one of the two outputs is redirected. None without a terminal."""
    for descriptor in (2, 1):
        with suppress(OSError):
            return os.get_terminal_size(descriptor).columns or 80
    return None


def one_line(text: str, indent: int = 0) -> str:
    width = max((columns() or 120) - indent - 1, 20)
    first, *rest = _fitted(clip(escaped(" ".join(text[: 4 * width].split())), width), width)
    return f"{first[:-1]}…" if rest else first


def folded(line: str, width: int) -> list[str]:
    """In pieces that fit, broken after a space where there is one. Nothing is dropped."""
    pieces = re.findall(rf".{{1,{width}}}(?:(?<= )|$)|.{{{width}}}", line.expandtabs(4))
    return [part for piece in pieces for part in _fitted(piece, width)] or [""]


def paragraph(text: str, lead: str, *, err: bool = True) -> str:
    """After `lead`; on a terminal, folded to stand clear of it."""
    text, width = escaped(" ".join(text.split())), _width(err)
    lines = folded(text, max(width - len(lead), 8)) if width else [text]
    return lead + f"\n{' ' * len(lead)}".join(line.rstrip() for line in lines)


def _width(err: bool) -> int | None:
    return columns() if (sys.stderr if err else sys.stdout).isatty() else None


def _fitted(text: str, width: int) -> list[str]:
    """Some characters take two columns."""
    if text.isascii():
        return [text]
    from rich.cells import chop_cells

    return chop_cells(text, width)


def say(text: str, colour: str | None = None, *, err: bool = True) -> None:
    """Progress goes to stderr, so that stdout holds the answer alone."""
    text = escaped(text)
    if colour and not os.environ.get("NO_COLOR"):
        text = click.style(text, dim=True) if colour == "dim" else click.style(text, fg=colour)
    click.echo(text, err=err)


def complain(text: str) -> None:
    """For prose. A command to paste goes through `say`, which breaks no line."""
    say(paragraph(text, ""), "red")


def out(text: str, colour: str | None = None) -> None:
    say(text, colour, err=False)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def is_interactive() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def invocation(*words: str, agent: str | None = None) -> str:
    """A command that the user can paste."""
    config = ["--config", path] if (path := os.environ.get("HANDRAIL_CONFIG")) else []
    return shlex.join(["handrail", *words, *(["-a", agent] if agent else []), *config])


def targets_line(targets: Mapping[str, Sequence[Any]]) -> str:
    return "; ".join(f"{name}={', '.join(map(to_json, values))}" for name, values in targets.items())


def when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"


def quoted(text: str, *, err: bool = True) -> str:
    """The bar in front of each line keeps it from posing as our own words, also where the window is too narrow."""
    width = _width(err)
    lines = [folded(line, max(width - 4, 8)) if width else [line] for line in escaped(text).split("\n")]
    return "\n".join("  │ " + "\n  ┆ ".join(pieces) for pieces in lines)


def show_approval(approval: "Approval", *, err: bool = True) -> None:
    expires = f", expires {when(approval.expires)}" if approval.expires else ""
    whose = f", for {revealed(to_json(approval.user))}" if approval.user else ""
    say(f"{approval.tool}  (approval {approval.id}, thread {approval.thread}{whose}{expires})", "yellow", err=err)
    say(quoted(approval.preview, err=err), err=err)
    say(paragraph(approval.reason, "  ", err=err), "dim", err=err)
    if approval.hosted:
        say(paragraph(HOSTED, "  ", err=err), "dim", err=err)


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "dim")
