"""Turns a run into HTML that has no script and loads nothing."""

import shlex
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from handrail.base.text import escaped, revealed, well_formed
from handrail.run import Run
from handrail.store.approvals import Approval
from handrail.views.timeline import duration, timeline, when

OPEN_CHARACTERS, OPEN_LINES = 600, 10
"""So much of a text is in view. The rest opens with a click."""
_ELSEWHERE = "A server or another program keeps this thread. Approve it there, or reject it with:"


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
    how, commands = (_ELSEWHERE, commands[-1:]) if approval.hosted else (how, commands)
    return parts().card(approval, how, "\n".join(commands))


def _in_python(approval: Approval) -> list[str]:
    id = f'"{approval.id}"'
    if approval.unknown and not approval.hosted:
        return [f'agent.settle({id}, "{outcome}")' for outcome in ("happened", "not_happened", "run_again")]
    return [f"agent.approve({id})", f"agent.approve({id}, args={{...}})", f'agent.reject({id}, "the reason")']


def _in_a_shell(approval: Approval) -> list[str]:
    id = shlex.quote(approval.id)
    if approval.unknown and not approval.hosted:
        return [f"handrail settle {id} {outcome}" for outcome in ("happened", "not-happened", "run-again")]
    return [f"handrail approve {id}", f"handrail approve {id} --edit", f"handrail reject {id}"]


def _as_text(text: str) -> str:
    return escaped(well_formed(text).replace("\r\n", "\n"))


def _fold(text: str) -> tuple[str, str]:
    opening = "\n".join(text[:OPEN_CHARACTERS].split("\n")[:OPEN_LINES])
    rest = text[len(opening) :]
    return (text, "") if len(rest) < 100 and rest.count("\n") < 3 else (opening, rest)
