"""What is made of a server's error, in the shapes that servers give it."""

import pytest
from langchain_openai import ChatOpenAI

from handrail import Agent
from handrail.testing import call
from support.chat_server import Failure


@pytest.mark.parametrize(
    "body",
    [
        {"error": "No such route"},
        {"detail": "No such route"},
        {"message": {"detail": [{"loc": ["body"], "msg": "No such route", "input": "a private request"}]}},
    ],
)
def test_the_servers_words_are_shown_but_not_what_it_echoes(server, body):
    server.turns.append(Failure(422, body))
    error = Agent("openai:test").run("go").error
    assert ("No such route" in error, "private" in error) == (True, False)


def test_a_refusal_is_read_from_a_nested_body(server):
    body = {"message": {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]}}
    server.turns += [Failure(422, body), "ok"]
    assert list(Agent("openai:test").stream("go"))[-1].text == "ok"
    assert ["stream_options" in request for request in server.requests] == [True, False]


def test_a_feature_is_given_up_for_good_only_if_that_helped(server, shop):
    agent = Agent("openai:test", shop.tools)
    server.turns += [Failure(400, "Your plan has a strict limit")] * 2 + ["ok"]
    assert [agent.run("go").status for _ in range(2)] == ["failed", "done"]
    assert ["strict" in request["tools"][0]["function"] for request in server.requests] == [True, False, True]


@pytest.mark.parametrize(
    "failure",
    [
        Failure(200, {"error": {"code": 502, "message": "Upstream failed"}}),
        Failure(429, "Too many requests in memory", {}),
        Failure(500, "Could not set up the context window", {}),
    ],
)
def test_a_passing_failure_is_tried_again_unchanged(server, failure):
    server.turns += [failure, "ok"]
    assert Agent("openai:test").run("go").text == "ok"
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize("responses", [False, True])
@pytest.mark.parametrize("arguments", ["5", "[1]", '"A"'])
def test_arguments_that_are_no_object_go_back_to_the_model(server, shop, arguments, responses):
    server.turns += [call("status", arguments), "Sorry."]
    model = ChatOpenAI(model="test", api_key="none", use_responses_api=responses)
    assert (Agent(model, shop.tools).run("go").text, shop.ran) == ("Sorry.", [])


@pytest.mark.parametrize(
    "arguments", ['"{\\"order\\": \\"A\\"}"', {"order": "A"}], ids=["encoded twice", "not encoded"]
)
def test_arguments_in_another_encoding_run(server, shop, arguments):
    server.turns += [type(call("status"))("status", arguments), "ok"]
    assert (Agent("openai:test", shop.tools).run("go").text, shop.ran) == ("ok", [("status", "A")])


def test_a_key_that_was_given_in_code_stays_out_of_the_error(server):
    server.turns.append(Failure(401, "Wrong: given-in-code-4711"))
    error = Agent(ChatOpenAI(model="test", api_key="given-in-code-4711")).run("go").error
    assert ("Wrong" in error, "4711" in error) == (True, False)
