"""A real llama.cpp server: with a chat template that shows all, one that drops tools, and one that drops calls."""

import json
import re
import subprocess
from contextlib import suppress

import httpx
import httpx2
import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from handrail import Agent, tool
from handrail.models import providers
from handrail.tools import calculate
from support.processes import free_port, program, until

pytestmark = pytest.mark.model
TEMPLATE = """\
<|im_start|>system
{{ messages[0].content }}{% if tools %}

You can call these tools:
<tools>
{% for tool in tools %}{{ tool.function | tojson }}
{% endfor %}</tools>
To call a tool, reply with this and nothing else, once for each call:
<tool_call>{"name": "the name", "arguments": {"an argument": "its value"}}</tool_call>
Then wait for the results. If no tool is needed, answer in plain text.{% endif %}<|im_end|>
{% for message in messages[1:] %}
{%- if message.role == "tool" %}<|im_start|>user
The result is {{ message.content }}. Tell me in a plain sentence, without a call.
{%- else %}<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>{"name": "{{ call.function.name }}", "arguments": \
{{ call.function.arguments | tojson }}}</tool_call>{% endfor %}
{%- endif %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
TEMPLATES = {"native": TEMPLATE, "forgetful": re.sub(r"{%- for call.*?endfor %}", "", TEMPLATE, flags=re.S)}


class Place(BaseModel):
    city: str


class Answer(BaseModel):
    capital: Place


@pytest.fixture(scope="module", params=["native", "dropped", "forgetful"])
def running(request, gguf, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("llama"), free_port()
    (folder / "tools.jinja").write_text(TEMPLATES.get(request.param, ""))
    options = ["--ctx-size", "2000", "--parallel", "1", "--temp", "0", "--n-predict", "80"]
    options += ["--chat-template-file", folder / "tools.jinja"] * (request.param in TEMPLATES)
    command = [program("llama-server"), "--model", gguf, "--host", "127.0.0.1", "--port", str(port), *options]

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            until(ready, 180)
            capabilities = httpx.get(f"http://127.0.0.1:{port}/props").json()["chat_template_caps"]
            assert capabilities["supports_tool_calls"] == (request.param == "native")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture
def smol(running, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", running)
    return Agent("openai:smol", [calculate], max_steps=4)


def test_it_calls_a_tool_and_streams_only_the_answer(smol):
    *events, run = smol.stream("What is 1234 times 5678?")
    assert (run.status, run.calls[0].result, run.usage.cached_tokens > 0) == ("done", "7006652", True)
    assert "".join(event["text"] for event in events if event["type"] == "text") == run.text
    assert "7006652" in run.text.replace(",", "")


def test_the_model_is_shown_the_write_that_it_has_made(running):
    @tool(risk="write")
    def add_note(text: str) -> str:
        """Save a note."""
        return "saved"

    sent = []
    http = httpx2.Client(event_hooks={"request": [lambda request: sent.append(json.loads(request.content))]})
    model = ChatOpenAI(model="smol", base_url=running, api_key="none", http_client=http)
    run = Agent(model, [add_note], allow=["add_note"], max_steps=2).run("Save the note: milk", tool_choice="add_note")
    assert run.calls[0].status == "done"
    prompt = httpx.post(f"{running.removesuffix('/v1')}/apply-template", json=sent[-1]).json()["prompt"]
    assert "add_note" in prompt.partition("<|im_start|>assistant")[2].partition("<|im_end|>")[0]


@pytest.mark.parametrize("running", ["dropped"], indirect=True)
def test_it_can_be_steered(smol, monkeypatch):
    monkeypatch.setenv("HANDRAIL_STEERING", "on")  # by default, a context this short rules it out
    reply = providers.connect("openai:smol").bind_tools([calculate.definition], tool_choice="any").invoke("12 * 34?")
    assert (reply.tool_calls[0]["name"], list(reply.response_metadata["step_notes"])) == ("calculate", ["thought"])


def test_a_forced_choice_holds(smol):
    assert smol.run("Two plus two?", tool_choice="calculate").calls[0].tool == "calculate"


def test_output_is_an_object(smol):
    run = smol.run("What is the capital of France?", output=Answer, tool_choice="none")
    assert run.output == Answer(capital=Place(city="Paris"))


def test_an_old_message_that_does_not_fit_is_left_out_and_a_new_one_names_the_fix(smol):
    run = smol.run("word " * 3000)
    assert "larger context" in run.error
    run = smol.run("Say hello.", thread=run.thread, tool_choice="none")
    assert (run.status, run.steps[0].shortened) == ("done", True)
