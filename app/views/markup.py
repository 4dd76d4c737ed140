"""Turns a run into HTML that has no script and loads nothing."""

import shlex
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from handrail.base.text import escaped, revealed, well_formed
from handrail.run_data import RunData
from handrail.store.approvals import Approval
from handrail.views.hints import HOSTED, shell_commands
from handrail.views.timeline import duration, timeline, when

_VISIBLE_CHARACTERS, _VISIBLE_LINES = 600, 10
"""How much of a long text is visible. The rest opens with a click."""


@cache
def macros() -> Any:
    """Load the Jinja macros. Each escapes its arguments."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"as_text": _as_text, "revealed": revealed}
    environment.globals |= {"fold": _fold, "duration": duration, "when": when}
    return environment.from_string(files("handrail.views").joinpath("macros.html").read_text("utf-8")).module


def static_html(run: RunData) -> str:
    """Render the timeline for a notebook, with the Python calls that decide each open approval."""
    cards = [_card(approval, "To decide, run one of these:", _python_calls(approval)) for approval in run.pending]
    return "".join([macros().timeline(timeline(run), run.thread), *cards])


def page(run: RunData) -> str:
    """Render all the thread's turns as a whole HTML document."""
    cards = [_card(approval, "To decide at a terminal:", _shell_commands(approval)) for approval in run.pending]
    return str(macros().page(run.thread, [macros().timeline(timeline(run, all_turns=True), run.thread), *cards]))


def _card(approval: Approval, how: str, commands: list[str]) -> Any:
    return macros().card(approval, f"{HOSTED} {how}" if approval.hosted else how, "\n".join(commands))


def _python_calls(approval: Approval) -> list[str]:
    id = f'"{approval.id}"'
    if approval.unknown:
        return [f'agent.settle({id}, "{outcome}")' for outcome in ("happened", "not_happened", "run_again")]
    reject = f'agent.reject({id}, "the reason")'
    if approval.needs_answer:
        return [f'agent.respond({id}, "your answer")', reject]
    return [f"agent.approve({id})", f"agent.approve({id}, args={{...}})", reject]


def _shell_commands(approval: Approval) -> list[str]:
    return [shlex.join(["handrail", *words]) for words in shell_commands(approval).values()]


def _as_text(text: str) -> str:
    return escaped(well_formed(text).replace("\r\n", "\n"))


def _fold(text: str) -> tuple[str, str]:
    visible = "\n".join(text[:_VISIBLE_CHARACTERS].split("\n")[:_VISIBLE_LINES])
    rest = text[len(visible) :]
    return (text, "") if len(rest) < 100 and rest.count("\n") < 3 else (visible, rest)
