"""Asks the person at the terminal about one approval."""

import sys
from contextlib import suppress
from typing import Any

import click

from handrail.base.errors import InvalidDecision
from handrail.base.text import revealed
from handrail.cli.display.terminal import complain, paragraph, say, show_approval, targets_line
from handrail.cli.input.editor import edited
from handrail.cli.input.keyboard import drop_type_ahead
from handrail.store.approvals import Approval

_OUTCOMES = {"h": "happened", "d": "not_happened", "r": "run_again"}


def ask(approval: Approval) -> dict[str, Any] | None:
    """The decision, or None for later. Enter alone never approves."""
    show_approval(approval)
    if approval.unknown:
        return _outcome()
    options = ["yes", "no", "edit", *(["always"] if approval.always is not None else []), "later"]
    if approval.always:
        whole = approval.always == {name: [value] for name, value in approval.args.items()}
        values = "exactly these arguments" if whole else targets_line(approval.always)
        say(paragraph(revealed(f"always: never ask again for {approval.tool} with {values}"), "  "), "dim")
    while True:
        typed = _line(f"Run it? {' / '.join(f'[{word[0]}]{word[1:]}' for word in options)}: ")
        choice = "later" if typed is None else next((w for w in options if typed.lower() in (w, w[0])), None)
        if choice == "later":
            return None
        if choice in ("yes", "always"):
            return {"type": "approve", "always": choice == "always"}
        if choice == "no":
            return {"type": "reject", "message": _reason()}
        if choice == "edit":
            try:
                return edited(approval)
            except InvalidDecision as error:
                complain(str(error))
        elif typed:
            say(paragraph("That decides nothing. Type one of the words, or its first letter.", ""), "dim")


def _outcome() -> dict[str, Any] | None:
    """There is no "yes" here: it could mean "it happened" as well as "run it again"."""
    from handrail.gate.answers import read_outcome

    while True:
        typed = _line("What became of it? it [h]appened / it [d]id not / [r]un it again / [l]ater: ")
        if typed is None or typed.lower() in ("l", "later"):
            return None
        with suppress(InvalidDecision):
            return {"type": read_outcome(_OUTCOMES.get(typed.lower(), typed))}


def _reason() -> str | None:
    from handrail.cli.input.line_editor import Prompt

    prompt = Prompt("Reason, for the model (optional): ")
    prompt.drop_type_ahead()
    return (prompt.read() or "").strip() or None


def _line(prompt: str) -> str | None:
    """None at the end of input. What was typed before the question appeared is no answer to it."""
    drop_type_ahead()
    line = b""
    try:
        click.echo(prompt, nl=False, err=True)
        line = sys.stdin.buffer.readline()
    finally:
        if not (entered := line.endswith(b"\n")):
            click.echo(err=True)
    return line.decode(errors="replace").strip() if entered else None
