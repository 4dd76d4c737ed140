"""The plain graph on any server that authenticates its callers. tests/cluster has it on Aegra."""

import sys
import time
from types import ModuleType, SimpleNamespace
from uuid import uuid4

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from handrail import Agent, Context, tool
from handrail.base.errors import SetupError, WrongUser
from handrail.gate.callers import REVIEW
from handrail.testing import ScriptedModel, call


@tool(risk="write")
def sign(context: Context) -> str:
    """Sign."""
    return f"signed for {context.user}"


def sent_by(name, thread="t"):
    account = SimpleNamespace(identity=name, is_authenticated=True, permissions=[REVIEW] * (name == "rita"))
    return {"configurable": {"thread_id": thread, "run_id": str(uuid4()), "langgraph_auth_user": account}}


def waiting(nested=False):
    agent = Agent(ScriptedModel([call("sign"), "ok"]), [sign])
    parent = StateGraph(MessagesState).add_node("agent", agent.compile()).add_edge(START, "agent")
    graph = (parent if nested else agent).compile(InMemorySaver())
    graph.invoke({"messages": "go", "user": "bob"}, sent_by("ada"))
    return agent, graph


@pytest.mark.parametrize("nested", [False, True])
def test_after_a_reviewers_resume_the_tool_has_the_owner_and_the_record_the_reviewer(nested):
    agent, graph = waiting(nested)
    result = graph.invoke(Command(resume={"type": "approve", "by": "bob"}), sent_by("rita"))
    assert result["messages"][-2].text == "signed for ada"
    assert [(entry.user, entry.by) for entry in agent.record()] == [("ada", "rita")]


@pytest.mark.parametrize(
    ("name", "input"),
    [
        ("bob", Command(resume="yes")),
        ("rita", {"messages": "hi"}),
        ("rita", Command(resume="yes", update={"user": "x"})),
    ],
)
def test_a_stranger_cannot_answer_and_a_reviewer_can_do_nothing_else(name, input):
    agent, graph = waiting()
    with pytest.raises(WrongUser):
        graph.invoke(input, sent_by(name))
    assert [approval.user for approval in agent.pending()] == ["ada"]


@pytest.mark.parametrize("runner", ["ada", "rita"])
def test_an_answer_that_is_planted_in_the_state_does_not_get_a_reviewers_name(runner):
    agent, graph = waiting()
    planted = {"approval": agent.pending()[0].id, "decision": {"type": "approve", "by": "rita"}, "run": None}
    graph.update_state(sent_by("ada"), Command(update={"answers": [planted]}, goto="tools"), as_node="approval")
    graph.invoke(None, sent_by(runner))
    assert [entry.decision for entry in agent.record()] == ["open"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_yes_that_came_in_before_the_question_does_not_answer_it(nested):
    early = sent_by("ada")
    early["configurable"]["run_id"] = f"{int(time.time() - 1) * 1000:012x}7000{8 << 60:x}"  # a UUID with its time
    agent, graph = waiting(nested)
    assert "__interrupt__" in graph.invoke(Command(resume="yes"), early)
    assert [entry.decision for entry in agent.record()] == ["open"]


def test_a_question_of_another_thread_is_not_shown():
    agent, graph = waiting()
    turn = graph.get_state(sent_by("ada")).values["turn"]
    peek = Command(update={"questions": [agent.pending()[0].id], "turn": turn}, goto="approval")
    assert "__interrupt__" not in next(graph.stream(peek, sent_by("bob", "other"), stream_mode="updates"))


def test_a_servers_thread_and_an_agents_share_no_id_between_users():
    agent, graph = waiting()
    with pytest.raises(WrongUser):
        agent.run("go", thread="t", user="bob")
    assert [(thread.user, thread.status) for thread in agent.threads()] == [("ada", "waiting")]
    agent.replace(model=ScriptedModel([call("sign")])).run("go", thread="ticket", user="ada")
    with pytest.raises(WrongUser):
        graph.invoke({"messages": "go"}, sent_by("bob", "ticket"))


@pytest.mark.parametrize("node", ["approval", "tools"])
def test_taking_the_id_of_another_programs_thread_gives_no_say_in_it(node):
    agent = Agent(ScriptedModel([call("sign"), call("sign"), "ok"]), [sign])
    agent.compile(InMemorySaver()).invoke({"messages": "go", "user": "ada"}, {"configurable": {"thread_id": "t"}})
    (theirs,), graph = agent.pending(), agent.compile(InMemorySaver())
    graph.invoke({"messages": "go"}, sent_by("bob"))
    answer = {"approval": theirs.id, "decision": {"type": "approve", "by": "bob"}, "run": None}
    forged = Command(update={"questions": [theirs.id], "answers": [answer]}, goto="tools" if node == "tools" else ())
    shown = graph.invoke(forged, sent_by("bob"))["__interrupt__"]
    assert theirs.id not in str(shown)
    assert agent.approval(theirs.id).status == "open"


@pytest.mark.parametrize("store", [None, ":memory:"])
@pytest.mark.parametrize("server", ["aegra", "langgraph"])
def test_a_server_with_workers_refuses_a_store_of_one_machine(monkeypatch, store, server):
    if server == "aegra":
        monkeypatch.setitem(sys.modules, "aegra_api.main", ModuleType("main"))
    else:
        monkeypatch.setenv("LANGGRAPH_RUNTIME_EDITION", "postgres")
    with pytest.raises(SetupError, match="HANDRAIL_STORE=postgresql"):
        Agent(ScriptedModel([]), store=store).compile()
