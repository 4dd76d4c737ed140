"""What Agent Chat UI and Agent Inbox send, and what they show."""

import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import Agent
from handrail.testing import ScriptedModel, call

REFUND = call("refund", order="A", eur=30)


def served(run):
    return {"configurable": {"thread_id": "t", "run_id": run}}


def start(shop, *turns, **options):
    model = ScriptedModel(list(turns))
    graph = (agent := Agent(model, shop.tools, **options)).compile(InMemorySaver())
    return agent, model, graph, graph.invoke({"messages": "go"}, served("1"))


def invented_result(state):
    id = state["messages"][-1].tool_calls[0]["id"]
    return ToolMessage("Successfully handled tool call.", id="do-not-render-1", tool_call_id=id, name="refund")


def shown(state):
    return [(m.type, m.text) for m in state["messages"] if not m.id.startswith("do-not-render-") and m.text]


def test_typing_past_an_approval_tells_the_model_that_the_write_did_not_run(shop):
    agent, model, graph, waiting = start(shop, REFUND, "ok")
    graph.invoke({"messages": [invented_result(waiting), "Never mind"]}, served("2"))
    assert [message.text[:7] for message in model.requests[-1][-2:]] == ["Not run", "Never m"]
    assert (agent.pending(), shop.ran) == ([], [])


def test_a_result_that_a_client_sends_with_its_answer_does_not_replace_the_calls_own(shop):
    _, model, graph, waiting = start(shop, REFUND, "ok")
    graph.invoke(Command(resume="no", update={"messages": [invented_result(waiting)]}), served("2"))
    assert [message.text[:17] for message in model.requests[-1] if message.type == "tool"] == ["The user rejected"]


def test_feedback_is_not_shown_as_the_users_words(shop):
    assert shown(start(shop, "", "Hello.")[3]) == [("human", "go"), ("ai", "Hello.")]


@pytest.mark.parametrize("turn", [ValueError("no credit"), ""], ids=["failed", "limit"])
def test_a_run_that_stops_shows_its_error_and_the_model_never_reads_it(shop, turn):
    _, model, graph, stopped = start(shop, turn, "ok", retries=0)
    assert shown(stopped)[-1] == ("ai", f"The run stopped. {stopped['error']}")
    assert graph.invoke({"messages": "again"}, served("2"))["status"] == "done"
    assert not any("stopped" in message.text for message in model.requests[-1])


@pytest.mark.parametrize(
    ("answer", "status", "paid"),
    [
        ({"type": "accept", "args": None}, "done", [30]),
        ({"type": "accept", "args": {"action": "refund", "args": {"order": "A", "eur": 30}}}, "done", [30]),
        ({"type": "edit", "args": {"action": "refund", "args": {"order": "A", "eur": 5}}}, "done", [5]),
        ({"type": "response", "args": "Paid in cash."}, "answered", []),
        ({"type": "ignore", "args": None}, "rejected", []),
    ],
)
def test_the_answers_of_agent_inbox_are_understood(shop, answer, status, paid):
    agent, _, graph, _ = start(shop, REFUND, "ok")
    graph.invoke(Command(resume=[answer]), served("2"))
    assert (agent.get("t").calls[0].status, [eur for *_, eur in shop.ran]) == (status, paid)
