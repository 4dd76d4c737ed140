"""`chat_model` in LangChain's own agent, with each provider's real client against a stand-in server."""

import asyncio
import operator
from functools import reduce

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openai import AuthenticationError
from pydantic import BaseModel

from handrail import Gate, SetupError, UsageError, chat_model, tool
from handrail.testing import ScriptedModel, call
from support.chat_server import Failure
from support.hosts import THREAD, Host, asked

PROVIDERS = pytest.mark.parametrize("name", ["openai:test", "ollama:test", "anthropic:test"])
BOTH = pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
TAGGED = '<tool_call>{"name": "add", "arguments": {"a": "1", "b": 2,}}</tool_call>'


def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


def calls_in(message):
    return [(made["name"], made["args"]) for made in message.tool_calls]


@PROVIDERS
@BOTH
def test_a_call_in_the_text_is_recovered_repaired_and_run(server, name, asynchronous):
    server.turns += [TAGGED, "It is 3."]
    _, reply, result, answer = Host(create_agent(chat_model(name), [add]), None, asynchronous)("go")["messages"]
    assert (calls_in(reply), reply.text) == ([("add", {"a": 1, "b": 2})], "")
    assert (result.text, answer.text) == ("3", "It is 3.")


@BOTH
def test_an_unreadable_call_goes_back_and_the_tokens_count_once(server, asynchronous):
    server.turns += [[call("add", a=1, b=1), call("add", '{"a": 1, "b": "2')], call("add", a=1, b=2)]
    model, usage = chat_model("openai:test").bind_tools([add]), UsageMetadataCallbackHandler()
    config = {"callbacks": [usage]}
    reply = asyncio.run(model.ainvoke("go", config)) if asynchronous else model.invoke("go", config)
    beside, broken = (message["content"] for message in server.requests[1]["messages"][-2:])
    assert (beside.startswith("Not run"), "not a valid JSON object" in broken) == (True, True)
    assert calls_in(reply) == [("add", {"a": 1, "b": 2})]
    assert [reply.usage_metadata["input_tokens"]] == [each["input_tokens"] for each in usage.usage_metadata.values()]
    assert reply.usage_metadata["input_tokens"] == 20


def test_a_call_that_stays_unreadable_is_invalid_and_never_empty():
    reply = chat_model(ScriptedModel([call("add", '{"a": "1')] * 3)).bind_tools([add]).invoke("go")
    assert (reply.tool_calls, [made["args"] for made in reply.invalid_tool_calls]) == ([], ['{"a": "1'])


@pytest.mark.parametrize(
    ("choice", "turns", "calls"),
    [
        ("any", ["No.", call("add", a=1, b=2)], 1),
        ("add", [call("other"), call("add", a=1, b=2)], 1),
        ("none", [call("add", a=1, b=2), "Three."], 0),
    ],
)
def test_tool_choice_holds_where_the_server_ignores_it(choice, turns, calls):
    with ScriptedModel(turns) as script:
        assert len(chat_model(script).bind_tools([add], tool_choice=choice).invoke("go").tool_calls) == calls


@PROVIDERS
@BOTH
def test_a_stream_has_the_prose_and_the_call_but_no_markup(server, name, asynchronous):
    server.turns += [f"Let me add these two numbers for you. {TAGGED}"]
    model = chat_model(name).bind_tools([add])

    async def collect():
        return [chunk async for chunk in model.astream("go")]

    chunks = asyncio.run(collect()) if asynchronous else list(model.stream("go"))
    whole = reduce(operator.add, chunks)
    assert (len(chunks) > 1, whole.text.strip()) == (True, "Let me add these two numbers for you.")
    assert calls_in(whole) == [("add", {"a": 1, "b": 2})]


@BOTH
def test_langgraphs_message_stream_has_each_reply_once(server, asynchronous):
    server.turns += [
        TAGGED,
        answer := "The sum of the two numbers that you gave me is three, as you have guessed.",
    ]
    agent, input = create_agent(chat_model("openai:test"), [add]), {"messages": ["go"]}

    async def collect():
        return [item async for item in agent.astream(input, stream_mode="messages")]

    items = asyncio.run(collect()) if asynchronous else list(agent.stream(input, stream_mode="messages"))
    replies = [message for message, _ in items if isinstance(message, AIMessage)]
    assert [made for reply in replies for made in calls_in(reply)] == [("add", {"a": 1, "b": 2})]
    assert ("".join(reply.text for reply in replies), len(replies) > 3) == (answer, True)


def test_structured_output(server):
    class Sum(BaseModel):
        total: int

    server.turns += [call("Sum", total="3")] * 2
    model = chat_model("openai:test")
    assert model.with_structured_output(Sum).invoke("go") == Sum(total=3)
    assert create_agent(model, response_format=Sum).invoke({"messages": ["go"]})["structured_response"] == Sum(total=3)


def test_settings_reach_the_server_and_a_refused_feature_is_left_out(server):
    server.turns += [Failure(400, "test does not support tools"), TAGGED]
    model = chat_model(ChatOpenAI(model="test", temperature=0.3, api_key="test"), context_window=4096)
    assert calls_in(model.bind_tools([add]).invoke("go", stop=["END"])) == [("add", {"a": 1, "b": 2})]
    sent = server.requests[-1]
    assert (sent["temperature"], sent["stop"], "tools" in sent) == (0.3, ["END"], False)
    assert model.profile["max_input_tokens"] == 4096


def test_an_error_keeps_its_type_names_the_fix_and_lets_a_fallback_answer(server):
    server.turns += [Failure(401, "Bad key")] * 2
    with pytest.raises(AuthenticationError, match="OPENAI_API_KEY"):
        chat_model("openai:test").invoke("go")
    agent = create_agent(chat_model("openai:test"), middleware=[ModelFallbackMiddleware(ScriptedModel(["Hello."]))])
    assert agent.invoke({"messages": ["go"]})["messages"][-1].text == "Hello."


def test_a_write_beside_prose_asks_at_the_gate_though_it_is_allowed():
    gate = Gate([tool(add, risk="write")], allow=["add"])
    model = chat_model(ScriptedModel([f"You could write this: {TAGGED}"]))
    agent = create_agent(model, middleware=[gate.middleware()], checkpointer=InMemorySaver())
    assert "beside other words" in asked(agent.invoke({"messages": ["go"]}, THREAD))[0]["description"]


def test_mistakes_are_named(server):
    with pytest.raises(SetupError, match="names no model"):
        chat_model("gpt")
    with pytest.raises(UsageError, match="tool_choice is 'ad'"):
        chat_model("openai:test").bind_tools([add], tool_choice="ad")
    with pytest.raises(SetupError, match="provider's class"):
        chat_model("openai:test").bind_tools([{"type": "web_search"}])
