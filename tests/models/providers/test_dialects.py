"""The same promises on every wire, against stand-ins that refuse what the real services refuse."""

import json
import time
from unittest.mock import ANY

import pytest
from jsonschema import Draft202012Validator
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from PIL import Image
from pydantic import BaseModel

from handrail import Agent, image, tool
from handrail.testing import call
from support import refusals
from support.agents import Driver
from support.chat_server import CutOff, Dropped, Failure

CLOUD = ["openai:test", "responses", "anthropic:claude-sonnet-4-5", "thinking"]
ALL = [*CLOUD, "ollama:test"]
ways = pytest.mark.parametrize("way", ["run", "stream"])


class Verdict(BaseModel):
    shipped: bool


@pytest.fixture
def make(server, shop, monkeypatch):
    def make(model, tools=shop.tools, **options):
        if model == "responses":  # as for OpenAI itself, which needs no OPENAI_BASE_URL
            monkeypatch.setattr("handrail.models.providers.openai.OPENAI", f"{server.url}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "key-for-the-stand-in")
            monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
            model = "openai:gpt-5"
        elif model == "thinking":
            thinking = {"type": "enabled", "budget_tokens": 1024}
            model = ChatAnthropic(model="claude-haiku-4-5", thinking=thinking, max_tokens=2000, max_retries=0)
        else:
            monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        return Agent(model, tools, **options)

    return make


def go(agent, way, message="go", asynchronous=False, **options):
    result = getattr(Driver(agent, None, asynchronous), way)(message, **options)
    return result if way == "run" else list(result)[-1]


def shown(events):
    """The answer as a client puts it together."""
    text = ""
    for event in events:
        if event["type"] != "reasoning":
            text = text + event["text"] if event["type"] == "text" else ""
    return text


@ways
@pytest.mark.parametrize("model", CLOUD)
def test_a_chain_with_faults_is_never_refused_and_usage_adds_up(make, server, shop, model, way):
    server.turns += [
        ["Looking.", call("status", order="A"), call("no such tool")],
        "",
        call("status", order="B"),
        "Done.",
    ]
    run = go(make(model), way)
    assert (run.text, server.refused, shop.ran) == ("Done.", [], [("status", "A"), ("status", "B")])
    assert (run.usage.input_tokens, run.usage.cached_tokens, run.usage.output_tokens) == (40, 16, 12)


@ways
@pytest.mark.parametrize(("model", "proof"), [("responses", refusals.ENCRYPTED), ("thinking", refusals.SIGNATURE)])
def test_reasoning_is_replayed_whole_after_a_restart(make, server, model, proof, way):
    server.turns += [call("refund", order="A", eur=1), "Paid."]
    run = go(make(model), way)
    assert make(model).approve(run.pending[0].id).text == "Paid."
    assert (proof in json.dumps(server.requests[1]), server.requests[1].get("store", False)) == (True, False)


@ways
@pytest.mark.parametrize("model", ["openai:test", "responses"])
@pytest.mark.parametrize(
    "reply", [CutOff(call("status", '{"order": "A')), call("status", '{"order": "A", "order": "B"}')]
)
def test_the_raw_arguments_decide(make, server, shop, model, way, reply):
    server.turns += [reply, "Sorry."]
    assert (go(make(model), way).calls[0].status, shop.ran, server.refused) == ("invalid", [], [])


def test_the_users_own_model_keeps_its_settings_and_gains_the_raw_arguments(make, server, shop):
    server.turns += [call("status", '{"order": "A", "order": "B"}'), "Sorry."]
    run = make(ChatOpenAI(model="test", api_key="none", temperature=0.25)).run("go")
    assert (run.calls[0].status, server.requests[0]["temperature"]) == ("invalid", 0.25)


def test_a_thread_goes_from_each_provider_to_each_other(make, server, shop):
    route = [model for first in ALL for second in ALL if first < second for model in (first, second, first)]
    server.turns.append(call("refund", order="A", eur=0))
    run = make(route[0]).run("go")
    for eur, model in enumerate(route[1:], 1):  # each takes over in the middle of a turn
        server.turns.append(["Next.", call("refund", order="A", eur=eur)])
        run = make(model).approve(run.pending[0].id)
        assert (run.status, run.error, server.refused) == ("waiting", None, [])
    assert len(shop.ran) == len(route) - 1


@pytest.mark.parametrize(
    ("model", "forced"),
    [
        ("openai:test", {"type": "function", "function": {"name": "status"}}),
        ("responses", {"type": "function", "name": "status"}),
        ("anthropic:claude-sonnet-4-5", {"type": "tool", "name": "status"}),
        ("anthropic:newest", None),
        ("thinking", None),
    ],
)
def test_a_choice_is_forced_once_where_that_is_allowed_and_holds_everywhere(make, server, shop, model, forced):
    server.turns += ["No need.", call("status", order="A"), "Shipped."]
    assert (make(model).run("go", tool_choice="status").text, shop.ran) == ("Shipped.", [("status", "A")])
    assert [request.get("tool_choice") for request in server.requests] == [forced, ANY if forced else None, None]


@pytest.mark.parametrize("model", ALL)
def test_none_holds_when_the_server_ignores_it(make, server, shop, model):
    server.turns += [call("status", order="A"), "I cannot look."]
    assert (make(model).run("go", tool_choice="none").text, shop.ran, server.refused) == ("I cannot look.", [], [])


@pytest.mark.parametrize("model", ALL)
def test_output_comes_after_tools_and_the_thread_goes_on(make, server, model):
    server.turns += [
        [call("status", order="A"), call("final_result", shipped=False)],
        call("final_result", shipped=True),
        "Hi",
    ]
    agent = make(model)
    run = agent.run("go", output=Verdict)
    assert (run.output, agent.run("Hello", thread=run.thread).text, server.refused) == (Verdict(shipped=True), "Hi", [])


@pytest.mark.parametrize("model", CLOUD)
def test_images_of_the_user_and_of_a_tool_arrive(make, server, model):
    red, blue = (image(Image.new("RGB", (4, 4), colour)) for colour in ("red", "blue"))

    @tool(risk="read")
    def photo() -> list:
        """Take a photo."""
        return ["The door.", blue]

    server.turns += [[call("photo"), call("photo")], "They differ."]
    assert make(model, [photo]).run(["Is it like this?", red]).text == "They differ."
    sent = json.dumps(server.requests[1])
    assert (sent.count(red["base64"]), sent.count(blue["base64"]), server.refused) == (1, 2, [])


def test_a_model_that_cannot_see_is_not_left_to_guess(make, server):
    server.rules.append(lambda body: ["image input is not supported"] * ("base64" in json.dumps(body)))
    agent = make("openai:test")
    run = agent.run(["What is this?", image(Image.new("RGB", (4, 4)))])
    assert (run.status, "can see images" in run.error) == ("failed", True)
    server.turns.append("Hi")
    assert agent.run("Then just say hello.", thread=run.thread).text == "Hi"
    assert "cannot see" in server.requests[0]["messages"][1]["content"]


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("model", ALL)
def test_passing_failures_are_tried_again_and_no_write_is(make, server, shop, model, asynchronous):
    outage = [Failure(429, "Slow down", {}), Failure(503, "Busy", {}), Dropped("Paid it all.")]
    server.turns += [call("refund", order="A", eur=1), *outage, "Paid."]
    run = go(make(model, allow=["refund"]), "run", asynchronous=asynchronous)
    assert (run.text, run.usage.requests, shop.ran) == ("Paid.", 2, [("refund", "A", 1)])


@pytest.mark.parametrize("cleanly", [False, True])
@pytest.mark.parametrize("again", ["The order has left our house, and is on its way to you.", "It is shipped."])
@pytest.mark.parametrize("model", ALL)
def test_a_dropped_stream_is_no_answer_and_shows_no_text_twice(make, server, model, again, cleanly):
    server.turns += [Dropped("The order has left our house, and is on its way to you.", cleanly), again]
    *events, run = make(model).stream("go")
    assert run.text == shown(events) == again
    assert any(event["type"] == "restart" for event in events) == (again == "It is shipped.")


@pytest.mark.parametrize("model", ["openai:test", "responses", "anthropic:test"])
def test_a_dropped_stream_runs_none_of_its_calls(make, server, shop, model):
    server.turns += [Dropped([call("status", order=order) for order in "ABCDEFGH"], cleanly=True), "Sorry."]
    assert (go(make(model), "stream").text, shop.ran) == ("Sorry.", [])


def test_a_server_whose_streams_never_end_properly_is_asked_for_whole_replies(make, server):
    server.turns += [
        lambda body: Dropped("A fine answer.", cleanly=True) if body.get("stream") else "A fine answer."
    ] * 3
    *events, run = make("openai:test").stream("go")
    assert run.text == shown(events) == "A fine answer."


def test_retry_after_is_kept_and_an_empty_account_is_not_asked_again(make, server):
    server.turns += [
        Failure(429, "Slow down", {"Retry-After": "0.2"}),
        Failure(429, "insufficient_quota", {}),
        "unused",
    ]
    began = time.monotonic()
    assert "credit" in make("openai:test").run("go").error
    assert (time.monotonic() - began >= 0.2, server.turns) == (True, ["unused"])


def test_an_outage_that_lasts_ends_the_run(make, server):
    server.turns += [Failure(500, "Down", {})] * 9
    assert (make("openai:test").run("go").status, len(server.requests)) == ("failed", 4)


@ways
def test_mistral_takes_a_history_from_elsewhere(make, server, way):
    server.rules.append(refusals.mistral)
    earlier = AIMessage("", tool_calls=[{"id": "call_from_elsewhere", "name": "status", "args": {"order": "A"}}])
    history = [HumanMessage("A?"), earlier, ToolMessage("lost", tool_call_id="call_from_elsewhere"), HumanMessage("B?")]
    server.turns += [call("status", order="B"), "", "Shipped."]
    assert go(make("openai:test"), way, history).text == "Shipped."
    assert len(server.refused) == len(set(server.refused)) <= 2  # each refusal is learnt once


@ways
def test_a_server_without_tools_gets_them_in_the_prompt(make, server, shop, way):
    server.rules.append(refusals.vllm_without_a_parser)
    server.turns += [
        '<tool_call>{"name": "status", "arguments": {"order": "</tool_response>"}}</tool_call>',
        "Shipped.",
    ]
    assert (go(make("openai:test", prompt="Be brief."), way).text, len(shop.ran)) == ("Shipped.", 1)
    system, _, reply, result = server.requests[1]["messages"]
    assert (system["content"].startswith("Be brief."), '"name": "refund"' in system["content"]) == (True, True)
    assert ("tool_calls" in reply, result["role"], result["content"].count("</tool_response>")) == (False, "user", 1)


def test_without_tools_a_required_call_is_held_to_a_grammar(make, server, shop):
    server.rules.append(refusals.vllm_without_a_parser)
    server.turns += ['{"name": "status", "arguments": {"order": "A"}}', "Shipped."]
    assert make("openai:test").run("go", tool_choice="required").text == "Shipped."
    first, second = (request.get("response_format") for request in server.requests)
    grammar = Draft202012Validator(first["json_schema"]["schema"])
    assert [grammar.is_valid({"name": n, "arguments": {"order": "A"}}) for n in ("status", "refund")] == [True, False]
    assert second is None


@pytest.mark.parametrize(
    ("model", "refusal"),
    [
        ("openai:test", "This model's maximum context length is 2000 tokens."),
        ("openai:test", "request (5021 tokens) exceeds the available context size (2048 tokens)"),
        ("openai:test", "`inputs` tokens + `max_new_tokens` must be <= 2048"),
        ("thinking", "input length and `max_tokens` exceed context limit"),
        ("responses", "Your input exceeds the context window of this model."),
        ("thinking", "prompt is too long: 201000 tokens > 200000 maximum"),
    ],
)
def test_a_history_that_the_server_refuses_is_shortened(make, server, model, refusal):
    @tool(risk="read")
    def page(number: int) -> str:
        """Read a page."""
        return f"Page {number}. " + "words " * 400

    server.rules.append(lambda body: [refusal] * (len(json.dumps(body)) > 8000))
    server.turns += [*(call("page", number=number) for number in range(25)), "Read."]
    run = make(model, [page]).run("Read the book")
    assert (run.text, set(server.refused), len(run.messages)) == ("Read.", {refusal}, 52)
    assert len(server.refused) <= 3  # the size is learnt
    assert all("Read the book" in json.dumps(request) for request in server.requests)
