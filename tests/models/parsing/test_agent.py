"""Replies through a real agent, from a server on loopback."""

import json
from pathlib import Path

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI

from handrail import Agent
from handrail.base.schema.repair import BESIDE_PROSE
from handrail.testing import ScriptedModel, call
from support.chat_server import CutOff
from support.readings import ARGS, HERMES, OSLO, SUM, TOOLS, S, read

SAMPLES = [json.loads(line) for line in Path(__file__).with_name("replies.jsonl").read_text("utf-8").splitlines()]
LONG = "It is mild, and it will stay so. " * 12


def new_agent(model):
    return Agent(model, list(TOOLS.values()), store=":memory:")


def streamed(agent):
    *events, run = agent.stream("Go.")
    texts = []
    for event in events:
        texts = [] if event["type"] == "restart" else [*texts, event.get("text", "")]
    return run, "".join(texts)


@pytest.mark.parametrize("stream", [False, True])
def test_each_kind_of_reply_has_its_outcome(server, stream):
    agent, got = new_agent("openai:test"), {}
    for sample in SAMPLES:
        turn = [sample["content"], *(call(made["name"], made["arguments"]) for made in sample["tool_calls"])]
        server.turns[:] = [CutOff(turn) if sample["finish_reason"] == "length" else turn, "Done."]
        if sample["expect"].get("outcome") == "answer" and read(sample["content"]).feedback:
            server.turns.insert(0, turn)  # it is asked once, and says the same again
        run, shown = streamed(agent) if stream else (agent.run("Go."), None)
        ran = [{"name": made.tool, "args": made.args} for made in run.calls if made.status == "done"]
        outcome = "answer" if server.turns else "feedback"
        got[sample["id"]] = {"calls": ran} | ({} if ran else {"outcome": outcome})
        assert run.steps[0].reply["text"] == sample["content"]
        assert run.steps[0].reply["calls"] == [{k: c[k] for k in ("name", "arguments")} for c in sample["tool_calls"]]
        if stream:
            assert shown == run.text if server.turns else not set(shown) & set("<{[")
    assert got == {sample["id"]: sample["expect"] for sample in SAMPLES}


@pytest.mark.parametrize("provider", ["openai", "ollama", "anthropic"])
def test_the_history_holds_the_prose_and_proper_calls(server, provider):
    server.turns += [f"<think>Two things.</think>On it.\n{HERMES}<tool_call>{S}</tool_call>", "Done."]
    run = new_agent(f"{provider}:test").run("Go.")
    assert [(made.tool, made.args) for made in run.calls] == [OSLO, SUM]
    assert run.calls[0].repairs == ["read from the reply's text (JSON)", BESIDE_PROSE]
    sent = json.dumps(next(message for message in server.requests[1]["messages"] if message["role"] == "assistant"))
    assert [word for word in ("On it.", "get_weather", "add_numbers", "<") if word in sent] == [
        *("On it.", "get_weather", "add_numbers")
    ]


def test_every_repair_is_on_record():
    model = ScriptedModel([call("functions.addNumbers", "{'arguments': {'a': '31', 'b': -47}}"), "Done."])
    assert new_agent(model).run("Go.").calls[0].repairs == [
        "read the name 'functions.addNumbers' as add_numbers",
        "read arguments that were not a plain JSON object",
        "took the arguments out of 'arguments'",
        "converted a",
    ]


def test_the_model_is_told_what_was_wrong():
    broken = '<tool_call>{"name": "get_weather", "arguments": {"location": Oslo}}</tool_call>'
    turns = [broken, HERMES.replace("get_weather", "forecast"), call("get_weather", ARGS + '{"a": 1}'), "Done."]
    told = [made.result for made in new_agent(ScriptedModel(turns)).run("Go.").calls]
    wanted = ["expected a value before 'Oslo", "no tool named forecast", "several objects"]
    assert [words in result for words, result in zip(wanted, told, strict=True)] == [True] * 3


def test_blocks_keep_their_reasoning_and_their_own_calls_even_under_one_id():
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    calls = [{"id": "same", "name": name, "args": args} for name, args in (OSLO, SUM)]
    blocks = [{"type": "tool_use", "id": "same", "name": made["name"], "input": made["args"]} for made in calls]
    reply = AIMessage([thought, {"type": "text", "text": f"On it.\n{HERMES}"}, *blocks], tool_calls=calls)
    run = new_agent(ScriptedModel([reply, "Done."])).run("Go.")
    assert run.messages[1].content[:2] == [thought, {"type": "text", "text": "On it."}]
    assert [block["id"] for block in run.messages[1].content[2:]] == [made.id for made in run.calls]


@pytest.mark.parametrize("thought", ["Hm.", LONG])
def test_a_thought_that_shows_only_by_its_end_is_taken_back(thought):
    run, shown = streamed(new_agent(ScriptedModel([f"{thought}\n</think>\n\n{LONG}"])))
    assert run.text == shown == LONG


def test_the_messages_stream_has_prose_and_our_own_calls_while_callbacks_get_every_token(server):
    class Tracer(BaseCallbackHandler):
        def on_llm_new_token(self, token, **kwargs):
            tokens.append(token)

    tokens, merged = [], {}
    server.turns += [f"On it.\n{HERMES}", call("list_rooms"), f"<think>Hm.</think>{LONG}"]
    graph = new_agent("openai:test").compile()
    parts = list(graph.stream({"messages": ["Go."]}, {"callbacks": [Tracer()]}, stream_mode=["messages", "values"]))
    chunks = [part[0] for mode, part in parts if mode == "messages" and part[0].type != "tool"]
    for chunk in chunks:
        merged[chunk.id] = merged[chunk.id] + chunk if chunk.id in merged else chunk
    kept = [message for message in parts[-1][1]["messages"] if message.type == "ai"]
    assert [(m.id, m.text.strip(), m.tool_calls) for m in merged.values()] == [
        (m.id, m.text.strip(), m.tool_calls) for m in kept
    ]
    assert len(chunks) > 20
    assert HERMES in "".join(tokens)


@pytest.mark.parametrize("open_weights", [False, True])
def test_the_profile_says_whether_untagged_text_can_be_a_call(server, open_weights):
    server.turns += [S, "Done."]
    model = ChatOpenAI(model="test", api_key="test", profile={"tool_calling": True, "open_weights": open_weights})
    run, shown = streamed(new_agent(model))
    assert run.text == shown == ("Done." if open_weights else S)
