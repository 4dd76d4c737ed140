"""The card's logic, with clicks in any order. test_jupyterlab.py has a real browser."""

import copy
import pickle

import pytest
from bs4 import BeautifulSoup
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from pydantic import Field

from handrail import Agent, Approvers, Gate, tool
from handrail.testing import ScriptedModel, call
from handrail.views.live import LiveView

REFUND = call("refund", order="A", eur=30)


class View:
    """Does what widget.js does: it reads the buttons and fields from the HTML, and sends their values with a click."""

    def __init__(self, agent, shown):
        self.agent, self.run, self.live = agent, shown, LiveView(agent, shown)

    @classmethod
    def of(cls, tools, *turns, **options):
        agent = Agent(ScriptedModel(list(turns)), tools, **options)
        return cls(agent, agent.run("Go", user="dan"))

    def find(self, selector):
        return [(part, found) for part in self.live.parts() for found in parsed(part["html"]).select(selector)]

    @property
    def buttons(self):
        return [button.text for _, button in self.find("button")]

    @property
    def fields(self):
        found = self.find("[data-field]")
        return {name_of(field): part["values"].get(field["data-field"], "") for part, field in found}

    def message(self, label, **typed):
        part = next(part for part, button in self.find("button") if button.text == label)
        ids = {name_of(field): field["data-field"] for field in parsed(part["html"]).select("[data-field]")}
        return part["id"], part["step"], label, {ids[name]: text for name, text in typed.items()}

    def click(self, *labels, **typed):
        """Type into some fields, and click the buttons one after another."""
        for index, label in enumerate(labels):
            self.live.click(*self.message(label, **({} if index else typed)))

    @property
    def text(self):
        return " ".join(parsed("".join(part["html"] for part in self.live.parts())).get_text(" ").split())

    @property
    def calls(self):
        return self.agent.get(self.run.thread).calls


def parsed(html):
    return BeautifulSoup(html, "html.parser")


def name_of(field):
    return field.get("aria-label", field["data-field"])


def test_a_late_click_never_decides_the_next_approval(shop):
    view = View.of(shop.tools, REFUND, call("erase", order="A"))
    message = view.message("Approve")
    view.live.click(*message)
    view.live.click(*message)
    assert shop.ran == [("refund", "A", 30)] and "This click changed nothing" in view.text
    (erase,) = view.agent.pending()
    assert (erase.tool, erase.id in view.live.static_html()) == ("erase", True)


def test_the_card_holds_to_an_approver_rule_and_shows_who_has_approved(shop, monkeypatch):
    monkeypatch.setenv("LOGNAME", "dan")
    tools, roles = [tool(shop.refund, approvers=Approvers("finance", 2))], {"finance": ["ann", "bob", "dan"]}
    view = View.of(tools, REFUND, "Paid.", roles=roles)
    assert view.fields["by"] == "dan" and "Still needed 2 of 2 approvals from finance" in view.text
    assert 'by="your name"' in parsed(view.live.static_html()).text
    for name, shown in [
        ("dan", "dan asked for"),
        (" ", "Enter your name"),
        ("ann", "Yes from ann"),
        ("ann", "already"),
    ]:
        view.click("Approve", by=name)
        assert (shown in view.text, shop.ran) == (True, [])
    assert "Still needed 1 of 2" in view.text
    view.click("Edit")
    view.click("Review changes", eur="20")
    view.click("Approve as edited", by="bob")
    assert (view.text.count("Yes from ann"), view.fields["by"], shop.ran) == (0, "", [])
    view.click("Approve", by="ann")
    assert shop.ran == [("refund", "A", 20)]


def test_a_click_on_a_button_that_has_gone_decides_nothing(shop):
    view = View.of(shop.tools, REFUND)
    message = view.message("Approve")
    view.click("Edit", "Cancel")
    view.live.click(*message)
    assert shop.ran == []


def test_back_keeps_an_edit_and_cancel_forgets_it(shop):
    view = View.of(shop.tools, REFUND, "Paid.")
    view.click("Edit")
    view.click("Review changes", "Back", eur="500")
    assert view.fields["eur"] == "500"
    view.click("Cancel", "Edit")
    view.click("Review changes", "Approve as edited", note="007")
    assert view.calls[0].args == {"order": "A", "eur": 30, "note": "007"}


@pytest.mark.parametrize(
    "typed", ["", "[1,", "abc", "NaN", "-Infinity", "1e999", "12,5", "null", "true", "[" * 5000], ids=lambda t: t[:8]
)
def test_a_faulty_number_gets_a_message_at_its_field(shop, typed):
    view = View.of(shop.tools, REFUND)
    view.click("Edit")
    view.click("Review changes", eur=typed)
    ((_, field),) = view.find("[aria-invalid]")
    assert name_of(field) == "eur" and field["aria-description"].startswith("Enter a number, such as 20 or 12.5.")
    assert view.fields["eur"] == typed and "Approve as edited" not in view.buttons


