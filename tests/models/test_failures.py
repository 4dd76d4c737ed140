"""What is made of a server's error, in the shapes that servers give it."""

import json

import pytest
from langchain_openai import ChatOpenAI

from handrail import Agent
from handrail.base.errors import FinalAdvice, ModelRefused, ModelUnavailable
from handrail.testing import ScriptedModel, call
from support.chat_server import Failure, Stopped
from support.cloud import routes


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


GROQ = {"message": "Failed to call a function.", "type": "invalid_request_error", "code": "tool_use_failed"}


@routes
@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("openai:test", Failure(400, {"error": GROQ | {"failed_generation": "<function=status{"}}, in_stream=True)),
        ("openai:test", Stopped("", "function_call_filter: MALFORMED_FUNCTION_CALL")),
        ("ollama:test", Failure(500, "tool 'strict_context_length' not found", in_stream=True)),
    ],
    ids=["Groq", "Gemini", "Ollama"],
)
def test_a_call_that_the_server_could_not_parse_is_feedback(server, shop, route, model, reply):
    server.turns += [reply, call("status", order="A"), "Shipped."]
    assert route.run(route.agent(model, shop.tools)).text == "Shipped."
    assert "could not be read" in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("model", ["ollama:test", "openai:test"])
@pytest.mark.parametrize(
    ("said", "is_feedback"),
    [
        ("XML syntax error on line 3: element <parameter> closed by </function>", True),
        ("expected element type <function> but have <tool>", True),
        ("failed to parse JSON: invalid character '}' after object key", True),
        ("invalid character 'x' looking for beginning of value", True),
        ("mismatched arg_key and arg_value counts: 2 keys, 1 values", True),
        ("invalid tool call: no matching closing parenthesis", True),
        ("empty function name", True),
        ("parse Glimmer call to f: malformed ATEM parameter", True),
        ("llama runner process has terminated: exit status 2", False),
        ("an error was encountered while running the model: unexpected EOF", False),
    ],
)
def test_ollamas_parser_errors_are_feedback_and_its_outages_are_not(server, shop, model, said, is_feedback):
    error = said if model == "ollama:test" else {"message": said, "type": "api_error"}
    server.turns += [Failure(500, {"error": error}, {}), "Sorry."]
    assert Agent(model, shop.tools).run("go").text == "Sorry."
    assert (server.requests[0] != server.requests[1]) == is_feedback


@routes
@pytest.mark.parametrize(
    ("model", "reason", "shown"),
    [
        ("openai:test", "refusal", "Not this, ever"),
        ("openai:test", "content_filter", "content filter"),
        ("openai:test", "content_filter: MODEL_ARMOR", "model_armor"),
        ("openai:test", "ESCALATION", "escalation"),
        ("openai:gpt-5.6", "refusal", "Not this, ever"),
        ("openai:gpt-5.6", "content_filter", "content filter"),
        ("anthropic:test", "refusal", "Not this, ever. (cyber)"),
        ("anthropic:test", "schema_enforcement_failed", "schema_enforcement_failed"),
    ],
)
def test_a_refusal_ends_the_run_with_its_reason_and_no_call_runs(server, shop, route, model, reason, shown):
    server.turns += [Stopped([call("status", order=order) for order in "AB"], reason, "Not this, ever."), "unused"]
    run = route.run(route.agent(model, shop.tools))
    assert (run.status, run.calls, shop.ran, server.turns) == ("failed", [], [], ["unused"])
    assert shown in run.error
    assert run.resumable == ("Resume" in run.error) == (reason == "schema_enforcement_failed")


@routes
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("openai:gpt-5.6", "reasoning_deadline_exceeded"),
        ("openai:gpt-5.6", "max_messages"),
        ("anthropic:test", "server_timeout"),
        ("openai:test", "CONTINUATION"),
    ],
)
def test_a_reply_that_the_server_ended_early_counts_as_cut_off(server, shop, route, model, reason):
    def outcome(reason):
        server.turns[:] = [Stopped("The total is", reason), "The total is 12."]
        run = route.run(route.agent(model, shop.tools))
        return run.status, run.text, len(server.turns)

    assert outcome(reason) == outcome("length") != outcome(None)


