"""Ollama's context length, and chat templates that drop calls, against stand-ins."""

import json

import pytest
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from handrail import Agent
from handrail.models.providers import ollama
from handrail.testing import call
from handrail.tools import calculate
from support.local_servers import as_local
from support.steering import replies


@pytest.fixture
def local(server, monkeypatch):
    monkeypatch.delenv("OLLAMA_CONTEXT_LENGTH", raising=False)
    return as_local(server)


@pytest.mark.parametrize(
    ("of_server", "of_modelfile", "given", "window", "asked"),
    [
        (4096, None, None, 16384, 16384),
        (65536, None, None, 65536, None),
        (2048, None, None, 2048, None),
        (65536, 8000, None, 8000, 8000),
        (65536, 8000, 40000, 40000, 40000),
        (4096, None, 10**6, 131072, 10**6),
    ],
)
@pytest.mark.parametrize("by_name", [True, False])
def test_the_users_own_context_length_holds(local, of_server, of_modelfile, given, window, asked, by_name):
    local.context_length, local.turns = of_server, ["Hi"]
    local.models["test"]["parameters"] = f"num_ctx   {of_modelfile}" if of_modelfile else ""
    chat = ollama.connect("test", given) if by_name else ollama.adopt(ChatOllama(model="test", num_ctx=given))
    chat.invoke("Hi")
    [sent] = local.requests
    assert (chat.profile["max_input_tokens"], sent["options"].get("num_ctx")) == (window, asked)
    assert (sent["truncate"], sent["shift"]) == (False, False)


def test_an_agents_window_is_asked_for_a_model_that_was_passed_in(local):
    local.turns = ["Hi"]
    Agent(ChatOllama(model="test"), context_window=40000).run("Hi")
    assert local.requests[0]["options"]["num_ctx"] == 40000


def test_the_variable_tells_a_chosen_4096_from_the_default(local, monkeypatch):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "4096")
    assert ollama.connect("test").profile["max_input_tokens"] == 4096


def test_a_length_that_another_client_loaded_is_not_taken_for_the_servers(local):
    local.context_length, local.loaded = 65536, {"test": 512}
    assert ollama.connect("test").profile["max_input_tokens"] == 65536


@pytest.mark.parametrize(("of_server", "loads"), [(4096, 2), (65536, 1)])
def test_a_second_process_does_not_load_the_model_again(local, of_server, loads):
    local.context_length, local.turns = of_server, ["Hi", "Hi"]
    assert [Agent("ollama:test").run("Hi").text for _ in range(2)] == ["Hi", "Hi"]
    assert local.loads == loads


@pytest.mark.parametrize(
    ("name", "more"), [("big", {"remote_host": "https://ollama.com:443"}), ("big:cloud", {}), ("big:120b-cloud", {})]
)
def test_a_cloud_model_gets_its_whole_context(local, name, more):
    local.models[name], local.turns = local.models["test"] | more, ["Hi"]
    assert Agent(f"ollama:{name}").run("word " * 50_000).text == "Hi"
    assert "num_ctx" not in local.requests[0]["options"]


def without_calls(body):
    return json.dumps([body["tools"], [message["content"] for message in body["messages"]]])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("by_name", [True, False])
def test_a_reply_under_a_template_that_drops_calls_is_asked_for_again_with_calls_as_text(
    local, shop, by_name, streamed
):
    local.fingerprint, local.template = "b7000-3c585b3", without_calls
    written = '<tool_call>{"name": "refund", "arguments": {"order": "A", "eur": 5}}</tool_call>'
    local.turns = [call("refund", order="B", eur=5), written, "Done."]
    model = "openai:test" if by_name else ChatOpenAI(model="test", api_key="none", base_url=f"{local.url}/v1")
    agent = Agent(model, shop.tools, allow=["refund"])
    run = [*agent.stream("Refund A.")][-1] if streamed else agent.run("Refund A.")
    assert (run.text, shop.ran) == ("Done.", [("refund", "A", 5)])
    assert '"refund"' in local.requests[-1]["messages"][-2]["content"]


def test_a_template_that_shows_calls_keeps_native_tools(local, shop):
    local.fingerprint, local.turns = "b7000-3c585b3", [call("status", order="A"), "Shipped."]
    assert Agent("openai:test", shop.tools).run("A?").text == "Shipped."
    assert ["tools" in request for request in local.requests] == [True, True]


@pytest.mark.parametrize(
    ("meta", "setting", "steered"),
    [
        ({"n_params": 3e9, "n_ctx": 4096}, "auto", True),
        ({"n_params": 3e9, "n_ctx": 4096}, "off", False),
        ({"n_params": 3e9, "n_ctx": 1024}, "auto", False),
        ({"n_params": 8e9, "n_ctx": 4096}, "auto", False),
        (None, "auto", False),
        (None, "on", True),
    ],
)
def test_a_small_model_on_llama_cpp_is_steered_unless_the_user_says_otherwise(
    local, monkeypatch, meta, setting, steered
):
    monkeypatch.setenv("HANDRAIL_STEERING", setting)
    local.meta, local.turns = meta, [replies("Hi") if steered else "Hi"]
    run = Agent("openai:test", [calculate]).run("Hello")
    assert (run.text, run.error) == ("Hi", None)
    assert ("response_format" in local.requests[0], "tools" in local.requests[0]) == (steered, not steered)
