"""Connects a `LiveView` to the browser, where `widget.js` draws it and sends the clicks back."""

import secrets
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

from handrail.base.errors import HandrailError
from handrail.views.live import LiveView

# The static copy hides while the widget works. The widget's output hides when it does not: without a kernel,
# JupyterLab would print "model not found" there.
_STATIC = """<div class="handrail-static {name}-static"><style>
body:has(.{name}.handrail-live) .{name}-static,
.jp-OutputArea-child:has(.handrail-static) + .jp-OutputArea-child:not(:has(.handrail-live)) {{display: none}}
</style>{html}</div>"""


class ViewWidget(anywidget.AnyWidget):
    _esm = files("handrail.views").joinpath("widget.js").read_text("utf-8")
    _css = files("handrail.views").joinpath("widget.css").read_text("utf-8")
    name = traitlets.Unicode().tag(sync=True)
    parts: Any = traitlets.List().tag(sync=True)
    static: Any = traitlets.Dict().tag(sync=True)
    """The data of the output that stands in for the widget."""


def show_live(view: LiveView, display: Any, events: Any) -> None:
    """Display a static copy of the view, which the notebook saves, and the widget. `events` are IPython's."""
    name = f"handrail-{secrets.token_hex(6)}"
    metadata, printed = {"handrail": name}, ipywidgets.Output()

    def static() -> dict[str, str]:
        return {"text/html": _STATIC.format(name=name, html=view.static_html()), "text/plain": view.static_text()}

    def redraw() -> None:
        if (latest := static()) != widget.static:
            handle.update(latest, metadata=metadata, raw=True)
        with widget.hold_sync():
            widget.parts, widget.static = view.parts(), latest

    def click(_: object, message: dict[str, Any], buffers: object) -> None:
        with printed:  # what the tools print
            view.click(message["id"], message["step"], message["label"], message["values"])

    def after_cell(result: object) -> None:
        try:
            view.refresh()
            watch = view.may_change
        except HandrailError:  # a store that is down must not hold up every cell
            watch = False
        if not watch:
            events.unregister("post_run_cell", after_cell)

    widget = ViewWidget(name=name, parts=view.parts(), static=static())
    widget.on_msg(click)
    handle = display(widget.static, metadata=metadata, raw=True, display_id=True)
    display(ipywidgets.VBox([widget, printed])._repr_mimebundle_() | {"text/plain": ""}, raw=True)
    view.on_change = redraw
    events.register("post_run_cell", after_cell)
