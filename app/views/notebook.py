"""Shows a run in IPython: with controls where they can work, and otherwise as plain HTML."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from IPython import display
from IPython.core import getipython

from handrail.run_data import RunData
from handrail.views.markup import static_html

if TYPE_CHECKING:
    from handrail.views.live import LiveAgent

_display: Any = display.display  # IPython has no annotations here
_get_shell: Any = getipython.get_ipython


def show(run: RunData, agent: "LiveAgent | None") -> None:
    shell = _get_shell()
    if not (agent and hasattr(shell, "kernel") and find_spec("ipywidgets")):
        _display(_bundle(run), raw=True)
        return
    from handrail.views.live import LiveRun

    # Two outputs, since JupyterLab has no fallback for a widget whose kernel has gone. The widget hides the first.
    live = LiveRun(
        run, agent, shell.events, lambda latest: saved.update(_bundle(latest, live.fallback_class), raw=True)
    )
    saved = _display(_bundle(run, live.fallback_class), raw=True, display_id=True)
    _display(live.box._repr_mimebundle_() | {"text/plain": ""}, raw=True)


def _bundle(run: RunData, css_class: str = "") -> dict[str, str]:
    return {
        "text/html": f'<div class="{css_class}">{static_html(run)}</div>' if css_class else static_html(run),
        "text/plain": repr(run),
    }
