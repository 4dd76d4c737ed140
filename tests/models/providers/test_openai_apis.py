"""GPT-5.6 and later take tools on Responses, or on Chat Completions with reasoning off."""

import json

import pytest

from handrail import Agent
from handrail.testing import call
from support import refusals
from support.cloud import chat_model, routes

models = pytest.mark.parametrize("model", ["openai:gpt-5.6", "openai:gpt-6"])


@routes
@models
def test_tools_go_through_responses_with_the_reasoning_kept(server, shop, route, model):
    server.turns += [call("status", order="A"), "Shipped."]
    assert route.run(route.agent(model, shop.tools)).text == "Shipped."
    assert (refusals.ENCRYPTED in json.dumps(server.requests[1]["input"]), len(server.refused) <= 1) == (True, True)


@routes
@models
def test_a_server_without_responses_is_asked_with_reasoning_off(server, shop, route, model):
    server.missing.add("/v1/responses")
    server.turns += [call("status", order="A"), "Shipped."]
    assert route.run(route.agent(model, shop.tools)).text == "Shipped."
    assert ([request["reasoning_effort"] for request in server.requests], len(server.refused)) == (["none"] * 2, 1)


def test_a_new_agent_finds_responses_again_and_nothing_is_stored_there(server, shop, tmp_path):
    server.turns += [["Paying.", call("refund", order="A", eur=1)], "Paid."]
    first, second = (Agent("openai:gpt-5.6", shop.tools, store=tmp_path / "db") for _ in range(2))
    assert second.approve(first.run("go").pending[0].id).text == "Paid."
    assert refusals.ENCRYPTED in json.dumps(server.requests[1])
    assert [request["store"] for request in server.requests] == [False, False]


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({"reasoning_effort": "high"}, {"reasoning": {"effort": "high"}}),
        ({"use_responses_api": False}, {"reasoning_effort": "none"}),
        ({"seed": 7}, {"reasoning_effort": "none", "seed": 7}),  # which Responses does not have
    ],
)
def test_the_users_settings_hold(server, shop, options, sent):
    server.turns.append("Hi.")
    assert Agent(chat_model("openai:gpt-5.6", **options), shop.tools).run("go").text == "Hi."
    assert server.requests[0] | sent == server.requests[0]


def test_an_effort_that_the_user_set_is_never_lowered(server, shop):
    server.missing.add("/v1/responses")
    run = Agent(chat_model("openai:gpt-5.6", reasoning_effort="high"), shop.tools).run("go")
    assert ("set reasoning_effort to 'none'" in run.error, server.requests) == (True, [])
