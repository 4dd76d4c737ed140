"""A graph that runs within one of the agent's other tools starts no tool without a gate."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import Agent, Gate, SetupError, tool
from handrail.testing import ScriptedModel, call
from support.hosts import Host, asked

WIRE, YES = call("wire", eur=9), Command(resume="yes")


@pytest.fixture
def sent():
    return []


@pytest.fixture
def wire(sent):
    @langchain_tool
    def wire(eur: int):
        """Sends money."""
        sent.append(eur)

    return wire


def delegating(function):
    return langchain_tool("delegate", description="Delegates.")(lambda: function() and "Done.")


def outer(gate, tools, asynchronous, *others, **options):
    model, middleware = ScriptedModel([call("delegate"), "ok"]), [gate.middleware(**options), *others]
    return Host(create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver()), model, asynchronous)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"risk": {"task": "read"}}, {}], ids=["task is a read", "task is approved"])
def test_the_default_sub_agent_of_deepagents_writes_nothing(options, wire, sent, asynchronous):
    from deepagents import create_deep_agent

    model = ScriptedModel([call("task", description="Look", subagent_type="general-purpose"), WIRE, "ok", "ok"])
    deep = create_deep_agent(model, [wire], middleware=[Gate().middleware(**options)], checkpointer=InMemorySaver())
    graph = Host(deep, model, asynchronous)
    if not options:
        graph("go")
    with pytest.raises(SetupError, match=r"wire did not run.*GENERAL_PURPOSE_SUBAGENT"):
        graph("go" if options else YES)
    assert sent == []


@pytest.mark.parametrize("swallowed", [False, True], ids=["raised", "middleware swallows the error"])
def test_a_graph_without_a_gate_starts_no_tool(wire, sent, asynchronous, swallowed):
    retry = [ToolRetryMiddleware(max_retries=0, retry_on=(Exception,))] * swallowed
    inner = create_agent(ScriptedModel([WIRE, "ok"]), [wire], middleware=retry)
    delegate = delegating(lambda: inner.invoke({"messages": ["go"]}, {"callbacks": []}))
    with pytest.raises(SetupError, match=r"wire did not run.*within delegate.*gate\.middleware\(\)"):
        outer(Gate(), [delegate], asynchronous, *retry, risk={"delegate": "read"})("go")
    assert sent == []


def test_a_graph_with_a_gate_asks(wire, sent, asynchronous):
    inner = create_agent(ScriptedModel([WIRE, "ok"]), [wire], middleware=[(gate := Gate()).middleware()])
    delegate = delegating(lambda: inner.invoke({"messages": ["go"]}))
    graph = outer(gate, [delegate], asynchronous, risk={"delegate": "read"})
    assert (asked(graph("go"))[0]["name"], sent) == ("wire", [])
    assert (graph(YES)["messages"][-1].text, sent) == ("ok", [9])


@pytest.mark.parametrize("kind", ["no graph", "an Agent", "a tool of the gate"])
def test_what_a_yes_still_covers(wire, sent, asynchronous, kind):
    own = tool(lambda eur: sent.append(eur), name="wire", description="Sends.")
    work = {
        "no graph": lambda: wire.invoke({"eur": 9}),
        "an Agent": lambda: Agent(ScriptedModel([WIRE, "ok"]), [own], allow=["wire"], store=":memory:").run("go"),
        "a tool of the gate": lambda: create_agent(ScriptedModel([WIRE, "ok"]), [wire]).invoke({"messages": ["go"]}),
    }
    tools = [delegating(work[kind])]
    graph = outer(Gate(tools), [], asynchronous) if kind == "a tool of the gate" else outer(Gate(), tools, asynchronous)
    graph("go")
    assert (graph(YES)["messages"][-1].text, sent) == ("ok", [9])
