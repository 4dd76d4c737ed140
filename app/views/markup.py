"""Turns a run into HTML that has no script and loads nothing."""

import shlex
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from handrail.base.text import escaped, revealed, well_formed
from handrail.run_data import RunData
from handrail.store.approvals import Approval
from handrail.store.history import History
from handrail.views.hints import HOSTED, shell_commands
from handrail.views.timeline import decision_lines, duration, timeline, when

_VISIBLE_CHARACTERS, _VISIBLE_LINES = 600, 10
"""How much of a long text is visible. The rest opens with a click."""


@cache
def macros(file: str = "macros.html") -> Any:
    """Load a file of Jinja macros. Each escapes its arguments."""
    loader = PackageLoader("handrail.views", "")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"as_text": _as_text, "revealed": revealed}
    environment.globals |= {"fold": _fold, "duration": duration, "when": when, "decision_lines": decision_lines}
    environment.globals["HOSTED"] = HOSTED
    return environment.get_template(file).module


def timeline_html(run: RunData) -> str:
    return str(macros().timeline(timeline(run), run.thread))


def static_html(run: RunData) -> str:
    """Render the timeline for a notebook, with the Python calls that decide each open approval."""
    return timeline_html(run) + "".join(static_card(approval, "agent") for approval in run.pending)


def static_card(approval: Approval, variable: str, *, deleted: bool = False) -> str:
    """Render a card without controls. `variable` is what the `Agent` or `Gate` is called in its Python calls."""
    calls = [f"{variable}.{call}" for call in _python_calls(approval)]
    return str(macros().static_card(approval, "If it is still open, run one of these:", calls, deleted))


def page(run: RunData, history: History) -> str:
    """Render all the thread's turns as a whole HTML document."""
    cards = [macros().static_card(a, "To decide at a terminal:", _shell_commands(a), False) for a in run.pending]
    return str(
        macros().page(run.thread, history.thread, [macros().timeline(timeline(run, history), run.thread), *cards])
    )


def _python_calls(approval: Approval) -> list[str]:
    id, by = f'"{approval.id}"', ', by="your name"' if approval.role else ""
    if approval.unknown:
        return [f'settle({id}, "{outcome}"{by})' for outcome in ("happened", "not_happened", "run_again")]
    reject = f'reject({id}, "the reason"{by})'
    if approval.needs_answer:
        return [f'respond({id}, "your answer"{by})', reject]
    return [f"approve({id}{by})", f"approve({id}, args={{...}}{by})", reject]


def _shell_commands(approval: Approval) -> list[str]:
    return [shlex.join(["handrail", *words]) for words in shell_commands(approval).values()]


def _as_text(text: str) -> str:
    return escaped(well_formed(text).replace("\r\n", "\n"))


def _fold(text: str) -> tuple[str, str]:
    visible = "\n".join(text[:_VISIBLE_CHARACTERS].split("\n")[:_VISIBLE_LINES])
    rest = text[len(visible) :]
    return (text, "") if len(rest) < 100 and rest.count("\n") < 3 else (visible, rest)
