"""Asks the person at the terminal about one approval."""

import sys
from contextlib import suppress
from typing import Any

import click

from handrail.base.errors import InvalidDecision
from handrail.base.text import revealed
from handrail.cli.display.terminal import complain, paragraph, say, show_approval, targets_line
from handrail.cli.input.editor import edit_arguments
from handrail.cli.input.keyboard import drop_type_ahead
from handrail.gate.answers import read_outcome, read_response
from handrail.store.approvals import Approval

_OUTCOMES = {"h": "happened", "d": "not_happened", "r": "run_again"}


def ask(approval: Approval) -> dict[str, Any] | None:
    """Return the decision, or None for later. Enter alone never approves."""
    show_approval(approval)
    if approval.unknown:
        return _ask_outcome()
    question, choices = "Run it?", ["yes", "no", "edit", *(["always"] if approval.always is not None else []), "later"]
    if approval.needs_answer:
        question, choices = "Answer it?", ["text", "json", "no", "later"]
    elif approval.always:
        whole = approval.always == {name: [value] for name, value in approval.args.items()}
        values = "exactly these arguments" if whole else targets_line(approval.always)
        say(paragraph(revealed(f"always: never ask again for {approval.tool} with {values}"), "  "), "dim")
    while True:
        typed = _read_choice(f"{question} {' / '.join(f'[{word[0]}]{word[1:]}' for word in choices)}: ")
        choice = "later" if typed is None else next((w for w in choices if typed.lower() in (w, w[0])), None)
        try:
            match choice:
                case "later":
                    return None
                case "yes" | "always":
                    return {"type": "approve", "always": choice == "always"}
                case "no":
                    return {"type": "reject", "message": _read_text("Reason, for the model (optional): ") or None}
                case "edit":
                    return {"type": "edit", "edited_action": {"args": edit_arguments(approval)}}
                case "text" | "json":
                    return read_response(_read_text("Your answer: "), as_json=choice == "json")
                case _ if typed:
                    say(paragraph("That decides nothing. Type one of the words, or its first letter.", ""), "dim")
        except InvalidDecision as error:
            complain(str(error))


def _ask_outcome() -> dict[str, Any] | None:
    """Ask what became of a write. "Yes" is not offered: it could mean "it happened" or "run it again"."""
    while True:
        typed = _read_choice("What became of it? it [h]appened / it [d]id not / [r]un it again / [l]ater: ")
        if typed is None or typed.lower() in ("l", "later"):
            return None
        with suppress(InvalidDecision):
            return {"type": read_outcome(_OUTCOMES.get(typed.lower(), typed))}


def _read_text(label: str) -> str:
    from handrail.cli.input.line_editor import Prompt

    prompt = Prompt(label)
    prompt.drop_type_ahead()
    return (prompt.read() or "").strip()


def _read_choice(prompt: str) -> str | None:
    """Read one line, or None at the end of input. Keys typed before the prompt appeared are discarded."""
    drop_type_ahead()
    line = b""
    try:
        click.echo(prompt, nl=False, err=True)
        line = sys.stdin.buffer.readline()
    finally:
        if not (entered := line.endswith(b"\n")):
            click.echo(err=True)
    return line.decode(errors="replace").strip() if entered else None