def test_the_tools_own_bounds_are_checked_before_the_review():
    @tool
    def order(items: list[int], count: int = Field(1, le=10)) -> None:
        """Order something."""

    view = View.of([order], call("order", items=[1]))
    view.click("Edit")
    view.click("Review changes", items='[1, "x"]', count="11")
    items, count = [field["aria-description"] for _, field in view.find("[aria-invalid]")]
    assert items.startswith("At 1: ") and "less than or equal to 10" in count


def test_a_text_is_edited_as_it_is_and_only_controls_get_a_warning(shop):
    view = View.of(shop.tools, call("refund", order="A\u202e\r\n", eur=30, note="I ❤️\xa0it\r\nBye"), "Paid.")
    view.click("Edit")
    assert view.fields == {"order": "A\u202e\n", "eur": "30.0", "note": "I ❤️\xa0it\nBye"}
    assert view.text.count("holds control characters") == 1
    view.click("Review changes", "Approve as edited", note="I ❤️\xa0it\nC:\\new\nBye")
    assert view.calls[0].args == {"order": "A\u202e\r\n", "eur": 30, "note": "I ❤️\xa0it\r\nC:\\new\r\nBye"}


def test_a_decision_from_elsewhere_reaches_the_card_and_its_saved_copy(shop):
    view = View.of(shop.tools, REFUND, "Fine.")
    message = view.message("Approve")
    view.agent.reject(view.run.pending[0].id, by="ann")
    view.live.refresh()
    saved = view.live.static_html()
    assert "Rejected by ann" in view.text and "Fine." in saved and "Approval needed" not in saved
    assert (view.buttons, view.live.may_change) == ([], False)
    view.live.click(*message)
    assert "already rejected by ann" in view.text and shop.ran == []


def test_a_later_message_does_not_appear_in_an_earlier_output(shop):
    view = View.of(shop.tools, REFUND, "Paid.", call("erase", order="A"))
    view.agent.run("Now erase it", thread=view.agent.approve(view.run.pending[0].id, by="ann").thread)
    view.live.refresh()
    assert "Decided" in view.text and "Approved by ann" in view.text and "erase" not in view.text


def test_a_gate_without_the_tool_edits_by_the_types_of_the_values(shop):
    agent, config = Agent(ScriptedModel([REFUND, "Paid."]), shop.tools), {"configurable": {"thread_id": "t"}}
    (graph := agent.compile(InMemorySaver())).invoke({"messages": ["Go"]}, config)
    view = View(gate := Gate(), gate.pending())
    view.click("Edit")
    view.click("Review changes", eur="abc")
    assert "Enter a number" in view.text
    view.click("Review changes", "Approve as edited", eur="20")
    assert "Edited and approved" in view.text and "next invoked" in view.text
    graph.invoke(None, config)
    assert shop.ran == [("refund", "A", 20)]


def test_pending_is_still_a_list(shop):
    view = View.of(shop.tools, REFUND)
    pending = view.agent.pending()
    assert isinstance(pending, list) and repr(pending) == repr(view.run.pending)
    assert pickle.loads(pickle.dumps(pending)) == copy.deepcopy(pending) == pending == view.run.pending


@pytest.mark.slow  # loads IPython
def test_a_long_inbox_shows_its_first_cards_and_says_how_to_get_the_rest(shop, monkeypatch):
    shown = []
    monkeypatch.setattr("handrail.views.notebook._display", lambda data, raw: shown.append(data["text/html"]))
    agent = Agent(ScriptedModel([REFUND] * 22), shop.tools)
    approvals = [agent.run("Go").pending[0] for _ in range(22)]
    Gate().pending()._ipython_display_()
    cards, rest = map(parsed, shown)
    assert len(cards.select(".handrail-card")) == 20 and f'gate.approve("{approvals[0].id}")' in cards.text
    assert rest.text == f'And 2 more, from after="{approvals[19].id}".'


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

    view = View.of([book], call("book"), "Booked.")
    assert "Answer needed" in view.text and "Which floor?" in view.text and "Approve" not in view.buttons
    assert f'agent.respond("{view.run.pending[0].id}"' in parsed(view.run._repr_html_()).text
    view.click("Review answer", "Send answer", answer="3")
    view.click("Review answer", answer="yes", json=True)
    assert "not JSON" in view.text
    view.click("Review answer", "Send answer", answer="true")
    assert view.calls[0].result == "['3', True]"


def test_a_run_that_fails_after_the_yes_shows_why():
    @tool
    def ring() -> str:
        """Ring the bell."""
        return "Rang."

    view = View.of([ring], call("ring"), RuntimeError("the model is gone"))
    view.click("Approve")
    assert "Rang." in view.text and "the model is gone" in view.text and view.buttons == []
