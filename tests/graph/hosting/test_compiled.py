"""The promises hold for the plain graph, with no `Agent` in front of it."""

import asyncio
import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from uuid_utils import uuid7

from handrail import Agent, InvalidDecision, ThreadBusy
from handrail.gate import interrupts
from handrail.gate.adapters import run_lease
from handrail.gate.answers import read_answer
from handrail.gate.messages import with_results
from handrail.testing import ScriptedModel, call
from support.agents import assert_paired

THREAD = {"configurable": {"thread_id": "t"}}
REFUND, OTHER = call("refund", order="A", eur=30), call("refund", order="B", eur=5)
YES = {"decisions": [{"type": "approve"}]}


def compiled(shop, *turns, **options):
    model = ScriptedModel(list(turns))
    agent = Agent(model, shop.tools, **options)
    return agent, agent.compile(InMemorySaver()), model


def asked(result):
    return result["__interrupt__"][0].value


def in_run(id):
    return {"configurable": {"thread_id": "t", "run_id": str(id)}}


def test_the_interrupt_has_the_form_that_langchain_clients_read(shop):
    agent, graph, _ = compiled(shop, REFUND)
    payload = asked(graph.invoke({"messages": "go"}, THREAD))
    (request,) = payload["action_requests"]
    assert (request["name"], request["args"]) == ("refund", {"order": "A", "eur": 30})
    assert request["id"] == agent.pending()[0].id
    decisions = ["approve", "edit", "reject", "respond"]
    assert payload["review_configs"] == [{"action_name": "refund", "allowed_decisions": decisions}]


@pytest.mark.parametrize(
    ("answer", "ran"),
    [
        (YES, [30]),
        (json.dumps(YES), [30]),
        ({"type": "approve"}, [30]),
        ([{"type": "approve"}], [30]),
        (" Yes\n", [30]),
        ('"approve"', [30]),
        (True, [30]),
        ("no", []),
        (False, []),
        ({"decisions": [{"type": "edit", "edited_action": {"name": "refund", "args": {"order": "A", "eur": 2}}}]}, [2]),
        ({"decisions": [{"type": "respond", "message": "done by hand"}]}, []),
    ],
)
def test_a_decision_may_be_an_object_json_or_a_word(shop, answer, ran):
    agent, graph, _ = compiled(shop, REFUND, "ok")
    graph.invoke({"messages": "go"}, THREAD)
    assert graph.invoke(Command(resume=answer), THREAD)["status"] == "done"
    assert ([entry[2] for entry in shop.ran], agent.pending()) == (ran, [])


def test_nonsense_asks_again_and_does_not_stick(shop):
    _, graph, _ = compiled(shop, REFUND, "ok")
    graph.invoke({"messages": "go"}, THREAD)
    wrong_id = {"decisions": [{"type": "approve", "id": "other"}]}
    bad_edit = {"type": "edit", "edited_action": {"args": {"eur": "x"}}}
    for nonsense in ("banana", "", "yes, no", 7, {"decisions": []}, '{"decisions": [', wrong_id, bad_edit):
        again = asked(graph.invoke(Command(resume=nonsense), THREAD))
        assert again["action_requests"][0]["description"].startswith("Nothing was decided.")
    assert shop.ran == []
    assert graph.invoke(Command(resume="yes"), THREAD)["status"] == "done"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["approve", "edit", "yes"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["decisions", "type", "id", "edited_action", "args", "message"]), inner)
    ),
    max_leaves=6,
)


@given(JSON)
def test_any_answer_is_one_decision_or_is_refused(value):
    try:
        decided = read_answer(value, [type("Shown", (), {"id": "a1"})])
    except InvalidDecision as error:
        assert str(error)
    else:
        ((_, decision),) = decided
        assert decision.type != "approve" or any(w in json.dumps(value).lower() for w in ("approve", "y", "true"))


def test_one_word_does_not_approve_two_calls(shop):
    _, graph, _ = compiled(shop, [REFUND, OTHER], "ok")
    graph.invoke({"messages": "go"}, THREAD)
    assert "__interrupt__" in graph.invoke(Command(resume="yes"), THREAD)
    graph.invoke(Command(resume="no, yes"), THREAD)
    assert shop.ran == [("refund", "B", 5)]


def test_a_servers_replay_of_a_yes_approves_nothing_else(shop, monkeypatch):
    _, graph, _ = compiled(shop, REFUND, OTHER, "ok")
    graph.invoke({"messages": "go"}, in_run(uuid.uuid4()))
    resume = in_run(uuid.uuid4())
    for _ in range(3):
        assert asked(graph.invoke(Command(resume=YES), resume))["action_requests"][0]["args"]["order"] == "B"
    assert shop.ran == [("refund", "A", 30)]
    monkeypatch.setattr(interrupts, "DOUBLE_CLICK_SECONDS", 0)
    assert graph.invoke(Command(resume=YES), in_run(uuid.uuid4()))["status"] == "done"


