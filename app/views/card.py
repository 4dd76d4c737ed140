"""One approval with its controls. A button decides this approval and no other, whenever its click arrives."""

import threading
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import ipywidgets as widgets

from handrail.base.errors import InvalidDecision
from handrail.base.text import revealed
from handrail.gate.answers import read_response
from handrail.store.approvals import Approval
from handrail.views.form import Form
from handrail.views.hints import HOSTED
from handrail.views.markup import macros

_DEBOUNCE_SECONDS = 1.0
"""New buttons are disabled for this long: one may have moved under the second half of a double click."""
_OUTCOMES = {"It happened": "happened", "It did not happen": "not_happened", "Run it again": "run_again"}


class Card:
    def __init__(
        self,
        approval: Approval,
        schema: Callable[[], Mapping[str, Any]],
        decide: Callable[["Card", dict[str, Any]], None],
    ) -> None:
        """`schema` returns the tool's schema. It is called only for an edit, since it may start MCP servers."""
        self.approval, self._schema, self._decide = approval, schema, partial(decide, self)
        self._buttons: list[Any] = []
        self._editing = False
        self._timer: threading.Timer | None = None
        self._reason = widgets.Text(placeholder="Reason for rejecting (optional)", continuous_update=False)
        self._answer = widgets.Textarea(placeholder="Your answer", continuous_update=False, layout={"width": "auto"})
        self._is_json = widgets.Checkbox(description="Read it as JSON", indent=False)
        self._question = widgets.HTML(macros().live_question(approval))
        layout = {"border": "1px solid #c98200", "padding": "8px", "margin": "6px 0", "max_width": "900px"}
        self.box = widgets.VBox(layout=layout).add_class("handrail-card")
        self.show_controls()

    def show_controls(self, *notes: Any) -> None:
        """Show the first controls for this kind of approval."""
        self._editing = False
        content = [*notes, _note("", HOSTED)] if self.approval.hosted else [*notes]
        reject = [self._button("Reject", self._reject, "danger"), self._reason]
        if self.approval.needs_answer:
            controls = [self._button("Review answer", self._review_answer), *reject]
            self._set([*content, self._answer, self._is_json], controls)
        elif self.approval.unknown:  # no "Approve": it could mean "it happened" as well as "run it again"
            self._set(content, [self._decision_button(label, {"type": type}, "") for label, type in _OUTCOMES.items()])
        else:
            approve = self._decision_button("Approve", {"type": "approve"})
            self._set(content, [approve, self._button("Edit", self._edit), *reject])

    def show_working(self) -> None:
        self._set([_note("Working…", "")], [])

    def show_error(self, why: str) -> None:
        """Say why nothing was decided, and keep what was typed."""
        (self._edit if self._editing else self.show_controls)(_note("Nothing was decided", why, "bad"))

    def close(self, why: str) -> None:
        self.box.layout.border = "1px solid #888888"
        self._set([_note("No longer open", why)], [])

    def debounce(self) -> None:
        if self._timer:
            self._timer.cancel()
        _enable(self._buttons, False)
        self._timer = threading.Timer(_DEBOUNCE_SECONDS, _enable, (self._buttons, True))
        self._timer.daemon = True
        self._timer.start()

    @cached_property
    def _form(self) -> Form:
        return Form(self.approval.args, self._schema())

    def _reject(self) -> None:
        self._decide({"type": "reject", "message": self._reason.value.strip() or None})

    def _edit(self, *below: Any) -> None:
        self._editing = True
        self._set(
            [self._form.box, *below],
            [self._button("Review changes", self._review), self._button("Cancel", self.show_controls)],
        )

    def _review(self) -> None:
        """Show the changes before they are approved, since a click can reach the kernel before the last keystrokes."""
        try:
            changes = self._form.changes()
        except InvalidDecision as error:
            self.show_error(str(error))
            return
        if not changes:
            self._edit(_note("Nothing has been changed", ""))
            return
        edit = {"type": "edit", "edited_action": {"args": self.approval.args | changes}}
        buttons = [self._decision_button("Approve as edited", edit), self._button("Back", self._edit)]
        self._set([_note("Your changes", self._form.summary(changes), "open")], buttons)

    def _review_answer(self) -> None:
        """Show the answer before it is sent, for the same reason as in `_review`."""
        try:
            decision = read_response(self._answer.value, as_json=self._is_json.value)
        except InvalidDecision as error:
            self.show_error(str(error))
            return
        buttons = [self._decision_button("Send answer", decision), self._button("Back", self.show_controls)]
        self._set([_note("Your answer", revealed(self._answer.value), "open")], buttons)

    def _decision_button(self, label: str, decision: dict[str, Any], style: str = "success") -> Any:
        return self._button(label, partial(self._decide, decision), style)

    def _button(self, label: str, action: Callable[[], object], style: str = "") -> Any:
        button = widgets.Button(description=label, button_style=style, disabled=True)
        button.on_click(lambda _: button in self._buttons and action())  # a click may arrive after it has gone
        return button

    def _set(self, content: list[Any], controls: list[Any]) -> None:
        self._buttons = [control for control in controls if isinstance(control, widgets.Button)]
        self.debounce()
        row = widgets.HBox(controls, layout={"flex_flow": "row wrap", "margin": "6px 0 0 0"})
        self.box.children = [self._question, *content, row]


def _note(title: str, text: str, tone: str = "plain") -> Any:
    return widgets.HTML(macros().note(title, text, tone))


def _enable(buttons: list[Any], enabled: bool) -> None:
    for button in buttons:
        button.disabled = not enabled
