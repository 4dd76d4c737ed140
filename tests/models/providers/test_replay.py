"""A model gets back what it attached to its replies, for as long as it accepts that."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI

from handrail import Agent, tool
from handrail.models.providers import provider_fields
from handrail.models.providers.chat_completions import StreamedFields
from handrail.models.providers.openai import OpenAIChat
from handrail.testing import call
from support import refusals
from support.chat_server import Failure, WithFields
from support.cloud import chat_model, routes

CLAUDE = "anthropic:claude-opus-5-5"
SIGNED = {"extra_content": refusals.THOUGHT_SIGNATURE}
THOUGHT = {"reasoning_content": "First the order, in Köln.", "never_heard_of": {"a": [1, {"b": None}]}}


@tool(risk="read")
def page(number: int) -> str:
    """Read a page."""
    return f"Page {number}. " + "words " * 400


def replies(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


def thinking(request):
    return len(refusals.thinking_blocks(request))


@routes
def test_fields_of_the_message_and_of_each_call_go_back(server, shop, route):
    server.rules += [refusals.gemini, refusals.deepseek]
    calls = [call("status", order=order) for order in "ABC"]
    server.turns += [WithFields(calls, THOUGHT, [SIGNED, {}, {"seal": "third"}])]
    server.turns += [WithFields(call("status", order="D"), {"reasoning_content": ""}, [SIGNED]), "Shipped."]
    assert (route.run(route.agent("openai:test", shop.tools)).text, server.refused) == ("Shipped.", [])
    first, second = replies(server.requests[-1])
    assert (first | THOUGHT, second["reasoning_content"]) == (first, "")
    assert [provider_fields.of_call(made) for made in first["tool_calls"]] == [SIGNED, {}, {"seal": "third"}]


class Gateway(ChatOpenAI):
    def _get_request_payload(self, *args, **kwargs):
        return super()._get_request_payload(*args, **kwargs) | {"user": "gateway"}


@routes
@pytest.mark.parametrize("kind", ["subclass", "configured", "fallbacks"])
def test_fields_go_back_from_a_subclass_and_a_wrapped_model(server, shop, route, kind):
    server.rules += [refusals.gemini, refusals.deepseek]
    server.turns += [WithFields(call("status", order="A"), THOUGHT, [SIGNED]), "Shipped."]
    model = Gateway(model="test", api_key="none", timeout=chat_model("openai:test").request_timeout + 0.5)
    wrapped = {"configured": model.with_config(tags=["a"]), "fallbacks": model.with_fallbacks([model])}
    assert (route.run(Agent(wrapped.get(kind, model), shop.tools)).text, server.refused) == ("Shipped.", [])
    [reply] = replies(server.requests[-1])
    assert (reply | THOUGHT, server.requests[-1]["user"]) == (reply, "gateway")


@routes
def test_each_model_in_a_chain_of_fallbacks_gets_only_its_own_fields(server, shop, route):
    down, spare = Failure(503, "Down"), {"reasoning": "Hm."}
    server.turns += [WithFields(call("status", order="A"), THOUGHT, [SIGNED])]
    server.turns += [down, WithFields(call("status", order="B"), spare), down, "Shipped."]
    model = chat_model("openai:test").with_fallbacks([chat_model("openai:spare")])
    assert route.run(Agent(model, shop.tools)).text == "Shipped."
    sent = [[provider_fields.of_message(reply) for reply in replies(request)] for request in server.requests[-2:]]
    assert sent == [[THOUGHT, {}], [{}, spare]]
    assert refusals.SIGNATURE not in json.dumps(server.requests[-1])


@routes
def test_mistral_gets_its_thinking_blocks_back(server, shop, route):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    server.turns += [WithFields(["Let me look.", call("status", order="A")], blocks=[thought]), "Shipped."]
    assert (route.run(route.agent("openai:magistral", shop.tools)).text, server.refused) == ("Shipped.", [])
    assert replies(server.requests[1])[0]["content"] == [thought, {"type": "text", "text": "Let me look."}]


def test_a_server_that_refuses_its_own_thinking_blocks_is_sent_only_the_text(server, shop):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    server.turns += [WithFields(["Let me look.", call("status", order="A")], blocks=[thought]), "Shipped."]
    assert (Agent("openai:test", shop.tools).run("go").text, len(server.refused)) == ("Shipped.", 1)


@pytest.mark.parametrize("model", ["openai:test", "own", "openai:other", "anthropic:test", "ollama:test"])
def test_fields_come_from_the_store_and_go_to_their_model_alone(server, shop, tmp_path, model):
    server.turns += [WithFields(call("refund", order="A", eur=1), THOUGHT, [SIGNED]), "Paid."]
    run = Agent("openai:test", shop.tools, store=tmp_path / "db").run("go")
    later = Agent(chat_model("openai:test") if model == "own" else model, shop.tools, store=tmp_path / "db")
    assert later.approve(run.pending[0].id).text == "Paid."
    sent = json.dumps(server.requests[1])
    assert {text in sent for text in ("First the order", refusals.SIGNATURE)} == {model in ("openai:test", "own")}


@pytest.mark.slow
def test_fields_reach_a_new_process(server, shop, tmp_path):
    server.rules += [refusals.gemini, refusals.deepseek]
    server.turns += [WithFields(call("status", order="A"), THOUGHT, [SIGNED]), "Shipped.", "Yes."]
    Agent("openai:test", shop.tools, store=tmp_path / "db").run("go", thread="t")
    script = "from handrail import Agent; assert Agent('openai:test', store='db').run('Sure?', thread='t').text"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (replies(server.requests[2])[0], server.refused) == (replies(server.requests[1])[0], [])


def test_a_reply_that_is_shortened_keeps_its_signature(server):
    server.rules += [refusals.gemini, refusals.deepseek]
    server.turns += [WithFields(["Long. " * 900, call("page", number=1)], THOUGHT, [SIGNED]), "Read."]
    assert (Agent("openai:test", [page], context_window=900).run("go").text, server.refused) == ("Read.", [])
    assert len(replies(server.requests[1])[0]["content"]) < 3000


@routes
def test_calls_that_were_stored_without_a_signature_are_sent_as_text(server, shop, route):
    server.rules.append(refusals.gemini)
    server.turns += [call("refund", order="A", eur=1), WithFields(call("status", order="A"), THOUGHT, [SIGNED]), "Ok."]
    run = route.run(route.agent("openai:test", shop.tools, allow=["refund"]))
    assert (run.text, len(server.refused), len(shop.ran)) == ("Ok.", 1, 2)
    unsigned, signed = replies(server.requests[-1])
    assert ("refund" in unsigned["content"], signed["tool_calls"][0]["function"]["name"]) == (True, "status")


@routes
def test_deepseek_gets_empty_reasoning_for_replies_that_have_none(server, shop, tmp_path, route):
    server.rules.append(refusals.deepseek)
    server.turns += [WithFields(call("status", order="A"), THOUGHT), "Shipped.", call("status", order="B"), "That too."]
    agents = [route.agent("openai:test", shop.tools, store=tmp_path / "db") for _ in range(2)]
    assert [route.run(agent, thread="t").text for agent in agents] == ["Shipped.", "That too."]
    sent = [reply["reasoning_content"] for reply in replies(server.requests[-1])]
    assert (sent, len(server.refused)) == ([THOUGHT["reasoning_content"], "", ""], 1)


def test_a_server_that_refuses_its_own_fields_is_sent_none_after_that(server, shop):
    server.rules.append(refusals.only_standard_fields)
    server.turns += [*(WithFields(call("status", order=order), {"reasoning": "Hm."}) for order in "ABC"), "Shipped."]
    assert (Agent("openai:test", shop.tools).run("go").text, len(server.refused)) == ("Shipped.", 1)


def test_reasoning_that_overflows_the_context_is_left_out(server, shop):
    server.rules.append(lambda body: ["exceeds the available context size"] * (len(json.dumps(body)) > 8000))
    server.turns += [WithFields(call("status", order="A"), {"reasoning_content": "Hm. " * 3000}), "Shipped."]
    assert Agent("openai:test", shop.tools).run("go").text == "Shipped."


def streamed(deltas):
    model, collected = OpenAIChat(model="test", api_key="none"), StreamedFields()
    for delta in deltas:
        chunk = {"choices": [{"delta": delta}]}
        collected.take_from(model._convert_chunk_to_generation_chunk(chunk, AIMessageChunk, {}))
    return next(collected.last_chunk("test")).message.additional_kwargs


def test_openrouters_streamed_details_are_joined_by_index_and_type():
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "abc", "index": 0}
    pieces = [text | {"text": "One, ", "signature": ""}, text | {"text": "two."}, text | {"signature": "s"}, sealed]
    kept = streamed({"reasoning_details": [piece]} for piece in pieces)[provider_fields.MESSAGE_FIELDS]
    assert kept == {"reasoning_details": [text | {"text": "One, two.", "signature": "s"}, sealed]}


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_geminis_streamed_calls_keep_their_own_signatures_under_one_index(index):
    made = [{"id": id, "function": {"name": "status", "arguments": "{}"}, **index} for id in "ab"]
    kept = streamed([{"tool_calls": [made[0] | SIGNED]}, {"tool_calls": [made[1]]}])
    assert kept == {provider_fields.CALL_FIELDS: [SIGNED, {}], provider_fields.SOURCE: "test"}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["index", "type", "x"]), inner),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True)
@given(JSON, st.lists(st.text("ab", max_size=2), min_size=1, max_size=5), st.lists(JSON, max_size=3))
def test_a_whole_value_is_kept_as_it_is_text_is_joined_and_no_pieces_raise(value, words, anything):
    pieces = [{"whole": value}, *({"text": word} for word in words), *({"other": piece} for piece in anything)]
    kept = provider_fields.as_kwargs(pieces, [])[provider_fields.MESSAGE_FIELDS]
    assert (kept["whole"], kept["text"]) == (value, "".join(words))


@routes
def test_claude_survives_a_forced_call_and_keeps_its_later_thinking(server, shop, route):
    server.turns += [call("refund", order="A", eur=1), call("status", order="A"), call("status", order="B"), "Paid."]
    run = route.run(route.agent(CLAUDE, shop.tools, allow=["refund"]), tool_choice="refund")
    assert (run.text, len(shop.ran), [thinking(request) for request in server.requests]) == ("Paid.", 3, [0, 0, 1, 2])
    assert sum("signature" in refusal for refusal in server.refused) == 1


@routes
@pytest.mark.parametrize("change", ["nothing", "prompt", "tools"])
def test_claude_survives_a_change_between_turns_at_the_cost_of_one_refusal(server, shop, tmp_path, route, change):
    def agent(changed):
        tools = [*shop.tools, *[page] * (changed == "tools")]
        return route.agent(CLAUDE, tools, prompt=f"Be brief{'!' * (changed == 'prompt')}", store=tmp_path / "db")

    server.turns += [call("status", order="A"), "Shipped.", call("status", order="B"), "That too.", "Bye."]
    texts = [route.run(agent(changed), thread="t").text for changed in (None, change, change)]
    assert texts == ["Shipped.", "That too.", "Bye."]
    assert (len(server.refused), thinking(server.requests[-1])) == ((0, 4) if change == "nothing" else (1, 2))


@routes
def test_claude_survives_a_shortened_history(server, route):
    server.turns += [*(call("page", number=number) for number in range(12)), "Read."]
    assert route.run(route.agent(CLAUDE, [page], context_window=5000)).text == "Read."
    assert 0 < len(server.refused) <= 4


def test_a_claude_thread_that_has_already_failed_on_a_signature_resumes(server, shop, monkeypatch):
    server.turns += [call("refund", order="A", eur=1), "Paid."]
    agent = Agent(CLAUDE, shop.tools, allow=["refund"])
    with monkeypatch.context() as unguarded:
        unguarded.setattr("handrail.models.attempts.replay_fallback", lambda error: None)
        run = agent.run("go", tool_choice="refund")
    assert "Invalid `signature`" in run.error
    assert (agent.resume(run.thread).text, len(shop.ran)) == ("Paid.", 1)