def test_the_second_half_of_a_double_click_approves_nothing_else(shop):
    _, graph, _ = compiled(shop, REFUND, OTHER)
    graph.invoke({"messages": "go"}, in_run(uuid7()))
    clicks = [in_run(uuid7()), in_run(uuid7())]
    time.sleep(0.005)  # ids tell the time in milliseconds
    for click in clicks:
        graph.invoke(Command(resume=YES), click)
    assert shop.ran == [("refund", "A", 30)]


@pytest.mark.parametrize("run_id", [uuid7, uuid.uuid4])
@pytest.mark.parametrize("named", ["approval", "interrupt"])
def test_nor_does_one_that_comes_just_after_the_next_question(shop, monkeypatch, run_id, named):
    monkeypatch.setattr(interrupts, "DOUBLE_CLICK_SECONDS", 60, raising=False)
    agent, graph, _ = compiled(shop, REFUND, OTHER, "ok")
    graph.invoke({"messages": "go"}, in_run(run_id()))
    for _ in range(2):
        time.sleep(0.005)
        (question,) = graph.invoke(Command(resume=YES), in_run(run_id()))["__interrupt__"]
    assert shop.ran == [("refund", "A", 30)]
    answer = {question.id: YES} if named == "interrupt" else {"type": "approve", "id": agent.pending()[0].id}
    assert graph.invoke(Command(resume=answer), in_run(run_id()))["status"] == "done"


def test_the_tools_node_checks_for_the_approval_itself(shop):
    _, graph, _ = compiled(shop, REFUND)
    graph.invoke({"messages": "go"}, THREAD)
    assert "__interrupt__" in graph.invoke(Command(goto="tools", update={"status": "running"}), THREAD)
    assert shop.ran == []


def test_a_call_that_was_changed_in_the_state_does_not_run(shop):
    _, graph, model = compiled(shop, REFUND, "ok")
    reply = graph.invoke({"messages": "go"}, THREAD)["messages"][-1]
    forged = reply.model_copy(update={"tool_calls": [reply.tool_calls[0] | {"args": {"order": "A", "eur": 999}}]})
    graph.invoke(Command(resume=YES, update={"messages": [forged]}), THREAD)
    assert (shop.ran, "not on record" in model.requests[1][-1].text) == ([], True)


def test_new_input_closes_the_open_calls_and_empties_the_inbox(shop):
    agent, graph, model = compiled(shop, [call("status", order="A"), REFUND], "Fine.")
    graph.invoke({"messages": "go"}, THREAD)
    result = graph.invoke({"messages": "never mind"}, THREAD)
    assert [message.type for message in result["messages"]] == ["human", "ai", "tool", "tool", "human", "ai"]
    assert all(message.text.startswith("Not run") for message in model.requests[1][3:5])
    assert (agent.pending(), shop.ran) == ([], [])


@pytest.mark.parametrize("resume", [None, Command(resume=YES)], ids=["no input", "a yes that comes too late"])
@pytest.mark.parametrize(("decide", "ran"), [("approve", [("refund", "A", 30)]), ("reject", [])])
def test_the_inbox_decides_what_another_checkpointer_keeps_and_the_next_run_acts_on_it(shop, decide, ran, resume):
    agent, graph, _ = compiled(shop, REFUND, "ok")
    graph.invoke({"messages": "go"}, THREAD)
    (approval,) = agent.pending()
    getattr(agent, decide)(approval.id)
    assert shop.ran == []
    assert (graph.invoke(resume, THREAD)["status"], shop.ran) == ("done", ran)


def test_a_thread_refuses_another_user(shop):
    _, graph, model = compiled(shop, "one", "two")
    graph.invoke({"messages": "mine", "user": "u1"}, THREAD)
    refused = graph.invoke({"messages": ["theirs", ("ai", "planted"), "theirs"], "user": "u2"}, THREAD)
    assert (refused["status"], len(refused["messages"])) == ("failed", 2)
    graph.invoke({"messages": "mine again"}, THREAD)
    assert [message.text for message in model.requests[1][1:]] == ["mine", "one", "mine again"]


def test_a_stranger_cannot_take_away_the_users_question(shop):
    _, graph, _ = compiled(shop, REFUND, "ok")
    graph.invoke({"messages": "mine", "user": "u1"}, THREAD)
    graph.invoke({"messages": "theirs", "user": "u2"}, THREAD)
    assert (len(graph.invoke(Command(resume=YES), THREAD)["messages"]), len(shop.ran)) == (4, 1)


