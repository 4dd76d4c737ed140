"""Going back to an earlier checkpoint, or on after a crash, never spends a yes again: alone, or as a subgraph."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from handrail import Agent, ThreadBusy
from handrail.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}
REFUND, OTHER = call("refund", order="A", eur=30), call("refund", order="B", eur=5)
YES, NO = Command(resume="yes"), Command(resume="no")


class Parent(MessagesState):
    user: str
    status: str


def inside(node):
    return StateGraph(Parent).add_node("agent", node).add_edge(START, "agent").compile(InMemorySaver())


def build(shop, *turns, nested=False, **options):
    agent = Agent(ScriptedModel(list(turns)), shop.tools, store=":memory:", **options)
    return agent, inside(agent.compile()) if nested else agent.compile(InMemorySaver())


def before(graph, node):
    """The earliest checkpoint at which that node is next."""
    return [state.config for state in graph.get_state_history(THREAD) if state.next == (node,)][-1]


def asked(result):
    return result["__interrupt__"][0].value["action_requests"][0]


def answer_or_refund(messages):
    return REFUND if messages[-1].type == "human" else "ok"


@pytest.mark.parametrize(
    ("nested", "node"), [*((False, n) for n in (START, "model", "approval", "tools")), (True, START), (True, "agent")]
)
@pytest.mark.parametrize("second", [YES, NO], ids=["yes", "no"])
def test_a_replay_asks_again_and_only_a_new_yes_runs_the_write_again(shop, nested, node, second):
    agent, graph = build(shop, *[answer_or_refund] * 4, nested=nested)
    first = asked(graph.invoke({"messages": "go"}, THREAD))
    graph.invoke(YES, THREAD)
    again = asked(graph.invoke(None, before(graph, node)))
    assert (again["args"], again["id"] != first["id"], len(shop.ran)) == (first["args"], True, 1)
    messages = graph.invoke(second, THREAD)["messages"]
    assert messages[2].tool_call_id == messages[1].tool_calls[0]["id"]
    assert (len(messages), len(shop.ran)) == (4, 2 if second is YES else 1)
    assert [call.status for call in agent.get("t").calls] == ["done", "done" if second is YES else "rejected"]


def test_a_replay_inside_a_subgraph_asks_again(shop):
    _, graph = build(shop, *[answer_or_refund] * 3, nested=True)
    graph.invoke({"messages": "go"}, THREAD)
    at_the_question = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    graph.invoke(YES, THREAD)
    assert (asked(graph.invoke(None, at_the_question))["name"], len(shop.ran)) == ("refund", 1)


def test_a_yes_sent_to_an_old_checkpoint_approves_nothing(shop):
    _, graph = build(shop, REFUND, "ok", "ok")
    graph.invoke({"messages": "go"}, THREAD)
    graph.invoke(NO, THREAD)
    assert ("did not run" in asked(graph.invoke(YES, before(graph, "approval")))["description"], shop.ran) == (True, [])
    assert (graph.invoke(YES, THREAD)["status"], len(shop.ran)) == ("done", 1)


@pytest.mark.parametrize(("nested", "node"), [(False, START), (False, "model"), (False, "tools"), (True, "agent")])
def test_no_waiver_holds_in_a_replay_even_for_a_call_that_is_worded_anew(shop, nested, node):
    _, graph = build(
        shop, REFUND, "ok", call("refund", order="A", eur=30, note="sorry"), allow=["refund"], nested=nested
    )
    graph.invoke({"messages": "refund A"}, THREAD)
    assert ("replay" in asked(graph.invoke(None, before(graph, node)))["description"], len(shop.ran)) == (True, 1)


def test_a_fork_with_an_edited_request_asks_in_spite_of_a_waiver(shop):
    _, graph = build(shop, REFUND, "ok", OTHER, allow=["refund"])
    request = graph.invoke({"messages": "refund A"}, THREAD)["messages"][0]
    fork = graph.update_state(before(graph, "model"), {"messages": [request.model_copy(update={"content": "B"})]})
    assert (asked(graph.invoke(None, fork))["args"]["order"], len(shop.ran)) == ("B", 1)


def test_a_recovery_of_the_same_step_gets_the_recorded_result(shop):
    class Mortal(InMemorySaver):
        dead = False

        def put_writes(self, config, writes, *rest):
            if not (shop.ran and self.dead):
                super().put_writes(config, writes, *rest)

        def put(self, *arguments):
            if shop.ran and self.dead:
                raise OSError("gone")
            return super().put(*arguments)

    graph = Agent(ScriptedModel([REFUND, "ok"]), shop.tools).compile(saver := Mortal())
    graph.invoke({"messages": "go"}, THREAD)
    saver.dead = True
    with pytest.raises(OSError, match="gone"):
        graph.invoke(YES, THREAD)
    saver.dead = False
    assert (graph.invoke(None, THREAD)["messages"][2].text, len(shop.ran)) == ("refunded 30 for A", 1)


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    if request.param == "sync":
        return lambda graph, input: graph.invoke(input, THREAD)
    return lambda graph, input: asyncio.run(graph.ainvoke(input, THREAD))


def test_a_parent_does_not_hand_its_last_yes_to_the_next_question(shop, invoke):
    _, graph = build(shop, REFUND, OTHER, "ok", nested=True)
    for input in ({"messages": "go"}, YES, None, None):
        result = invoke(graph, input)
    assert (asked(result)["args"]["order"], len(shop.ran)) == ("B", 1)
    assert (invoke(graph, YES)["status"], len(shop.ran)) == ("done", 2)


def test_nor_after_a_crash(shop, invoke):
    _, graph = build(shop, REFUND, AssertionError("crash"), OTHER, nested=True)
    invoke(graph, {"messages": "go"})
    with pytest.raises(AssertionError, match="crash"):
        invoke(graph, YES)
    assert (asked(invoke(graph, None))["args"]["order"], len(shop.ran)) == ("B", 1)


def test_nor_a_yes_that_came_after_the_inbox_had_said_no(shop, invoke):
    agent, graph = build(shop, REFUND, OTHER, nested=True)
    agent.reject(asked(invoke(graph, {"messages": "go"}))["id"])
    assert (asked(invoke(graph, YES))["args"]["order"], shop.ran) == ("B", [])


def test_nor_a_yes_to_a_question_of_its_own(shop):
    child = Agent(ScriptedModel([REFUND, "ok"]), shop.tools).compile()
    graph = inside(lambda state: interrupt("Shall I look?") and child.invoke(state))
    for input in ({"messages": "go"}, YES, None):
        result = graph.invoke(input, THREAD)
    assert (asked(result)["args"]["order"], shop.ran) == ("A", [])
    assert (graph.invoke(YES, THREAD)["status"], len(shop.ran)) == ("done", 1)


@pytest.mark.parametrize("first", ["one", REFUND], ids=["answered", "waiting"])
def test_a_subgraph_refuses_another_user_and_no_model_reads_their_message(shop, first):
    _, graph = build(shop, first, lambda messages: " ".join(message.text for message in messages), nested=True)
    graph.invoke({"messages": "mine", "user": "u1"}, THREAD)
    assert graph.invoke({"messages": "planted", "user": "u2"}, THREAD)["status"] == "failed"
    read = graph.invoke({"messages": "again", "user": "u1"}, THREAD)["messages"][-1].text
    assert [word in read for word in ("mine", "planted", "again")] == [True, False, True]


def test_of_two_messages_at_once_the_plain_graph_refuses_the_later(shop, invoke):
    entered, release = threading.Event(), threading.Event()
    _, graph = build(shop, lambda _: entered.set() or (release.wait(30) and "ok"), "ok")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(invoke, graph, {"messages": "one"})
        entered.wait(30)
        with pytest.raises(ThreadBusy, match="running elsewhere"):
            invoke(graph, {"messages": "two"})
        release.set()
        first.result()
    assert [message.text for message in invoke(graph, {"messages": "two"})["messages"]] == ["one", "ok", "two", "ok"]


def test_on_a_server_the_later_message_waits_its_turn(shop):
    _, graph = build(shop, *["ok"] * 4)
    configs = [{"configurable": {"thread_id": "t", "run_id": str(number)}} for number in range(4)]
    asyncio.run(graph.abatch([{"messages": str(number)} for number in range(4)], configs))
    assert sorted(message.text for message in graph.get_state(THREAD).values["messages"][::2]) == list("0123")


def test_a_question_can_be_answered_from_within_the_loop_over_a_stream(shop):
    _, graph = build(shop, REFUND, OTHER, "ok")

    async def answer():
        async for update in graph.astream(YES, THREAD):
            if "__interrupt__" in update:
                return await graph.ainvoke(YES, THREAD)

    for update in graph.stream({"messages": "go"}, THREAD):
        if "__interrupt__" in update:
            assert "__interrupt__" in graph.invoke(None, THREAD)
    assert (asyncio.run(answer())["status"], len(shop.ran)) == ("done", 2)
