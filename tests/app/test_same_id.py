"""A compiled graph's thread and an `Agent`'s can have one id in one store. They stay two conversations."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import Agent, NotFound, SetupError, untrusted
from handrail.testing import ScriptedModel, call

THEIRS, OURS = call("refund", order="theirs", eur=1), call("refund", order="ours", eur=2)
CONFIG = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def hosted(shop):
    """An agent whose compiled graph waits in thread 1, and that graph."""

    def make(name, *turns, **options):
        agent = Agent(ScriptedModel([THEIRS, *turns]), shop.tools, name=name, **options)
        graph = agent.compile(InMemorySaver())
        graph.invoke({"messages": ["go", untrusted("Hi")], "user": "ann"}, CONFIG)
        return agent, graph

    return make


@pytest.mark.parametrize("name", ["default", "other"])
def test_neither_waits_for_the_other_nor_shows_its_calls(agent, shop, hosted, name):
    _, graph = hosted(name, "Theirs.")
    a = agent("Hello.", OURS, "Ours.")
    assert a.run("Hi", thread="1", user="bob").text == "Hello."
    (approval,) = a.run("go", thread="1").pending
    assert (a.approve(approval.id).text, shop.ran) == ("Ours.", [("refund", "ours", 2)])
    assert graph.invoke(Command(resume="yes"), CONFIG)["messages"][-1].text == "Theirs."


@pytest.mark.parametrize("decide", ["approve", "reject"])
def test_deciding_a_hosted_question_runs_nothing_here_and_shows_no_other_users_thread(agent, shop, hosted, decide):
    agent(OURS).run("secret", thread="1", user="bob")
    other, _ = hosted("other")
    (approval,) = other.pending()
    run = getattr(other, decide)(approval.id)
    assert shop.ran == []
    assert (run.messages, run.pending, [made.args["order"] for made in run.calls]) == ([], [], ["theirs"])


def test_another_agent_can_neither_read_nor_delete_it(agent, hosted):
    other, _ = hosted("other")
    a = agent("Hello.")
    with pytest.raises(NotFound):
        a.get("1")
    a.run("Hi", thread="1")
    a.delete("1")
    assert len(other.get("1").pending) == 1


def test_deleting_both_leaves_the_hosted_one_without_waivers(agent, shop, hosted):
    _, graph = hosted("default", call("refund", order="typed", eur=1), allow=["refund"])
    a = agent("Hello.")
    a.run("Hi", thread="1")
    a.delete("1")
    state = graph.invoke({"messages": ["Refund typed"]}, CONFIG)
    assert ("was deleted" in str(state["__interrupt__"]), shop.ran) == (True, [])


def test_a_permission_for_another_users_thread_is_refused(agent):
    a = agent("Hello.")
    a.run("Hi", thread="1", user="ann")
    with pytest.raises(SetupError, match="another user"):
        a.allow("refund", thread="1", user="bob")
