"""What only `gate.node()` meets: the user's own model node, and several nodes in one step."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from handrail import AlreadyDecided, Gate
from handrail.testing import ScriptedModel, call
from support.hosts import Host, asked

A, B = call("refund", order="A", eur=30), call("refund", order="B", eur=5)


def with_history(gate, turns, asynchronous):
    model, node, builder = ScriptedModel(turns), gate.node(), StateGraph(MessagesState)

    def ask(state):
        return {"messages": [model.invoke(node.history(state))]}

    async def aask(state):
        return {"messages": [model.invoke(await node.ahistory(state))]}

    builder.add_node("model", aask if asynchronous else ask).add_node("tools", node)
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return Host(builder.compile(InMemorySaver()), model, asynchronous)


@pytest.mark.parametrize("approved", [False, True], ids=["open", "approved"])
def test_history_closes_the_calls_that_a_new_message_leaves_behind(shop, asynchronous, approved):
    graph = with_history(gate := Gate(shop.tools), [A, "ok"], asynchronous)
    id = asked(graph("go"))[0]["id"]
    if approved:
        gate.approve(id)
    graph("Never mind")
    with pytest.raises(AlreadyDecided):
        gate.approve(id)
    assert [message.type for message in graph.model.requests[-1]] == ["human", "ai", "tool", "human"]
    assert (graph.told[0][:7], gate.record()[0].outcome, shop.ran) == ("Not run", "skipped", [])


def test_history_passes_on_the_result_of_a_call_that_ran(shop, asynchronous):
    graph = with_history(Gate(shop.tools), [A, "ok"], asynchronous)
    graph("go")
    graph(Command(resume="yes"))
    assert graph.told == ["refunded 30 for A"]
