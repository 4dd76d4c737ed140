"""A real Ollama server, with the embedded model's weights under several templates."""

import os
import re
from typing import Annotated, Any

import httpx
import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_ollama import ChatOllama
from ollama import ResponseError
from pydantic import BaseModel, Field

from handrail import Agent, tool
from handrail.models.parsing import repetition
from handrail.models.providers import default_model, ollama
from handrail.tools import calculate
from support.agents import Driver

pytestmark = pytest.mark.model
CALL = '{"name": "function", "arguments": {"argument": "value"}}'
TURNS = """{{ range .Messages }}{{ if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
{{ .Content }} Tell me in a plain sentence, without a call.<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{- end }}</tool_call>{{ else }}{{ .Content }}{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""  # noqa: E501


def with_tools(form):
    """Like the template in Ollama's library, it drops the system prompt when there are tools."""
    tools = f"You can call these functions: <tools>{{{{ .Tools }}}}</tools>\nReply in exactly this form: {form}"
    return "<|im_start|>system\n{{ if .Tools }}" + tools + "{{ else }}{{ .System }}{{ end }}<|im_end|>\n" + TURNS


MODELS = {
    "toolless": (
        "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n",
        512,
    ),
    "native": (with_tools(f"<tool_call>{CALL}</tool_call>"), 512),
    "steered": (with_tools(f"<tool_call>[{CALL}]</tool_call>"), 4096),
    "forgetful": (
        re.sub(r"{{ if .ToolCalls.*?else }}({{ .Content }}){{ end }}", r"\1", with_tools(CALL), flags=re.S),
        512,
    ),
    "unsized": (with_tools(f"<tool_call>{CALL}</tool_call>"), None),
}


class Place(BaseModel):
    city: Annotated[str, Field(max_length=41, pattern=r"^\D+$")]


class Answer(BaseModel):
    capital: Place


@tool(risk="read")
def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return "cloudy"


@tool(risk="read")
def visit(place: Place, note: Any = None) -> str:
    """Plan a visit."""
    return "planned"


@pytest.fixture(scope="module")
def running(ollama_host):
    for name, (template, context) in MODELS.items():
        parameters = {
            "temperature": 0,
            "num_ctx": context,
            "num_predict": 200 if name == "steered" else 80,
            "stop": ["<|im_end|>"],
        }
        parameters = {key: value for key, value in parameters.items() if value is not None}
        if hasattr(os, "sched_getaffinity") and (cores := len(os.sched_getaffinity(0))) < os.cpu_count():
            parameters["num_thread"] = cores  # or Ollama starts a thread for each core, and they wait for each other
        body = {"model": name, "from": "weights", "template": template, "parameters": parameters, "stream": False}
        httpx.post(f"{ollama_host}/api/create", json=body, timeout=60).raise_for_status()
    return ollama_host


@pytest.fixture(autouse=True)
def host(running, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", running)


@pytest.mark.parametrize(("model", "asynchronous"), [("native", False), ("native", True), ("steered", True)])
def test_it_calls_a_tool_and_streams_the_answer(model, asynchronous):
    agent = Driver(Agent(f"ollama:{model}", [calculate]), None, asynchronous)
    *events, run = agent.stream("What is 1234 times 5678?", tool_choice="calculate" if model == "native" else None)
    texts = [event["text"] for event in events if event["type"] == "text"]
    assert (run.status, run.calls[0].result, len(texts) > 1) == ("done", "7006652", True)
    assert "7006652" in "".join(texts).replace(",", "")
    assert run.usage.input_tokens > 0


def test_a_steered_model_calls_two_tools_at_once_and_none_for_a_greeting():
    chat = ollama.adopt(ChatOllama(model="steered")).bind_tools([calculate.definition, get_weather.definition])
    reply = chat.invoke("What is the weather in Oslo? Also calculate 12 * 34.")
    assert [call["name"] for call in reply.tool_calls] == ["get_weather", "calculate"]
    greeting = chat.invoke("Good morning! Who are you?")
    assert (greeting.tool_calls, bool(greeting.text), "cannot be answered" in greeting.text) == ([], True, False)


def test_a_steered_model_writes_umlauts_as_they_were_typed():
    chat = ollama.connect("steered").bind_tools([get_weather.definition], tool_choice="any")
    assert chat.invoke("Wetter in Mönchengladbach").tool_calls[0]["args"] == {"city": "Mönchengladbach"}


@pytest.mark.parametrize("model", ["steered", "native", "toolless"])
def test_an_output_is_written_under_a_grammar_that_the_server_takes(model):
    run = Agent(f"ollama:{model}").run("What is the capital of France?", output=Answer)
    assert run.output == Answer(capital=Place(city="Paris"))


def test_the_prompt_the_whole_schema_and_a_results_status_get_through_the_template(running):
    chat = ollama.connect("native")
    call = AIMessage("", tool_calls=[{"name": "visit", "args": {}, "id": "1"}])
    result = ToolMessage("Closed.", tool_call_id="1", name="visit", status="error")
    history = [SystemMessage("Talk like a pirate."), HumanMessage("Go"), call, result]
    body = chat._body(history, **chat.bind_tools([visit.definition]).kwargs) | {"_debug_render_only": True}
    prompt = httpx.post(f"{running}/api/chat", json=body, timeout=60).json()["_debug_info"]["rendered_template"]
    assert all(part in prompt for part in ("Talk like a pirate.", "maxLength", "41", "visit did not succeed"))


def test_a_template_that_drops_calls_is_noticed_before_the_first_request():
    assert [ollama.connect(name)._lacks_tools for name in ("native", "forgetful")] == [False, True]


def test_the_servers_own_context_length_holds():
    chat = ollama.connect("unsized")
    assert (chat.num_ctx, chat.profile["max_input_tokens"]) == (None, 768)
    with pytest.raises((ResponseError, ContextOverflowError), match="context length"):
        chat.invoke("word " * 800)


def test_the_tokens_of_a_call_are_seen_while_the_server_holds_it_back(monkeypatch):
    monkeypatch.setattr(repetition, "watch", (tokens := []).append)
    reply = ollama.connect("native").bind_tools([get_weather.definition]).invoke("Call get_weather for Rome.")
    assert (reply.tool_calls[0]["name"], "logprobs" in reply.response_metadata) == ("get_weather", False)
    assert "Rome" in "".join(tokens)


def test_a_forced_call_is_made_even_for_a_greeting():
    chat = ollama.connect("native").bind_tools([get_weather.definition, visit.definition], tool_choice="visit")
    [call] = chat.invoke("Hello from Rome!").tool_calls
    assert (call["name"], list(call["args"]["place"])) == ("visit", ["city"])


def test_it_is_found_as_the_default_model():
    assert default_model() in [f"ollama:{name}:latest" for name in MODELS if name != "toolless"]


def test_the_server_drops_nothing_when_the_context_is_full():
    assert ollama.connect("native").invoke("word " * 470 + "Tell a story.").response_metadata["eval_count"] < 50
    with pytest.raises(ContextOverflowError):
        ollama.connect("steered").invoke("word " * 5000)


def test_an_unknown_model_and_a_history_that_does_not_fit_name_the_fix():
    assert "ollama pull missing" in Agent("ollama:missing").run("Hi").error
    assert "larger context" in Agent("ollama:native").run("word " * 2000).error
