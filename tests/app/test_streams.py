"""Streamed decisions and resumes, and a tool's progress."""

import json
from datetime import date

import pytest
from langchain_anthropic import ChatAnthropic
from langgraph.config import get_stream_writer

from handrail import Agent, AlreadyDecided, Context, tool
from handrail.testing import call
from support.agents import Driver
from support.chat_server import WithFields


@tool
def upload(ctx: Context) -> str:
    """Upload."""
    ctx.progress("half")
    get_stream_writer()({"until": date(2027, 3, 1)})
    return "uploaded"


def test_a_decision_is_streamed_with_the_tools_progress(agent):
    a = agent(call("upload"), "Done.", tools=[upload])
    waiting = a.run("go")
    *events, run = a.stream_decision(waiting.pending[0].id, {"type": "approve", "by": "sam"})
    about = {"thread": run.thread, "id": run.calls[0].id, "tool": "upload"}
    assert json.loads(json.dumps(events)) == [
        {"type": "progress", **about, "data": "half"},
        {"type": "progress", **about, "data": {"until": "2027-03-01"}},
        {"type": "result", **about, "status": "done", "result": "uploaded"},
        {"type": "text", "thread": run.thread, "text": "Done."},
    ]
    assert (run.status, run.calls[0].by, "half" in str(run.messages)) == ("done", "sam", False)
    with pytest.raises(AlreadyDecided):
        list(a.stream_decision(waiting.pending[0].id, True))


def test_a_resume_is_streamed(agent):
    a = agent(ValueError("down"), "Back again.")
    *events, run = a.stream_resume(a.run("go").thread)
    assert ([event["text"] for event in events], run.status) == (["Back", " again."], "done")


def test_progress_needs_no_listener_and_reaches_the_compiled_graphs_custom_stream(agent):
    a = agent(call("upload"), "Done.", call("upload"), "Done.", tools=[upload], allow=["upload"])
    assert a.run("go").calls[0].result == "uploaded"
    written = list(a.agent.compile().stream({"messages": ["go"]}, stream_mode="custom"))
    assert written == ["half", {"until": date(2027, 3, 1)}]


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("wire", ["reasoning_content", "reasoning", "anthropic"])
def test_reasoning_comes_once_and_before_the_text(server, wire, asynchronous):
    model, thought = "openai:test", "Let me think about that."
    server.turns = [WithFields("Hello.", {wire: thought})]
    if wire == "anthropic":
        model, thought = ChatAnthropic(model="test", thinking={"type": "adaptive"}), "Hm."
    *events, run = Driver(Agent(model), None, asynchronous).stream("Hi")
    kinds = [event["type"] for event in events]
    assert kinds == sorted(kinds) and run.text == "Hello."
    assert "".join(event.get("reasoning", "") for event in events) == thought
