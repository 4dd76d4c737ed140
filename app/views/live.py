"""A waiting run as a widget: its timeline, and a card for each open approval."""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import ipywidgets as widgets

from handrail.base.errors import AlreadyDecided, HandrailError, InvalidDecision, NotFound
from handrail.base.secrets import describe
from handrail.inputs import os_user
from handrail.run_data import RunData
from handrail.store.approvals import Approval
from handrail.tools.definition.tool import AnyTool
from handrail.views.card import Card
from handrail.views.hints import HOSTED
from handrail.views.markup import macros
from handrail.views.timeline import timeline

_STYLE = """<style>
body:has(.{name}:not(.jupyter-widgets-disconnected)) .{name}-still, .{name}.jupyter-widgets-disconnected
{{display: none}}
.handrail-card {{border-radius: 6px}}
</style>"""


class LiveAgent(Protocol):
    """The part of `Agent` that the widget uses."""

    @property
    def tools(self) -> list[AnyTool]: ...
    def get(self, thread: str) -> RunData: ...
    def approval(self, id: str) -> Approval: ...
    def decide(self, id: str, decision: dict[str, Any]) -> RunData: ...


class LiveRun:
    def __init__(self, run: RunData, agent: LiveAgent, events: Any, on_change: Callable[[RunData], object]) -> None:
        """`events` are IPython's. `on_change` gets the run after each decision."""
        name = f"handrail-{secrets.token_hex(6)}"
        self.fallback_class = f"{name}-still"
        """The CSS class of the static HTML that is shown in place of this widget when there is no kernel."""
        self.cards: dict[str, Card] = {}
        self._agent, self._thread, self._events, self._on_change = agent, run.thread, events, on_change
        self._deciding = threading.Lock()
        self._timeline, self._note, self._stack = widgets.HTML(), widgets.HTML(), widgets.VBox()
        self._printed = widgets.Output()
        style = widgets.HTML(_STYLE.format(name=name), layout={"display": "none"})
        self.box = widgets.VBox([style, self._timeline, self._printed, self._note, self._stack]).add_class(name)
        self._show(run)

    def _show(self, run: RunData) -> None:
        self._timeline.value = macros().timeline(timeline(run), run.thread)
        # A card whose approval is unchanged keeps what has been typed into it.
        kept = {id: card for id, card in self.cards.items() if card.approval in run.pending}
        self.cards = {a.id: kept.get(a.id) or self._card(a) for a in run.pending}
        for card in self.cards.values():
            card.debounce()
        self._stack.children = [card.box for card in self.cards.values()]
        self._watch(bool(self.cards))

    def _card(self, approval: Approval) -> Card:
        def schema() -> dict[str, Any]:
            return next((tool.arguments.schema for tool in self._agent.tools if tool.name == approval.tool), {})

        return Card(approval, schema, self._decide)

    def _decide(self, card: Card, decision: dict[str, Any]) -> None:
        with self._deciding, self._printed:
            if self.cards.get(card.approval.id) is not card:  # the second half of a double click
                return
            self._note.value = ""
            card.show_working()
            try:
                run = self._agent.decide(card.approval.id, decision | {"by": os_user()})
                if card.approval.hosted:
                    self._note.value = macros().note("Recorded", HOSTED, "good")
            except InvalidDecision as error:
                card.show_error(str(error))
                return
            except (Exception, KeyboardInterrupt) as error:  # nobody would see what a widget's callback raises
                title = "This click changed nothing" if isinstance(error, AlreadyDecided) else "Error"
                text = str(error) if isinstance(error, HandrailError) else describe(error)
                self._note.value = macros().note(title, text, "bad")
                card.show_controls()
                try:
                    run = self._agent.get(self._thread)
                except HandrailError:
                    return
            self._show(run)
            self._on_change(run)

    def _watch(self, wanted: bool) -> None:
        with suppress(ValueError):
            self._events.unregister("post_run_cell", self._close_decided)
        if wanted:
            self._events.register("post_run_cell", self._close_decided)

    def _close_decided(self, result: object = None) -> None:
        """After each cell, close the cards whose approvals have been decided elsewhere."""
        if not self._deciding.acquire(blocking=False):
            return
        try:
            for id, card in list(self.cards.items()):
                try:
                    self._agent.approval(id).require_open()
                except (AlreadyDecided, NotFound) as error:
                    card.close(f"{error}\nagent.get({self._thread!r}) shows where the run stands.")
                    del self.cards[id]
            self._watch(bool(self.cards))
        except HandrailError:  # a store that is down must not hold up every cell
            self._watch(False)
        finally:
            self._deciding.release()
