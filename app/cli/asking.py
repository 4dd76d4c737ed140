"""Asks the person at the terminal about one approval."""

import json
import sys
from contextlib import suppress
from typing import Any

import click

from handrail.base.errors import InvalidDecision
from handrail.base.text import revealed
from handrail.cli.terminal import say, show_approval, targets_line
from handrail.store.approvals import Approval

_OUTCOMES = {"h": "happened", "d": "not_happened", "r": "run_again"}


def ask(approval: Approval) -> dict[str, Any] | None:
    """The decision, or None for later. Enter alone never approves."""
    _drop_type_ahead()
    show_approval(approval)
    if approval.unknown:
        return _outcome()
    options = ["yes", "no", "edit", *(["always"] if approval.always is not None else []), "later"]
    if approval.always:
        say(revealed(f"  always: never ask again for {approval.tool} with {targets_line(approval.always)}"), "dim")
    while True:
        typed = _line(f"Run it? {' / '.join(f'[{word[0]}]{word[1:]}' for word in options)}: ")
        choice = "later" if typed is None else next((w for w in options if typed.lower() in (w, w[0])), None)
        if choice == "later":
            return None
        if choice in ("yes", "always"):
            return {"type": "approve", "always": choice == "always"}
        if choice == "no":
            return {"type": "reject", "message": _line("Reason, for the model (optional): ") or None}
        if choice == "edit":
            try:
                return edited(approval)
            except InvalidDecision as error:
                say(str(error), "red")


def _outcome() -> dict[str, Any] | None:
    """There is no "yes" here: it could mean "it happened" as well as "run it again"."""
    from handrail.graph.answers import read_outcome

    while True:
        typed = _line("What became of it? it [h]appened / it [d]id not / [r]un it again / [l]ater: ")
        if typed is None or typed.lower() in ("l", "later"):
            return None
        with suppress(InvalidDecision):
            return {"type": read_outcome(_OUTCOMES.get(typed.lower(), typed))}


def edited(approval: Approval) -> dict[str, Any]:
    """Open the arguments in the user's editor. Saving them approves the call as edited."""
    from handrail.models.repair import parse_arguments

    try:
        text = click.edit(json.dumps(approval.args, indent=2, ensure_ascii=False) + "\n", extension=".json")
    except click.ClickException as error:
        raise InvalidDecision(f"{error.message}. Nothing was decided. Set EDITOR, or use --set.") from None
    if not text or not text.strip():
        raise InvalidDecision("The arguments were not saved, so nothing was decided.")
    try:
        return {"type": "edit", "edited_action": {"args": parse_arguments(text)}}
    except ValueError as error:
        raise InvalidDecision(f"The edit is not a JSON object ({error}), so nothing was decided.") from None


def _line(prompt: str) -> str | None:
    """None at the end of input."""
    click.echo(prompt, nl=False, err=True)
    line = sys.stdin.readline()
    if not line:
        click.echo(err=True)
    return line.strip() if line else None


def _drop_type_ahead() -> None:
    """What was typed or pasted before the preview appeared is no answer to it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
