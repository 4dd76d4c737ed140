"""What docs/gate.md says of both sides, tried on the installed langchain."""

import inspect
import re

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import Agent, SetupError
from handrail.testing import ScriptedModel, call
from support.processes import ROOT

pytestmark = pytest.mark.slow
CONFIG, YES = {"configurable": {"thread_id": "1"}}, Command(resume={"decisions": [{"type": "approve"}]})


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @langchain_tool
    def refund(eur: float) -> str:
        """Pay money back."""
        paid.append(eur)
        if eur == 13:
            raise OSError("the line went dead")
        return "Paid."

    return refund


def theirs(refund, eur, gated):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    replies = [AIMessage("", tool_calls=[{"name": "refund", "args": {"eur": eur}, "id": "1"}]), "Done."]
    middleware = [HumanInTheLoopMiddleware({gated: True})] if gated else []
    graph = create_agent(Model(messages=iter(replies)), [refund], middleware=middleware, checkpointer=InMemorySaver())
    return graph, graph.invoke({"messages": ["go"]}, CONFIG)


def ours(refund, *turns):
    agent = Agent(ScriptedModel([*turns, "Done."]), [refund], store=":memory:")
    return agent, agent.run("go")


def test_an_undeclared_or_misspelt_tool(refund, paid):
    theirs(refund, 1, None)
    theirs(refund, 2, "refnud")
    assert (ours(refund, call("refund", eur=3))[1].status, paid) == ("waiting", [1, 2])
    with pytest.raises(SetupError):
        Agent("ollama:x", [refund], allow=["refnud"])


def test_invalid_arguments(refund):
    assert "__interrupt__" in theirs(refund, "lots", "refund")[1]
    assert ours(refund, call("refund", eur="lots"))[1].calls[0].status == "invalid"


def test_a_write_that_fails_midway(refund, paid):
    graph, _ = theirs(refund, 13, "refund")
    for given in (YES, None):
        with pytest.raises(OSError, match="dead"):
            graph.invoke(given, CONFIG)
    assert (paid, graph.config["recursion_limit"]) == ([13, 13], 9999)
    agent, run = ours(refund, call("refund", eur=13), call("refund", eur=13))
    run = agent.resume(agent.approve(run.pending[0].id).thread)
    assert ("went dead" in run.calls[0].result, run.status, paid) == (True, "waiting", [13] * 3)


def test_agent_refuses_a_providers_own_tool():
    with pytest.raises(SetupError):
        Agent("ollama:x", [{"type": "web_search"}])


def test_the_names_on_the_page_exist():
    from langchain.agents import create_agent, middleware

    named = re.findall(r"`(\w+Middleware)`", (ROOT / "docs/gate.md").read_text("utf-8"))
    assert len(named) > 5 and set(named) <= set(middleware.__all__)
    arguments = {"system_prompt", "response_format", "checkpointer", "context_schema", "state_schema", "store", "cache"}
    assert arguments <= inspect.signature(create_agent).parameters.keys()
    assert {"when", "description"} <= middleware.InterruptOnConfig.__annotations__.keys()
