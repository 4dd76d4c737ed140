"""Turns a run into HTML that has no script and loads nothing."""

import shlex
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from handrail.base.text import escaped, revealed, well_formed
from handrail.run import Run
from handrail.store.approvals import Approval
from handrail.views.hints import HOSTED, shell_commands
from handrail.views.timeline import duration, timeline, when

OPEN_CHARACTERS, OPEN_LINES = 600, 10
"""So much of a text is in view. The rest opens with a click."""


@cache
def parts() -> Any:
    """The macros of parts.html. Each escapes what it is given."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"as_text": _as_text, "revealed": revealed}
    environment.globals |= {"fold": _fold, "duration": duration, "when": when}
    return environment.from_string(files("handrail.views").joinpath("parts.html").read_text("utf-8")).module


def still(run: Run) -> str:
    """For a notebook: the timeline, and for each open approval a card that says how to decide in Python."""
    cards = [_card(approval, "To decide, run one of these:", _in_python(approval)) for approval in run.pending]
    return "".join([parts().timeline(timeline(run), run.thread), *cards])


def page(run: Run) -> str:
    """A document of all the thread's turns."""
    cards = [_card(approval, "To decide at a terminal:", _in_a_shell(approval)) for approval in run.pending]
    return str(parts().page(run.thread, [parts().timeline(timeline(run, whole=True), run.thread), *cards]))


def _card(approval: Approval, how: str, commands: list[str]) -> Any:
    return parts().card(approval, f"{HOSTED} {how}" if approval.hosted else how, "\n".join(commands))


def _in_python(approval: Approval) -> list[str]:
    id = f'"{approval.id}"'
    if approval.unknown:
        return [f'agent.settle({id}, "{outcome}")' for outcome in ("happened", "not_happened", "run_again")]
    reject = f'agent.reject({id}, "the reason")'
    if approval.needs_answer:
        return [f'agent.respond({id}, "your answer")', reject]
    return [f"agent.approve({id})", f"agent.approve({id}, args={{...}})", reject]


def _in_a_shell(approval: Approval) -> list[str]:
    return [shlex.join(["handrail", *words]) for words in shell_commands(approval).values()]


def _as_text(text: str) -> str:
    return escaped(well_formed(text).replace("\r\n", "\n"))


def _fold(text: str) -> tuple[str, str]:
    opening = "\n".join(text[:OPEN_CHARACTERS].split("\n")[:OPEN_LINES])
    rest = text[len(opening) :]
    return (text, "") if len(rest) < 100 and rest.count("\n") < 3 else (opening, rest)
