"""Each provider's real client, against a stand-in server on loopback."""

import asyncio
import json
from typing import Annotated

import pytest
from langchain_openai import ChatOpenAI
from pydantic import Field

from handrail import Agent, SetupError, tool
from handrail.models.providers import default_model
from handrail.testing import call
from support.agents import Driver
from support.chat_server import CutOff, Failure
from support.processes import free_port

WAYS = [(way, asynchronous) for way in ("run", "stream") for asynchronous in (False, True)]


def run_by(way, asynchronous, agent, message="go"):
    result = getattr(Driver(agent, None, asynchronous), way)(message)
    return result if way == "run" else list(result)[-1]


@pytest.mark.parametrize(("way", "asynchronous"), WAYS)
@pytest.mark.parametrize("model", ["openai:test", "ollama:test"])
def test_calls_results_and_usage_cross_the_wire(server, shop, model, way, asynchronous):
    server.turns += [[call("status", order="Köln"), call("status", order="B")], "Both shipped."]
    run = run_by(way, asynchronous, Agent(model, shop.tools, prompt="Be brief."))
    assert (run.text, run.usage.input_tokens, run.usage.output_tokens) == ("Both shipped.", 20, 6)
    system, user, reply, *results = server.requests[1]["messages"]
    assert (system["content"], user["content"]) == ("Be brief.", "go")
    ids = [c.id for c in run.calls]
    assert [c["id"] for c in reply["tool_calls"]] == [result["tool_call_id"] for result in results] == ids
    assert [json.loads(result["content"])["order"] for result in results] == ["Köln", "B"]
    assert [t["function"]["name"] for t in server.requests[1]["tools"]] == ["status", "refund", "erase"]


def test_anthropic_gets_our_ids_on_its_own_blocks(server, shop):
    server.turns += [["Looking.", call("status", order="A")], "Shipped."]
    run = Agent("anthropic:test", shop.tools).run("go")
    _, reply, results = server.requests[1]["messages"]
    assert [block.get("id") for block in reply["content"]] == [None, run.calls[0].id]
    assert (results["content"][0]["tool_use_id"], run.text) == (run.calls[0].id, "Shipped.")


@pytest.mark.parametrize(("way", "asynchronous"), WAYS)
@pytest.mark.parametrize("own", [False, True], ids=["named", "the user's ChatOpenAI"])
@pytest.mark.parametrize("reply", [call("erase", '{"order": "A-1'), CutOff(call("erase", '{"order": "A-1'))])
def test_half_a_call_never_runs_and_leaves_valid_json_in_the_history(server, shop, reply, own, way, asynchronous):
    server.turns += [reply, "Sorry."]
    fresh_client = {"timeout": 60 + free_port()}  # its default async client would outlive a test's loop
    model = ChatOpenAI(model="test", api_key="none", **fresh_client) if own else "openai:test"
    run = run_by(way, asynchronous, Agent(model, shop.tools))
    assert (run.status, run.calls[0].status) == ("done", "invalid")
    assert run.steps[0].reply["calls"][0]["arguments"] == '{"order": "A-1'
    assert server.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("model", ["openai:test", "ollama:test"])
def test_one_agent_serves_several_event_loops(server, model):
    server.turns += ["one", "two"]
    agent = Agent(model)
    assert [asyncio.run(agent.arun("go")).text for _ in range(2)] == ["one", "two"]


def test_ollama_sees_the_whole_schema_and_json_in_a_string_stays_a_string(server):
    @tool(risk="read")
    def echo(text: Annotated[str, Field(max_length=99)]) -> str:
        """Echoes."""
        return text

    server.turns += [call("echo", text='{"a":  1}'), "ok"]
    assert Agent("ollama:test", [echo]).run("go").calls[0].result == '{"a":  1}'
    request = server.requests[0]
    assert request["tools"][0]["function"]["parameters"]["properties"]["text"]["maxLength"] == 99
    assert (request["truncate"], request["options"]["num_ctx"]) == (False, 8192)


def test_a_call_that_ollama_cannot_parse_goes_back_to_the_model(server, shop):
    server.turns += [Failure(500, "error parsing tool call: raw='{', err=unexpected end"), "ok"]
    assert Agent("ollama:test", shop.tools).run("go").text == "ok"
    assert "could not be read" in server.requests[1]["messages"][-1]["content"]


def test_making_and_compiling_an_agent_contacts_nothing_and_opens_no_store(server, shop, tmp_path):
    for model in ("openai:test", "ollama:missing", "local", None):
        Agent(model, shop.tools, store=tmp_path / "new" / "store.db").compile()
    assert (server.requests, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("model", "failure", "fix"),
    [
        ("openai:test", Failure(401, "Incorrect API key provided: my-own-key-1"), "Check OPENAI_API_KEY"),
        ("openai:test", Failure(404, "The model does not exist"), "Check its name"),
        ("openai:test", Failure(429, "Slow down"), "rate limit"),
        ("openai:test", Failure(400, "This model's maximum context length is 8192"), "new thread"),
        ("ollama:missing", None, "ollama pull missing"),
        ("ollama:test", Failure(500, "model requires more system memory\nthan is available"), "smaller model"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_fix(server, monkeypatch, model, failure, fix):
    monkeypatch.setenv("OPENAI_API_KEY", "my-own-key-1")
    server.turns.append(failure)
    run = Agent(model).run("go")
    assert (run.status, run.text) == ("failed", "")
    assert (fix in run.error, "\n" in run.error, "my-own-key-1" in run.error) == (True, False, False)


@pytest.mark.parametrize(
    ("model", "variable", "fix"),
    [
        ("openai:test", None, "Set OPENAI_API_KEY"),
        ("anthropic:test", None, "Set ANTHROPIC_API_KEY"),
        ("openai:test", "OPENAI_BASE_URL", "server is running"),
        ("ollama:test", "OLLAMA_HOST", "ollama serve"),
    ],
)
def test_a_missing_key_or_a_stopped_server_names_the_fix(monkeypatch, model, variable, fix):
    if variable:
        monkeypatch.setenv(variable, f"http://127.0.0.1:{free_port()}")
    assert fix in Agent(model).run("go").error


@pytest.mark.parametrize("model", ["gpt-5", "openai:", "olama:x", "", object()])
def test_what_is_no_model_is_refused_at_once(model):
    with pytest.raises(SetupError, match="ollama:"):
        Agent(model)


def test_the_default_model_is_local_and_can_call_tools(server, monkeypatch, caplog):
    able = {"capabilities": ["completion", "tools"]}
    server.models = {"big:cloud": able | {"remote_host": "https://example.com"}, "embed": {"capabilities": []}}
    server.models = {name: about | {"model_info": {}} for name, about in server.models.items()}
    assert default_model() == "local"
    server.models["small"] = able | {"model_info": {}}
    assert default_model() == "ollama:small"
    assert "Using ollama:small" in caplog.text
    monkeypatch.setenv("OLLAMA_HOST", f"http://127.0.0.1:{free_port()}")
    assert default_model() == "local"
