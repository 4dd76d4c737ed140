import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk
from langchain_core.tracers.context import collect_runs

from handrail import Agent
from handrail.models.providers import openai
from handrail.models.providers.encoding import Encoded, body_of
from handrail.testing import call
from support.chat_server import Failure

VALUES = st.recursive(st.none() | st.integers() | st.text(max_size=5), st.lists, max_leaves=4)
PARTS = st.dictionaries(st.text(max_size=3), VALUES, max_size=2)


@settings(max_examples=40, derandomize=True)
@given(st.dictionaries(st.text(max_size=3), VALUES | st.lists(PARTS | PARTS.map(Encoded), max_size=3), max_size=3))
def test_a_body_put_together_from_parts_is_the_json_of_the_whole(request):
    assert json.loads(body_of(request)) == request


def test_a_streamed_call_counts_though_the_server_leaves_out_fields():
    def pieces(choice):
        chunk = model._convert_chunk_to_generation_chunk({"choices": [choice]}, AIMessageChunk, {})
        return chunk and [(piece["name"], piece["args"]) for piece in chunk.message.tool_call_chunks]

    model = openai.OpenAIChat(model="test", api_key="none")
    assert pieces({"delta": {"tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}}) == [("f", "{}")]
    assert pieces({"delta": {"tool_calls": [{"index": 0, "id": "a"}]}}) == [(None, None)]
    assert pieces({"index": 0}) is None


def test_a_tracer_sees_the_tools_the_whole_history_and_each_call(server, shop):
    server.turns += [call("status", order="A"), "Shipped."]
    with collect_runs() as tracer:
        Agent("openai:test", shop.tools).run("go")
    runs = [run for run in tracer.traced_runs if run.run_type != "chain"]
    assert [run.run_type for run in runs] == ["llm", "tool", "llm"]
    assert runs[-1].extra["invocation_params"]["tools"] == server.requests[-1]["tools"]
    assert all(text in str(runs[-1].inputs) for text in ("go", "shipped"))


@pytest.mark.parametrize("how", ["sync", "async", "streamed"])
def test_a_request_carries_the_key_the_project_and_a_gateways_cookie(server, monkeypatch, how):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-test")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-7")
    server.turns += [Failure(503, "busy", headers={"Set-Cookie": "worker=2"}), "Hello."]
    agent = Agent("openai:test", on_event=[].append if how == "streamed" else None)
    assert (asyncio.run(agent.arun("Hi")) if how == "async" else agent.run("Hi")).text == "Hello."
    sent = [server.headers.get(name) for name in ("authorization", "openai-project", "content-type", "cookie")]
    assert sent == ["Bearer key-of-the-test", "project-7", "application/json", "worker=2"]


def test_runs_at_once_get_their_own_answers_through_several_pools(server, monkeypatch):
    monkeypatch.setattr("handrail.models.providers.openai_client._PER_POOL", 1)
    monkeypatch.setattr("handrail.models.providers.openai_client._MAX_POOLS", 2)
    server.turns += [lambda body: body["messages"][-1]["content"]] * 5
    agent = Agent("openai:test")

    async def together():
        return await asyncio.gather(*map(agent.arun, "abcde"))

    assert [run.text for run in asyncio.run(together())] == list("abcde")