def test_a_filter_that_leaves_no_message_is_a_refusal(server):
    server.turns.append(Failure(200, {"choices": [{"index": 0, "finish_reason": "content_filter: RECITATION"}]}))
    assert "recitation" in Agent("openai:test").run("go").error


def openrouter(code, raw):
    metadata = {"raw": raw, "provider_name": "Acme"}
    return {"error": {"code": code, "message": "Provider returned error", "metadata": metadata}}


MODERATED = {
    "message": "m requires moderation. Your input was flagged for violence",
    "metadata": {"flagged_input": "x"},
}


@pytest.mark.parametrize(
    ("status", "body", "shown", "resumable"),
    [
        (400, openrouter(400, json.dumps({"error": {"message": "top_k is too high"}})), "Acme: top_k is too", False),
        (429, openrouter(429, "Busy upstream"), "Acme: Busy upstream", True),
        (200, openrouter(400, {"detail": "top_k is too high"}), "Acme: top_k is too high", False),
        (200, {"choices": [openrouter(400, "Went away") | {"finish_reason": "error"}]}, "Acme: Went away", False),
        (403, {"error": MODERATED}, "refused: m requires moderation", False),
        (403, "Request blocked: a guardrail matched", "refused: Request blocked", False),
        (400, {"error": {"code": "content_filter", "message": "Filtered"}}, "refused: Filtered", False),
        (403, {"error": {"code": "misalignment_policy_violation", "message": "Stopped"}}, "refused: Stopped", False),
        (400, "Output blocked by content filtering policy", "refused: Output blocked", False),
        (400, "Your prompt was flagged as potentially violating our usage policy", "refused: Your prompt", False),
        (400, "maximum context length is 8 tokens", "Send less", False),
        (400, "Your credit balance is too low", "Add credit", True),
        (402, "Payment required", "Add credit", True),
        (400, "API key not valid. Please pass a valid API key.", "Check OPENAI_API_KEY", True),
        (503, "The content filter is down", "Resume", True),
    ],
)
def test_an_error_shows_its_cause_and_advises_a_resume_only_if_that_can_help(server, status, body, shown, resumable):
    server.turns.append(Failure(status, body))
    run = Agent("openai:test").run("go")
    assert (shown in run.error, run.resumable, len(server.requests)) == (True, resumable, 1)
    assert resumable or "resume" not in run.error.lower()


def test_whether_a_resume_can_help_does_not_depend_on_the_errors_words():
    script = [ModelUnavailable(f"The server says: {FinalAdvice.SEND_LESS}"), ModelRefused("No."), "ok"]
    agent = Agent(ScriptedModel(script))
    runs = [agent.run("go", thread="t"), agent.resume("t"), agent.get("t"), agent.resume("t")]
    assert [(run.status, run.resumable) for run in runs] == [
        ("failed", True),
        *[("failed", False)] * 2,
        ("done", False),
    ]


def test_a_model_on_openrouter_without_tools_gets_them_in_the_prompt(server, shop):
    server.turns += [Failure(404, "No endpoints found that support tool use."), "Hi."]
    assert Agent("openai:test", shop.tools).run("go").text == "Hi."
    assert "refund" in server.requests[1]["messages"][0]["content"]


@pytest.mark.parametrize(("headers", "status"), [({"retry-after": "0"}, "done"), ({}, "failed")])
def test_a_lack_of_credit_is_waited_out_only_if_the_server_names_a_time(server, headers, status):
    server.turns += [Failure(402, "This request would exceed your available credits.", headers), "Hi."]
    assert Agent("openai:test").run("go").status == status


def test_a_cloud_model_on_ollama_asks_for_a_sign_in(server):
    server.turns.append(Failure(401, {"error": "unauthorized", "signin_url": "https://ollama.com/connect"}))
    assert "`ollama signin`" in Agent("ollama:test").run("go").error
