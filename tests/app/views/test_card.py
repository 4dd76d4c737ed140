"""The card's logic, with clicks in any order. test_jupyterlab.py has a real browser."""

import html

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from handrail import Agent, Approvers, tool
from handrail.testing import ScriptedModel, call

pytestmark = pytest.mark.slow  # loads IPython
REFUND = call("refund", order="A", eur=30)


class View:
    def __init__(self, agent, run):
        from IPython.core.events import EventManager, available_events

        from handrail.views.live import LiveRun

        self.agent, self.run, self.saved, self.events = agent, run, [], EventManager(None, available_events)
        self.live = LiveRun(self.run, self.agent, self.events, self.saved.append)

    @classmethod
    def of(cls, tools, *turns, change=lambda run: run):
        agent = Agent(ScriptedModel(list(turns)), tools)
        return cls(agent, change(agent.run("Go")))

    def widgets(self, box=None):
        for child in getattr(box or self.live.box, "children", ()):
            yield child
            yield from self.widgets(child)

    def buttons(self, label=None):
        return [w for w in self.widgets() if hasattr(w, "click") and label in (None, w.description)]

    def click(self, *labels):
        for label in labels:
            self.buttons(label)[0].click()

    def type(self, **texts):
        for name, text in texts.items():
            next(iter(self.live.cards.values()))._form.fields[name].value = text

    @property
    def text(self):
        return html.unescape("".join(w.value for w in self.widgets() if type(w).__name__ == "HTML"))


def test_a_late_click_never_decides_the_next_approval(shop):
    view = View.of(shop.tools, REFUND, call("erase", order="A"))
    (button,) = view.buttons("Approve")
    button.click()
    button.click()
    assert shop.ran == [("refund", "A", 30)]
    assert [approval.tool for approval in view.agent.pending()] == ["erase"]
    assert [run.pending for run in view.saved] == [view.agent.pending()]


def test_the_card_holds_to_an_approver_rule_and_shows_who_has_approved(shop, monkeypatch):
    tools, roles = [tool(shop.refund, approvers=Approvers("finance", 2))], {"finance": ["ann", "bob", "dan"]}
    agent = Agent(ScriptedModel([REFUND, "Paid."]), tools, roles=roles)
    view = View(agent, agent.run("Go", user="dan"))
    for name, shown in [("dan", "dan asked for this"), ("ann", "ann has approved."), ("ann", "already approved")]:
        monkeypatch.setenv("LOGNAME", name)
        view.click("Approve")
        assert (shown in view.text, shop.ran) == (True, [])
    monkeypatch.setenv("LOGNAME", "bob")
    view.click("Approve")
    assert shop.ran == [("refund", "A", 30)]


def test_a_click_on_a_button_that_has_gone_does_nothing(shop):
    view = View.of(shop.tools, REFUND)
    (approve,) = view.buttons("Approve")
    view.click("Edit")
    approve.click()
    assert shop.ran == []


def test_the_yes_is_for_the_changes_that_were_reviewed(shop):
    view = View.of(shop.tools, REFUND, "Paid.")
    view.click("Edit")
    view.type(eur="20", note="007")
    view.click("Review changes")
    view.type(eur="2000")
    view.click("Approve as edited")
    assert view.saved[0].calls[0].args == {"order": "A", "eur": 20, "note": "007"}


@pytest.mark.parametrize("typed", ["", "[1,", "twenty", "NaN", "null", "[" * 5000], ids=lambda text: text[:8])
def test_a_faulty_edit_runs_nothing_and_keeps_what_was_typed(shop, typed):
    view = View.of(shop.tools, REFUND)
    view.click("Edit")
    view.type(eur=typed)
    view.click("Review changes", *["Approve as edited"] * (typed[:1].isalpha()))
    assert "Nothing was decided" in view.text and shop.ran == []
    assert typed in [getattr(widget, "value", None) for widget in view.widgets()]
    assert view.agent.pending() == view.run.pending


def test_a_field_spells_out_hidden_characters_and_leaves_them_as_they_are(shop):
    view = View.of(shop.tools, call("refund", order="A\u202e\r\n", eur=30), "Paid.")
    view.click("Edit")
    assert '"A\\u202e\\r\\n"' in [getattr(widget, "value", None) for widget in view.widgets()]
    view.type(eur="20")
    view.click("Review changes", "Approve as edited")
    assert shop.ran == [("refund", "A\u202e\r\n", 20)]


def test_after_a_cell_a_card_that_was_decided_has_no_controls(shop):
    view = View.of(shop.tools, REFUND, "Fine.")
    view.agent.reject(view.run.pending[0].id, by="ann")
    view.events.trigger("post_run_cell", None)
    assert "already rejected by ann" in view.text
    assert view.buttons() == view.events.callbacks["post_run_cell"] == []


def test_a_click_for_a_deleted_thread_says_so(shop):
    view = View.of(shop.tools, REFUND)
    view.agent.delete(view.run.thread)
    view.click("Approve")
    assert "There is no approval" in view.text and shop.ran == []


def test_a_hosted_approval_is_recorded_and_runs_when_its_graph_is_invoked(shop):
    agent, config = Agent(ScriptedModel([REFUND, "Paid."]), shop.tools), {"configurable": {"thread_id": "t"}}
    graph = agent.compile(InMemorySaver())
    graph.invoke({"messages": ["Go"]}, config)
    view = View(agent, agent.get("t"))
    view.click("Approve")
    assert ("Recorded" in view.text, "next invoked" in view.text, shop.ran) == (True, True, [])
    graph.invoke(None, config)
    assert shop.ran == [("refund", "A", 30)]


def test_a_tools_question_is_answered_with_the_text_or_json_that_was_reviewed():
    @tool(risk="read")
    def book() -> str:
        """Book a room."""
        return repr([interrupt("Which floor?"), interrupt("With breakfast?")])

    def answer(text, as_json=False):
        (card,) = view.live.cards.values()
        card._answer.value, card._is_json.value = text, as_json
        view.click("Review answer")
        card._answer.value = "typed too late"

    view = View.of([book], call("book"), "Booked.")
    assert ("Answer needed" in view.text, "Which floor?" in view.text, view.buttons("Approve")) == (True, True, [])
    assert f'agent.respond("{view.run.pending[0].id}"' in html.unescape(view.run._repr_html_())
    answer("3")
    view.click("Send answer")
    answer("yes", as_json=True)
    assert "not JSON" in view.text
    answer("true", as_json=True)
    view.click("Send answer")
    assert view.saved[-1].calls[0].result == "['3', True]"


def test_a_run_that_fails_after_the_yes_shows_why():
    @tool
    def ring() -> str:
        """Ring the bell."""
        return "Rang."

    view = View.of([ring], call("ring"), RuntimeError("the model is gone"))
    view.click("Approve")
    assert "Rang." in view.text and "the model is gone" in view.text and view.buttons() == []
