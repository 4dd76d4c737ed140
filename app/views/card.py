"""One approval with its controls. A button decides this approval and no other, whenever its click arrives."""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from handrail.base.errors import InvalidDecision
from handrail.base.text import revealed
from handrail.gate.answers import read_response
from handrail.inbox import Outcome
from handrail.inputs import os_user
from handrail.run import Run
from handrail.store.approvals import Approval
from handrail.views.form import Form
from handrail.views.hints import HOSTED
from handrail.views.markup import parts

if TYPE_CHECKING:
    from handrail.agent import Agent

HOLD_SECONDS = 1.0
"""New buttons take no click for so long: one may have moved under the second half of a double click."""
_OUTCOMES: dict[str, Outcome] = {
    "It happened": "happened",
    "It did not happen": "not_happened",
    "Run it again": "run_again",
}


class Card:
    def __init__(self, approval: Approval, agent: "Agent", decide: Callable[["Card", Callable[[], Run]], None]) -> None:
        self.approval, self._agent = approval, agent
        self._decide = partial(decide, self)
        self._buttons: list[Any] = []
        self._editing = False
        self._timer: threading.Timer | None = None
        self._reason = widgets.Text(placeholder="Reason for rejecting (optional)", continuous_update=False)
        self._answer = widgets.Textarea(placeholder="Your answer", continuous_update=False, layout={"width": "auto"})
        self._is_json = widgets.Checkbox(description="Read it as JSON", indent=False)
        self._question = widgets.HTML(parts().live_question(approval))
        layout = {"border": "1px solid #c98200", "padding": "8px", "margin": "6px 0", "max_width": "900px"}
        self.box = widgets.VBox(layout=layout).add_class("handrail-card")
        self.offer()

    def offer(self, *notes: Any) -> None:
        """Show the first controls for this kind of approval."""
        agent, id, self._editing = self._agent, self.approval.id, False
        content = [*notes, _note("", HOSTED)] if self.approval.hosted else [*notes]
        reject = [self._button("Reject", self._reject, "danger"), self._reason]
        if self.approval.needs_answer:
            controls = [self._button("Review answer", self._review_answer), *reject]
            self._set([*content, self._answer, self._is_json], controls)
        elif self.approval.unknown:  # no "Approve": it could mean "it happened" as well as "run it again"
            settle = {label: partial(agent.settle, id, outcome, by=os_user()) for label, outcome in _OUTCOMES.items()}
            self._set(content, [self._button(label, partial(self._decide, how)) for label, how in settle.items()])
        else:
            approve = self._button(
                "Approve", partial(self._decide, partial(agent.approve, id, by=os_user())), "success"
            )
            self._set(content, [approve, self._button("Edit", self._edit), *reject])

    def working(self) -> None:
        self._set([_note("Working…", "")], [])

    def refuse(self, why: str) -> None:
        """The approval is still open, and what was typed is still there."""
        (self._edit if self._editing else self.offer)(_note("Nothing was decided", why, "bad"))

    def close(self, why: str) -> None:
        self.box.layout.border = "1px solid #888888"
        self._set([_note("No longer open", why)], [])

    def hold(self) -> None:
        if self._timer:
            self._timer.cancel()
        _enable(self._buttons, False)
        self._timer = threading.Timer(HOLD_SECONDS, _enable, (self._buttons, True))
        self._timer.daemon = True
        self._timer.start()

    @cached_property
    def _form(self) -> Form:
        schemas = (tool.arguments.schema for tool in self._agent.tools if tool.name == self.approval.tool)
        return Form(self.approval.args, next(schemas, {}).get("properties", {}))

    def _reject(self) -> None:
        self._decide(partial(self._agent.reject, self.approval.id, self._reason.value.strip() or None, by=os_user()))

    def _edit(self, *below: Any) -> None:
        self._editing = True
        self._set(
            [self._form.box, *below], [self._button("Review changes", self._review), self._button("Cancel", self.offer)]
        )

    def _review(self) -> None:
        """A click can overtake the last keystrokes on their way here. So the yes is for the values that arrived."""
        try:
            changes = self._form.changes()
        except InvalidDecision as error:
            self._edit(_note("Nothing was decided", str(error), "bad"))
            return
        if not changes:
            self._edit(_note("Nothing has been changed", ""))
            return
        approve = partial(self._agent.approve, self.approval.id, changes, by=os_user())
        buttons = [
            self._button("Approve as edited", partial(self._decide, approve), "success"),
            self._button("Back", self._edit),
        ]
        self._set([_note("Your changes", self._form.summary(changes), "open")], buttons)

    def _review_answer(self) -> None:
        """Show the answer before it is sent, for the same reason as in `_review`."""
        try:
            decision = read_response(self._answer.value, as_json=self._is_json.value) | {"by": os_user()}
        except InvalidDecision as error:
            self.refuse(str(error))
            return
        send = partial(self._decide, partial(self._agent.decide, self.approval.id, decision))
        buttons = [self._button("Send answer", send, "success"), self._button("Back", self.offer)]
        self._set([_note("Your answer", revealed(self._answer.value), "open")], buttons)

    def _button(self, label: str, action: Callable[[], object], style: str = "") -> Any:
        button = widgets.Button(description=label, button_style=style, disabled=True)
        button.on_click(lambda _: button in self._buttons and action())  # a click may arrive after it has gone
        return button

    def _set(self, content: list[Any], controls: list[Any]) -> None:
        self._buttons = [control for control in controls if isinstance(control, widgets.Button)]
        self.hold()
        row = widgets.HBox(controls, layout={"flex_flow": "row wrap", "margin": "6px 0 0 0"})
        self.box.children = [self._question, *content, row]


def _note(title: str, text: str, tone: str = "plain") -> Any:
    return widgets.HTML(parts().note(title, text, tone))


def _enable(buttons: list[Any], enabled: bool) -> None:
    for button in buttons:
        button.disabled = not enabled
