"""What one output of a notebook shows while its kernel runs: timelines and cards, kept up to date."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypedDict

from handrail.base.errors import AlreadyDecided, HandrailError, InvalidDecision, NotFound
from handrail.base.secrets import describe
from handrail.gate.config import GateConfig
from handrail.gate.decisions import call_of
from handrail.gate.subagents import gate_of
from handrail.gate.validation import check_arguments
from handrail.run import STILL_RUNNING
from handrail.run_data import RunData
from handrail.store.approvals import Approval
from handrail.views.card import Card, Decision
from handrail.views.form import Form
from handrail.views.hints import HOSTED
from handrail.views.markup import macros, static_card, timeline_html
from handrail.views.timeline import Line, latest_request_index

_UNCHANGED = "This click changed nothing"


class LiveInbox(Protocol):
    """The part of `Agent` and `Gate` that the view uses. It also calls an `Agent`'s `get`."""

    def approval(self, id: str) -> Approval: ...
    def decide(self, id: str, decision: Decision) -> RunData | Approval: ...
    def _current(self) -> GateConfig: ...


class Part(TypedDict):
    """One block of the page, as `widget.js` takes it."""

    id: str
    html: str
    step: int
    values: dict[str, Any]


class LiveView:
    def __init__(self, inbox: LiveInbox, shown: RunData | Sequence[Approval], variable: str = "agent") -> None:
        """`variable` is what the inbox is called in the Python calls of a card without controls."""
        self.cards: dict[str, Card] = {}
        self.runs: dict[str, RunData] = {}
        self.on_change: Callable[[], object] = lambda: None
        self._inbox, self._variable = inbox, variable
        self._notes: dict[str, Line] = {}
        """What became of the latest click in each thread."""
        self._lock = threading.Lock()  # with subshells, a click can arrive while a cell ends
        for each in [shown] if isinstance(shown, RunData) else shown:
            self._take(each)

    @property
    def may_change(self) -> bool:
        return any(card.is_open for card in self.cards.values()) or any(map(_goes_on, self.runs.values()))

    def parts(self) -> list[Part]:
        parts = []
        for thread, cards in self._visible().items():
            html = timeline_html(self.runs[thread]) if thread in self.runs else ""
            html += str(macros().note(self._notes[thread])) if thread in self._notes else ""
            parts.append(Part(id=f"thread {thread}", html=html, step=0, values={}))
            parts += [Part(id=c.approval.id, html=c.html(), step=c.step, values=dict(c.typed)) for c in cards]
        return parts

    def static_html(self) -> str:
        """The same without controls, to be saved in the notebook."""
        parts = []
        for thread, cards in self._visible().items():
            parts += [timeline_html(self.runs[thread])] if thread in self.runs else []
            parts += [static_card(card.approval, self._variable, deleted=card.deleted) for card in cards]
        return "".join(parts)

    def static_text(self) -> str:
        return repr(next(iter(self.runs.values()))) if self.runs else repr([c.approval for c in self.cards.values()])

    def click(self, id: str, step: int, label: str, values: Mapping[str, Any]) -> None:
        """Handle a click on the card of one approval. It decides no other, whenever it arrives."""
        with self._lock:
            card = self.cards[id]
            thread = card.approval.thread
            self._notes.pop(thread, None)
            try:
                if step != card.step or label not in card.buttons:
                    self._notes[thread] = Line(_UNCHANGED, "An earlier click had reached this card first.", "bad")
                elif decision := card.click(label, values):
                    self._decide(card, decision)
            except (Exception, KeyboardInterrupt) as error:  # nobody would see what a widget's callback raises
                text = str(error) if isinstance(error, HandrailError) else describe(error)
                self._notes[thread] = Line(_UNCHANGED if isinstance(error, AlreadyDecided) else "Error", text, "bad")
            with suppress(HandrailError):  # the click has met the same fault, and says so
                self._read_store()
            self.on_change()

    def refresh(self) -> None:
        """Take in what was decided elsewhere. Raises `HandrailError` if the store is down."""
        if self._lock.acquire(blocking=False):
            try:
                if self._read_store():
                    self.on_change()
            finally:
                self._lock.release()

    def _decide(self, card: Card, decision: Decision) -> None:
        before, card.screen = card.screen, "working"
        self.on_change()
        try:
            result = self._inbox.decide(card.approval.id, decision)
        except InvalidDecision as error:
            card.note = Line("Nothing was decided", str(error), "bad")
            return
        finally:
            card.screen, card.step = before, card.step + 1
        card.restart()
        if isinstance(result, RunData):
            self.runs[result.thread] = result
            self._add_cards(result.pending)
            if card.approval.hosted and not result.pending:
                self._notes[result.thread] = Line("Recorded", HOSTED, "good")

    def _read_store(self) -> bool:
        """Read the open approvals and the unfinished runs again. Returns whether any has changed."""
        changed = False
        for card in [card for card in self.cards.values() if card.is_open]:
            before = card.approval
            try:
                card.approval = self._inbox.approval(before.id)
            except NotFound:
                card.deleted = True
            changed |= card.deleted or card.approval != before
        for thread, run in list(self.runs.items()):
            idle = not any(card.is_open for card in self.cards.values() if card.approval.thread == thread)
            if _goes_on(run) and (changed or idle):
                changed |= self._read_run(run)
        return changed

    def _read_run(self, run: RunData) -> bool:
        try:
            latest = self._inbox.get(run.thread)  # type: ignore[attr-defined]  # only an `Agent` has runs
        except NotFound:
            latest = None
        if latest and _request_id(latest) == _request_id(run):
            self._take(latest)
        else:  # a later message belongs to another cell's output, so only the closed cards stay here
            del self.runs[run.thread]
        return bool(latest != run)

    def _take(self, shown: RunData | Approval) -> None:
        if isinstance(shown, RunData):
            self.runs[shown.thread] = shown
        self._add_cards(shown.pending if isinstance(shown, RunData) else [shown])

    def _add_cards(self, approvals: Sequence[Approval]) -> None:
        self.cards |= {a.id: Card(a, self._form) for a in approvals if a.id not in self.cards}

    def _visible(self) -> dict[str, list[Card]]:
        """Group the cards by thread. A closed one is left out where a timeline shows its decision."""
        threads: dict[str, list[Card]] = {}
        for card in self.cards.values():
            cards = threads.setdefault(card.approval.thread, [])
            cards += [card] if card.is_open or card.approval.thread not in self.runs else []
        return threads

    def _form(self, approval: Approval) -> Form:
        gate = self._inbox._current()
        call = call_of(gate.store, approval)
        if not (tool := gate_of(gate, call).tools.get(call.tool)):  # the process that has it checks the edit
            return Form(approval.args, {}, lambda changes: None)
        given = call.args if call.given is None else call.given
        return Form(approval.args, tool.arguments.schema, lambda changes: check_arguments(tool, given | changes))


def _goes_on(run: RunData) -> bool:
    return run.status == "waiting" or run.error == STILL_RUNNING


def _request_id(run: RunData) -> str | None:
    return run.messages[latest_request_index(run.messages)].id if run.messages else None
