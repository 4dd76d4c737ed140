"""One approval with its controls: what it shows, and which decision a click stands for."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

from handrail.base.errors import InvalidDecision
from handrail.base.secrets import hide_known
from handrail.gate.answers import read_response
from handrail.inputs import os_user
from handrail.store.approvals import Approval
from handrail.tools.definition.arguments import InvalidArguments
from handrail.views.form import Form, InvalidFields
from handrail.views.markup import macros
from handrail.views.timeline import Line

Decision = dict[str, Any]
_OUTCOMES = {"It happened": "happened", "It did not happen": "not_happened", "Run it again": "run_again"}


class Button(NamedTuple):
    action: Callable[[], Decision | None]
    tone: str = "plain"


class Card:
    def __init__(self, approval: Approval, make_form: Callable[[Approval], Form]) -> None:
        """`make_form` is called only for an edit, since it may start MCP servers."""
        self.approval, self._make_form = approval, make_form
        self.step = 0
        """Counts the clicks. A click names the step that it saw, so that a late one presses no other button."""
        self.screen = "start"
        """Which controls it shows: `start`, `edit`, `review`, `answer` or `working`."""
        self.typed: dict[str, Any] = {"by": "" if approval.approved_by else os_user() or ""}
        """The values of its fields, by their ids."""
        self.note: Line | None = None
        self.problems: dict[str, str] = {}
        """A message for each faulty argument, by its name."""
        self.deleted = False
        self._reviewed: Decision = {}
        self._changes: dict[str, Any] = {}

    @property
    def is_open(self) -> bool:
        return self.approval.status == "open" and not self.deleted

    @cached_property
    def form(self) -> Form:
        return self._make_form(self.approval)

    @property
    def buttons(self) -> dict[str, Button]:
        def go(screen: str) -> Button:
            return Button(partial(setattr, self, "screen", screen))

        reject = Button(lambda: {"type": "reject", "message": self.typed.get("reason", "").strip() or None}, "bad")
        match self.screen:
            case "edit":
                return {"Review changes": Button(self._review_edit), "Cancel": Button(self._cancel_edit)}
            case "review":
                return {"Approve as edited": Button(lambda: self._reviewed, "good"), "Back": go("edit")}
            case "answer":
                return {"Send answer": Button(lambda: self._reviewed, "good"), "Back": go("start")}
            case "working":
                return {}
        if self.approval.needs_answer:
            return {"Review answer": Button(self._review_answer), "Reject": reject}
        if self.approval.unknown:  # no "Approve": it could mean "it happened" as well as "run it again"
            return {label: Button(partial(dict, type=type)) for label, type in _OUTCOMES.items()}
        return {"Approve": Button(lambda: {"type": "approve"}, "good"), "Edit": Button(self._edit), "Reject": reject}

    def html(self) -> str:
        changes = self.form.review(self._changes) if self.screen == "review" else []
        return str(macros("controls.html").card(self, changes))

    def click(self, label: str, values: Mapping[str, Any]) -> Decision | None:
        """Press a button, with the fields as they were at that moment. Returns its decision, if it makes one."""
        self.step, self.note, self.problems = self.step + 1, None, {}
        self.typed |= values
        if not (decision := self.buttons[label].action()):
            return None
        # Anyone who can run the notebook can pass any `by`, so a typed name proves no less than the login name.
        by = self.typed["by"].strip() if self.approval.role else os_user()
        if self.approval.role and not by:
            self.note = Line("Nothing was decided", "Enter your name.", "bad")
            return None
        return decision | {"by": by}

    def restart(self) -> None:
        """Go back to the first controls, for the next person."""
        self.screen, self.typed = "start", {"by": ""}

    def _edit(self) -> None:
        self.typed |= {id: field.text for id, field in self.form.fields.items()}
        self.screen = "edit"

    def _cancel_edit(self) -> None:
        self.screen, self.typed = "start", {id: text for id, text in self.typed.items() if id not in self.form.fields}

    def _review_edit(self) -> None:
        try:
            self._changes = self.form.changes(self.typed)
        except InvalidFields as error:
            self.problems = error.problems
        except InvalidArguments as error:
            self.note = Line("The tool would refuse this", hide_known(str(error)), "bad")
        else:
            self._reviewed = {"type": "edit", "edited_action": {"args": self.approval.args | self._changes}}
            self.screen, self.note = ("review", None) if self._changes else ("edit", Line("Nothing has been changed"))

    def _review_answer(self) -> None:
        try:
            self._reviewed = read_response(self.typed.get("answer", ""), as_json=self.typed.get("json", False))
            self.screen = "answer"
        except InvalidDecision as error:
            self.note = Line("Nothing was decided", str(error), "bad")
