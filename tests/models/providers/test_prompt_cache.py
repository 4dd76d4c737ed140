"""A provider's cache holds only while each request begins with the one before, in the same order of keys."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage

from handrail import Agent
from handrail.models.providers import openai
from handrail.testing import call

MARK = ', "cache_control": {"type": "ephemeral"}'
NAMES = ["openai:test", "anthropic:test", "ollama:test"]


def text_of(request):
    """The settings, tools and prompt, and then the history, left open at its end."""
    history = "input" if "input" in request else "messages"
    fixed = {name: value for name, value in request.items() if name not in (history, "stream", "stream_options")}
    return json.dumps([fixed, *request[history]]).replace(MARK, "").rstrip("]}")


def assert_each_extends_the_last(requests):
    for before, after in pairwise(map(text_of, requests)):
        assert after[: len(before)] == before
        assert len(after) > len(before)


@pytest.mark.parametrize("name", [*NAMES, "responses"])
def test_a_request_begins_with_the_one_before_through_errors_approvals_turns_and_a_reload(server, shop, tmp_path, name):
    def agent():
        responses = name == "responses" and openai.connect("test").model_copy(update={"use_responses_api": True})
        return Agent(responses or name, shop.tools, store=tmp_path / "shop.db")

    server.turns += [["Looking.", call("status", order="Köln"), call("status", order="B")], call("status", nr=1)]
    server.turns += [*[call("status", order="B")] * 3, call("refund", eur=5.0, order="B"), call("erase", order="B")]
    server.turns += ["Refunded.", "", call("status", order="C"), "Shipped."]
    run = agent().run("Refund B.")
    run = agent().approve(run.pending[0].id, args={"eur": 4})
    run = agent().reject(run.pending[0].id, "Keep it.")
    *_, run = agent().stream("And C?", thread=run.thread)
    assert (run.text, len(server.requests)) == ("Shipped.", 11)
    assert_each_extends_the_last(server.requests)
    assert run.usage.cached_tokens == (0 if name == "ollama:test" else 12)  # Ollama does not say


@pytest.mark.slow
def test_a_request_begins_with_the_one_that_another_process_sent(server, tmp_path):
    script = f"""
from handrail import Agent
from handrail.tools import builtin
from support.agents import Shop
for name in {NAMES}:
    assert Agent(name, [*Shop().tools, *builtin()], store="shop.db").run("Where is A?", thread=name).text == "Shipped."
"""
    server.turns += [call("status", order="A"), "Shipped."] * 2 * len(NAMES)
    server.models["test"]["model_info"]["llama.context_length"] = 32768
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(Path(__file__).parents[2])}
        subprocess.run([sys.executable, "-c", script], env=env, cwd=tmp_path, check=True)
    for first in range(0, 2 * len(NAMES), 2):
        assert_each_extends_the_last([server.requests[first + offset] for offset in (0, 1, 6, 7)])


def test_anthropic_is_told_to_cache_the_tools_the_prompt_and_the_last_two_requests(server, shop):
    server.turns += [call("status", order="A"), [call("status", order=str(n)) for n in range(25)], "Shipped."]
    run = Agent("anthropic:test", shop.tools).run("go")
    last = server.requests[-1]
    ends = [last["tools"], last["system"], last["messages"][-3]["content"], last["messages"][-1]["content"]]
    assert [blocks[-1]["cache_control"] for blocks in ends] == [{"type": "ephemeral"}] * 4
    assert json.dumps(last).count("cache_control") == 4
    assert "cache_control" not in json.dumps(run.to_dict())


@pytest.mark.parametrize("where", ["model", "message"])
def test_cache_points_of_the_user_are_the_only_ones(server, shop, where):
    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    model = ChatAnthropic(model="test", model_kwargs=mark if where == "model" else {})
    message = HumanMessage([{"type": "text", "text": "go", **(mark if where == "message" else {})}])
    server.turns += ["Done."]
    assert Agent(model, shop.tools).run(message).text == "Done."
    assert json.dumps(server.requests[0]).count("cache_control") == 1