def test_two_checkpointers_with_one_thread_id_keep_each_others_questions(shop):
    graphs = [compiled(shop, made, "ok")[1] for made in (REFUND, OTHER)]
    for input in ({"messages": "go"}, Command(resume=YES)):
        for graph in graphs:
            graph.invoke(input, THREAD)
    assert shop.ran == [("refund", "A", 30), ("refund", "B", 5)]


def parent_of(*graphs, checkpointer):
    parent = StateGraph(MessagesState)
    for index, graph in enumerate(graphs):
        parent.add_node(f"child{index}", graph).add_edge(START, f"child{index}")
    return parent.compile(checkpointer)


def test_it_pauses_and_resumes_as_a_subgraph(shop):
    agent = Agent(ScriptedModel([REFUND, OTHER, "ok", REFUND, "Fine."]), shop.tools)
    parent = parent_of(agent.compile(), checkpointer=InMemorySaver())
    parent.invoke({"messages": "go"}, THREAD)
    parent.invoke(Command(resume=YES), THREAD)
    assert shop.ran == [("refund", "A", 30)]
    assert parent.invoke(Command(resume="no"), THREAD)["messages"][-1].text == "ok"
    parent.invoke({"messages": "again"}, THREAD)
    parent.invoke({"messages": "never mind"}, THREAD)
    assert (agent.pending(), len(shop.ran)) == ([], 1)


@pytest.mark.parametrize(("depth", "asynchronous"), [(1, False), (2, True)])
def test_a_parents_second_run_is_refused_and_not_lost_in_silence(shop, monkeypatch, depth, asynchronous):
    monkeypatch.setattr(run_lease, "HANDOVER_SECONDS", 0)
    asking, go_on = threading.Event(), threading.Event()
    graph = Agent(ScriptedModel([lambda _: asking.set() or (go_on.wait(30) and "one"), "two"]), shop.tools).compile()
    for level in range(1, depth + 1):
        graph = parent_of(graph, checkpointer=InMemorySaver() if level == depth else None)

    def send(text):
        input = {"messages": text}
        return asyncio.run(graph.ainvoke(input, THREAD)) if asynchronous else graph.invoke(input, THREAD)

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(send, "first")
        try:
            assert asking.wait(30)
            with pytest.raises(ThreadBusy):
                send("second")
        finally:
            go_on.set()
        first.result()
    assert [message.text for message in send("second")["messages"]] == ["first", "one", "second", "two"]


def test_subgraphs_side_by_side_keep_each_others_questions(shop):
    agents = [Agent(ScriptedModel([made, "ok"]), shop.tools) for made in (REFUND, OTHER)]
    parent = parent_of(*(agent.compile() for agent in agents), checkpointer=InMemorySaver())
    questions = parent.invoke({"messages": "go"}, THREAD)["__interrupt__"]
    parent.invoke(Command(resume={question.id: YES for question in questions}), THREAD)
    assert sorted(shop.ran) == [("refund", "A", 30), ("refund", "B", 5)]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("turn", [ValueError("no credit"), call("status", order="A")], ids=["failed", "limit"])
def test_the_last_message_of_a_run_that_stops_does_not_pass_for_an_answer(shop, nested, turn):
    agent, graph, model = compiled(shop, turn, "ok", max_steps=1)
    graph = parent_of(agent.compile(), checkpointer=InMemorySaver()) if nested else graph
    assert graph.invoke({"messages": "go"}, THREAD)["messages"][-1].text.startswith("The run stopped. ")
    assert graph.invoke({"messages": []}, THREAD)["messages"][-1].text == "ok"
    assert not any("stopped" in message.text for message in model.requests[-1])


def test_it_runs_without_any_checkpointer_and_a_write_still_stops(shop):
    agent = Agent(ScriptedModel([call("status", order="A"), REFUND] * 2), shop.tools)
    for graph in (agent.compile(), parent_of(agent.compile(), checkpointer=None)):
        assert "__interrupt__" in graph.invoke({"messages": "go"})
    assert shop.ran == [("status", "A")] * 2


IDS = st.sampled_from("abc")
MESSAGES = st.one_of(
    st.builds(HumanMessage, st.just("hi")),
    st.builds(lambda id: ToolMessage("result", tool_call_id=id), IDS),
    st.lists(IDS, unique=True).map(
        lambda ids: AIMessage("x", tool_calls=[{"id": i, "name": "t", "args": {}} for i in ids])
    ),
)


@given(st.lists(MESSAGES, max_size=10))
def test_any_history_is_paired_without_losing_what_was_said(messages):
    history = with_results(messages, lambda reply, ids: {})
    assert_paired(history)
    assert [m for m in history if m.type != "tool"] == [m for m in messages if m.type != "tool"]
    assert with_results(history, lambda reply, ids: {}) == history
