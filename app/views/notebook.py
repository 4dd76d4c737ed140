"""Shows a run or an inbox in IPython: with controls where they can work, and otherwise as plain HTML."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from IPython import display
from IPython.core import getipython

from handrail.run_data import RunData
from handrail.store.approvals import Approval
from handrail.views.live import LiveInbox, LiveView
from handrail.views.markup import static_card, static_html

_display: Any = display.display  # IPython has no annotations here
_get_shell: Any = getipython.get_ipython
_MAX_CARDS = 20


def show_run(run: RunData, agent: LiveInbox | None) -> None:
    if not (agent and _show_live(LiveView(agent, run))):
        _display({"text/html": static_html(run), "text/plain": repr(run)}, raw=True)


def show_approvals(approvals: Sequence[Approval], inbox: LiveInbox, variable: str) -> None:
    first, more = approvals[:_MAX_CARDS], len(approvals) - _MAX_CARDS
    if not (first and _show_live(LiveView(inbox, first, variable))):
        cards = "".join(static_card(approval, variable) for approval in first) or "No approval is open."
        _display({"text/html": cards, "text/plain": repr(approvals)}, raw=True)
    if more > 0:
        rest = f'<p>And {more:,} more, from <code>after="{first[-1].id}"</code>.</p>'
        _display({"text/html": rest, "text/plain": ""}, raw=True)


def _show_live(view: LiveView) -> bool:
    """Returns False where controls cannot work."""
    shell = _get_shell()
    if not (hasattr(shell, "kernel") and find_spec("anywidget")):
        return False
    from handrail.views.widget import show_live

    show_live(view, _display, shell.events)
    return True
