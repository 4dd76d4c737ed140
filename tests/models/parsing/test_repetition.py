"""A model that repeats itself without end is stopped and told so. An honest long reply is not."""

import json
import random
import time
from pathlib import Path

import httpx2
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from handrail import Agent
from handrail.models.failures import backoff
from handrail.models.parsing import repetition
from handrail.models.parsing.repetition import MIN_SPAN, EndlessRepetition, RepetitionGuard, stopped_reply
from handrail.models.providers import slow_replies
from handrail.prompts import render
from handrail.testing import call
from support.agents import Driver
from support.chat_server import CutOff, Failure
from support.local_servers import Endless, as_local

ROW = "widget,0,0.00,none\n"


@pytest.fixture
def local(server):
    return as_local(server)


def stopped_at(text, history=(), channel="text", size=4):
    guard = RepetitionGuard([HumanMessage(m) if isinstance(m, str) else m for m in history])
    for start in range(0, len(text), size):
        try:
            guard.feed(channel, text[start : start + size])
        except EndlessRepetition:
            return start
    return None


@pytest.mark.parametrize("seed", range(20))
def test_any_loop_is_stopped_soon_after_it_begins(seed):
    rng = random.Random(seed)
    lead, unit = ("".join(rng.choices("ab ü\n", k=rng.choice([1, 7, 60, 900, 3500]))) for _ in range(2))
    at = stopped_at(lead + unit * (40_000 // len(unit)), size=rng.randint(1, 40))
    assert MIN_SPAN <= at <= len(lead) + max(MIN_SPAN + len(unit), 5 * len(unit)) + 600


@pytest.mark.parametrize(
    ("history", "text"),
    [
        (["A table, please."], "".join(f"| {n} | widget | 0 | none |\n" for n in range(2000))),
        (["Write the module."], Path(repetition.__file__).read_text() * 3),
        (["A grid."], "".join("0," * 400 + f"{n}\n" for n in range(40))),
        (["A CSV with 2,000 equal rows."], ROW * 2000),
        (["Schreibe 1500 gleiche Zeilen."], ROW * 1600),
        (
            ["Show it as a table.", ToolMessage(json.dumps(ROW * 900), tool_call_id="1")],
            "| widget | 0 | none |\n" * 900,
        ),
        (["Five hundred rows.", stopped_reply().message], ROW * 500),
        (["Two thousand rows.", stopped_reply().message], "Here are 2000 rows:\n" + ROW * 2000),
    ],
    ids=lambda value: str(len(value)),
)
def test_an_honest_long_reply_passes(history, text):
    assert stopped_at(text, history) is None


@pytest.mark.parametrize(
    ("request_", "channel", "most"),
    [("300 rows.", "text", 8000), ("300 rows.", "reasoning", 3600), ("Order 88213456, on 2027-01-02.", "text", 3600)],
)
def test_a_number_in_the_request_allows_no_more_than_it_names(request_, channel, most):
    assert stopped_at(ROW * 3000, [request_], channel) < most


def model_for(server, provider, by_name):
    if by_name:
        return f"{provider}:test"
    if provider == "ollama":
        return ChatOllama(model="test")
    return ChatOpenAI(model="test", api_key="none", base_url=f"{server.url}/v1")


def finished(driver, method):
    return driver.run("Where is A?") if method == "run" else [*driver.stream("Where is A?")][-1]


@pytest.mark.parametrize("part", ["text", "reasoning", "arguments"])
@pytest.mark.parametrize(("provider", "method"), [("ollama", "run"), ("ollama", "stream"), ("openai", "stream")])
@pytest.mark.parametrize(("by_name", "asynchronous"), [(True, False), (False, True)])
def test_a_loop_is_hung_up_on_and_the_model_is_told(local, shop, part, provider, method, by_name, asynchronous):
    local.turns = [loop := Endless(part), "Shipped."]
    run = finished(Driver(Agent(model_for(local, provider, by_name), shop.tools), None, asynchronous), method)
    assert (run.text, shop.ran, loop.hung_up.wait(10)) == ("Shipped.", [], True)
    assert local.requests[-1]["messages"][-1]["content"] == render("feedback/endless")
    assert loop.unit not in json.dumps(local.requests[-1])


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(slow_replies, "WHOLE_REPLY_TIMEOUT", httpx2.Timeout(0.3, connect=10))


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("by_name", [True, False])
def test_a_whole_reply_that_takes_long_is_asked_for_as_a_stream(local, shop, impatient, by_name, asynchronous):
    local.turns = [*(loops := [Endless(), Endless("arguments")]), "Shipped."]
    run = Driver(Agent(model_for(local, "openai", by_name), shop.tools), None, asynchronous).run("Where is A?")
    assert (run.text, [loop.hung_up.wait(10) for loop in loops]) == ("Shipped.", [True, True])
    assert [bool(request.get("stream")) for request in local.requests] == [False, True, True]
    assert local.requests[-1]["messages"][-1]["content"] == render("feedback/endless")


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_slow_request_with_a_key_is_sent_once_and_later_ones_are_streamed(
    local, shop, impatient, monkeypatch, asynchronous
):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-a-paid-gateway")
    monkeypatch.setattr(slow_replies, "SLOW_SECONDS", 0.3)
    local.turns = [lambda body: time.sleep(0.5) or call("status", order="A"), Endless(), "Shipped."]
    run = Driver(Agent("openai:test", shop.tools), None, asynchronous).run("Where is A?")
    assert (run.text, shop.ran) == ("Shipped.", [("status", "A")])
    assert [bool(request.get("stream")) for request in local.requests] == [False, True, True]


def test_only_hosts_of_a_private_network_count_as_self_hosted():
    own = ["localhost", "127.0.0.1", "::1", "192.168.1.7", "gpu-box", "host.docker.internal"]
    hosted = ["api.openai.com", "openrouter.ai", "local.example.com", "8.8.8.8"]
    assert list(filter(slow_replies.is_self_hosted, own + hosted)) == own


def test_a_server_that_refused_stream_options_gets_no_trace_of_them_in_a_whole_request(local):
    local.turns = [Failure(400, "Unknown parameter: stream_options"), "One.", "Two."]
    agent = Agent("openai:test")
    assert ([*agent.stream("Hi")][-1].text, agent.run("Hi").text) == ("One.", "Two.")
    assert [name for name in local.requests[-1] if name.startswith("stream_")] == []


def test_a_slow_server_that_cannot_stream_gets_its_full_time(local, impatient):
    local.turns = [Endless(), Failure(400, "Streaming is not supported."), "Shipped."]
    assert Agent("openai:test").run("Where is A?").text == "Shipped."
    assert [bool(request.get("stream")) for request in local.requests] == [False, True, False]


def test_a_request_that_timed_out_after_minutes_is_not_sent_again():
    assert backoff(httpx2.ReadTimeout("timed out"), 0, spent=600) is None
    assert backoff(httpx2.ConnectTimeout("timed out"), 0, spent=10) is not None


def test_the_streamed_text_of_a_loop_is_taken_back(local):
    local.turns = [Endless(), "Shipped."]
    *events, _ = Agent("openai:test").stream("Where is A?")
    after = events[[event["type"] for event in events].index("restart") :]
    assert "".join(event["text"] for event in after if event["type"] == "text") == "Shipped."


def test_a_model_that_always_loops_ends_the_run(local):
    local.turns = [Endless() for _ in range(5)]
    run = Agent("ollama:test").run("Where is A?")
    assert (run.status, "repeating itself" in run.error, len(local.requests)) == ("limit", True, 4)


def test_ollamas_own_stop_after_equal_tokens_is_feedback(local):
    local.turns = [Endless(unit="!", ends_after=31), "Shipped."]
    assert Agent("ollama:test").run("Where is A?").text == "Shipped."
    assert local.requests[-1]["messages"][-1]["content"] == render("feedback/endless")


def test_a_loop_that_ended_at_the_token_limit_stays_out_of_the_history(local):
    local.turns = [CutOff(ROW * 400), "Shipped."]
    assert Agent("openai:test").run("Where is A?").text == "Shipped."
    assert "widget" not in json.dumps(local.requests[-1])


@pytest.mark.parametrize("provider", ["ollama", "openai"])
def test_equal_rows_that_were_asked_for_reach_the_tool(local, shop, provider):
    local.turns = [call("status", order=ROW * 200), "Done."]
    *_, run = Agent(f"{provider}:test", shop.tools).stream("Look up 200 equal rows.")
    assert (run.text, shop.ran) == ("Done.", [("status", ROW * 200)])
