"""`tool_choice`, on a model that ignores it."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from handrail import UsageError
from handrail.testing import call


@pytest.mark.parametrize(
    "choice", ["status", {"type": "function", "function": {"name": "status"}}, {"type": "function", "name": "status"}]
)
def test_a_named_tool_comes_first_and_then_the_model_is_free(agent, shop, choice):
    refund = call("refund", order="A", eur=1)
    a = agent("No need.", refund, call("status"), [call("status", order="A"), refund], refund, "ok", allow=["refund"])
    assert a.run("Refund 1 for A", tool_choice=choice).text == "ok"
    assert shop.ran == [("status", "A"), ("refund", "A", 1)]


def test_required_takes_any_tool_and_shows_no_answer_that_is_refused(agent):
    *events, run = agent("No need.", call("status", order="A"), "Shipped.").stream("go", tool_choice="required")
    assert "".join(event["text"] for event in events if event["type"] == "text") == run.text == "Shipped."


@pytest.mark.parametrize(
    ("demand", "turns", "answer"),
    [
        ({"tool_choice": "required"}, [call("status", order="A"), "Shipped."], "Shipped."),
        ({"output_schema": {"properties": {"a": {}}}}, [["Here:", call("final_result", a=1)]], '{"a": 1}'),
    ],
)
def test_the_messages_stream_shows_no_answer_that_is_refused(agent, demand, turns, answer):
    graph = agent("No need.", *turns).agent.compile()
    messages = [message for message, _ in graph.stream({"messages": "go", **demand}, stream_mode="messages")]
    assert "".join(message.text for message in messages if isinstance(message, AIMessage)) == answer


def test_a_model_that_never_complies_ends_as_a_limit(agent):
    run = agent("No.", "No!", retries=1).run("go", tool_choice="required")
    assert (run.status, run.text) == ("limit", "")


def test_none_runs_and_asks_nothing_and_ends_with_its_turn(agent, shop):
    a = agent(call("refund", order="A", eur=1), call("status", order="A"), "ok", call("status", order="B"), "ok")
    run = a.run("go", tool_choice="none")
    assert (run.status, shop.ran, a.pending()) == ("done", [], [])
    a.run("again", thread=run.thread)
    assert shop.ran == [("status", "B")]


def test_a_choice_outlasts_an_outage_but_is_not_forced_twice(agent):
    a = agent(RuntimeError("down"), "No.", call("status", order="A"), RuntimeError("down"), "ok")
    thread = a.run("go", tool_choice="status").thread
    assert (a.resume(thread).status, a.resume(thread).text) == ("failed", "ok")


@pytest.mark.parametrize("choice", ["staus", "", True, ["status"], {"type": "function"}, {"name": "status"}])
def test_a_choice_that_is_none_is_refused_before_anything_is_stored(agent, choice):
    with pytest.raises(UsageError, match="status"):
        agent().run("go", tool_choice=choice)


def test_the_compiled_graph_takes_it_as_input_for_one_turn(agent, shop):
    graph = agent("No.", call("status", order="A"), "ok", "Hello").agent.compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    assert "tool_choice" in graph.invoke({"messages": ["go"], "tool_choice": "staus"}, config)["error"]
    assert graph.invoke({"messages": ["go"], "tool_choice": "required"}, config)["messages"][-1].text == "ok"
    assert graph.invoke({"messages": ["Hi"]}, config)["messages"][-1].text == "Hello"
