"""What only `gate.node()` meets: the user's own model node, and several nodes in one step."""

from typing import Annotated, TypedDict

import pytest
from langchain.tools import ToolRuntime
from langchain.tools import tool as langchain_tool
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, Send, interrupt

from handrail import AlreadyDecided, Gate, UsageError, tool
from handrail.testing import ScriptedModel, call
from support.hosts import THREAD, Host, asked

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


@pytest.mark.parametrize("approved", [False, True], ids=["open", "approved"])
def test_so_does_a_model_node_that_passes_the_messages_as_they_are(shop, asynchronous, approved):
    gate, model, builder = Gate(shop.tools), ScriptedModel([A, "ok"]), StateGraph(MessagesState)

    async def aask(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder.add_node("model", aask if asynchronous else lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", gate.node())
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    graph = Host(builder.compile(InMemorySaver()), model, asynchronous)
    id = asked(graph("go"))[0]["id"]
    if approved:
        gate.approve(id)
    graph("Never mind")
    with pytest.raises(AlreadyDecided):
        gate.approve(id)
    assert (gate.pending(), gate.record()[0].outcome, shop.ran) == ([], "skipped", [])


def test_a_model_that_is_asked_elsewhere_withdraws_nothing(shop, asynchronous):
    adviser = ScriptedModel(["Looks fine.", "A title", "Hello"])
    gate = Gate(shop.tools, on_approval=lambda approval: adviser.invoke(approval.preview) and None)
    graph = Host.of("node", gate, [A, "ok"], asynchronous)
    graph("go")
    adviser.invoke("Name this chat", THREAD)
    other = StateGraph(MessagesState).add_node("model", lambda state: {"messages": adviser.invoke(state["messages"])})
    other.add_edge(START, "model").compile(InMemorySaver()).invoke({"messages": "Hi"}, THREAD)
    graph(Command(resume="yes"))
    assert shop.ran == [("refund", "A", 30)]


def test_history_passes_on_the_result_of_a_call_that_ran(shop, asynchronous):
    graph = with_history(Gate(shop.tools), [A, "ok"], asynchronous)
    graph("go")
    graph(Command(resume="yes"))
    assert graph.told == ["refunded 30 for A"]


def fanning_out(gate, asynchronous, nested=False):
    builder, replies = StateGraph(MessagesState), [ScriptedModel([each]).invoke("go") for each in (A, B)]
    builder.add_node("tools", gate.node())
    builder.add_conditional_edges(START, lambda s: [Send("tools", {"messages": [*s["messages"], r]}) for r in replies])
    if nested:
        builder = StateGraph(MessagesState).add_node("inner", builder.compile()).add_edge(START, "inner")
    return Host(builder.compile(InMemorySaver()), None, asynchronous)


@pytest.mark.parametrize("nested", [False, True], ids=["outermost", "subgraph"])
@pytest.mark.parametrize("concurrency", [1, 2])
def test_nodes_of_one_step_leave_each_others_questions_open(shop, asynchronous, nested, concurrency):
    graph = fanning_out(gate := Gate(shop.tools), asynchronous, nested)
    waiting = graph("go", THREAD | {"max_concurrency": concurrency})
    assert len(gate.pending()) == 2
    graph(Command(resume={each.id: "yes" for each in waiting["__interrupt__"]}))
    assert (sorted(shop.ran), len(gate.record())) == ([("refund", "A", 30), ("refund", "B", 5)], 2)


def test_a_write_of_a_parallel_node_is_not_taken_for_a_replay(shop):
    graph = fanning_out(Gate(shop.tools, allow=["refund"]), asynchronous=False)
    state = graph("Refund A and B", THREAD | {"max_concurrency": 1})
    assert (state.get("__interrupt__"), len(shop.ran)) == (None, 2)


def test_two_gates_on_one_reply_each_run_their_own_tools(shop, asynchronous):
    billing, desk = Gate([shop.refund], name="billing"), Gate([shop.status], name="desk")
    builder, reply = StateGraph(MessagesState), ScriptedModel([[call("status", order="A"), A]]).invoke("go")
    builder.add_node("billing", billing.node()).add_node("desk", desk.node())
    builder.add_edge(START, "billing").add_edge(START, "desk")
    graph = Host(builder.compile(InMemorySaver()), None, asynchronous)
    graph({"messages": ["go", reply]})
    billing.approve(billing.pending()[0].id)
    assert ("__interrupt__" in graph(None), shop.ran.count(("refund", "A", 30))) == (False, 1)


@pytest.mark.parametrize("wrap", [lambda c: [c], lambda c: c, lambda c: {"__type": "tool_call_with_context"}])
def test_calls_without_their_messages_are_an_error(shop, wrap):
    with pytest.raises(UsageError, match="Send it the state"):
        Gate(shop.tools).node().invoke(wrap(ScriptedModel([A]).invoke("go").tool_calls[0]))


def test_messages_key_also_holds_for_a_tools_command(shop, asynchronous):
    class State(TypedDict):
        chat: Annotated[list, add_messages]
        messages: str

    @langchain_tool
    def note(runtime: ToolRuntime):
        """Notes."""
        return Command(update={"chat": [ToolMessage("Noted.", tool_call_id=runtime.tool_call_id)]})

    builder = StateGraph(State).add_node("tools", Gate([note, shop.refund]).node(messages_key="chat"))
    graph = Host(builder.add_edge(START, "tools").compile(InMemorySaver()), None, asynchronous)
    graph({"chat": ["go", ScriptedModel([[call("note"), A]]).invoke("go")], "messages": "other"})
    state = graph(Command(resume=["yes", "yes"]))
    assert ([m.text for m in state["chat"][2:]], state["messages"]) == (["Noted.", "refunded 30 for A"], "other")


@pytest.mark.parametrize("again", [False, True], ids=["at once", "read from the store"])
def test_a_tools_own_message_keeps_its_blocks_and_kwargs(host, again):
    blocks = [{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}, {"type": "text", "text": "b"}]

    @langchain_tool
    def note(runtime: ToolRuntime):
        """Notes."""
        return ToolMessage(blocks, tool_call_id=runtime.tool_call_id, additional_kwargs={"k": 1})

    ask = tool(lambda: interrupt("Sure?"), name="ask", description="Asks.", risk="read")
    graph = host(Gate([note, ask], allow=["note"]), [[call("note"), *[call("ask")] * again], "ok"])
    state = graph("go")
    result = (graph(Command(resume="yes")) if again else state)["messages"][2]
    assert (result.content, result.additional_kwargs) == (blocks, {"k": 1})
