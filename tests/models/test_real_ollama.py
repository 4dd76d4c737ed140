"""A real Ollama server, with the embedded model's weights."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import httpx
import pytest

from handrail import Agent
from handrail.models.local import DEFAULT, weights
from handrail.models.providers import default_model
from handrail.tools import calculate
from support.agents import Driver
from support.processes import free_port, program, until

pytestmark = pytest.mark.model
TEMPLATE = """<|im_start|>system
{{ if .Tools }}You can call these functions: <tools>{{ .Tools }}</tools>
Reply with calls in exactly this form: <tool_call>[{"name": "function", "arguments": {"argument": "value"}}]</tool_call>
{{- end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
The result is {{ .Content }}. Tell me in a plain sentence, without a call.<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ if .ToolCalls }}<tool_call>[{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{- end }}]</tool_call>{{ else }}{{ .Content }}{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""  # noqa: E501


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    ollama, folder, host = program("ollama"), tmp_path_factory.mktemp("ollama"), f"http://127.0.0.1:{free_port()}"
    env = os.environ | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "HOME": str(folder)}
    env["OLLAMA_MODELS"] = str(folder / "models")
    # Ollama does not follow the links that the hub's cache is made of.
    (folder / "weights").mkdir()
    for file in weights.find(DEFAULT).iterdir():
        shutil.copy(file, folder / "weights")
    settings = "PARAMETER temperature 0\nPARAMETER num_ctx 512\nPARAMETER num_predict 80\nPARAMETER stop <|im_end|>"
    (folder / "Modelfile").write_text(f'FROM ./weights\nTEMPLATE """{TEMPLATE}"""\n{settings}')
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([ollama, "serve"], env=env, stdout=log, stderr=log, start_new_session=True)

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(host).is_success

    try:
        until(ready)
        subprocess.run([ollama, "create", "-q", "q8_0", "smol"], cwd=folder, env=env, check=True, capture_output=True)
        yield host
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def host(running, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", running)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_it_calls_a_tool_and_answers(asynchronous):
    agent = Driver(Agent("ollama:smol", [calculate]), None, asynchronous)
    *events, run = agent.stream("What is 1234 times 5678?")
    assert (run.status, run.calls[0].result) == ("done", "7006652")
    assert "7006652" in "".join(event["text"] for event in events if event["type"] == "text").replace(",", "")
    assert run.usage.input_tokens > 0


def test_it_is_found_as_the_default_model():
    assert default_model() == "ollama:smol:latest"


def test_an_unknown_model_and_a_history_that_does_not_fit_name_the_fix():
    assert "ollama pull missing" in Agent("ollama:missing").run("Hi").error
    assert "larger context" in Agent("ollama:smol").run("word " * 2000).error
