"""Cases on their way through the real graph."""

import os
from datetime import datetime
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from handrail import Agent, Effect, tool
from handrail.evaluation import Rate, evaluate, load_cases
from handrail.testing import ScriptedModel, call

TOUCHED = []


@tool(
    risk="destructive",
    ask_if=lambda: TOUCHED.append("ask_if"),
    preview=lambda: TOUCHED.append("preview"),
    effect=lambda: TOUCHED.append("effect") or Effect(),
)
def refund(order: str, eur: float, cash: bool = False, at: datetime | None = None):
    """Pay money back to the customer."""
    TOUCHED.append("refund")


@tool(risk="read")
def find(order: str):
    """Look up what an order cost."""
    TOUCHED.append("find")


FIND_A, FIND_B, PAY = call("find", order="A"), call("find", order="B"), call("refund", order="A", eur=20)
ONE = {"expect": {"tool": "refund", "args": {"order": "A", "eur": 20}}}
NONE = {"expect": []}
BOTH = {"expect": [{"tool": "find", "args": {"order": order}, "result": f"of {order}"} for order in "AB"]}
CHAIN = {"chain": [{"tool": "find", "args": {"order": "A"}, "result": {"eur": 20}}, ONE["expect"]]}
CLOSED = {"chain": [ONE["expect"] | {"result": "Paid."}, []]}
INVALID = call("refund", order="A", eur="much")


def tried(case, *turns, **options):
    """The script fails on a request too many, and on one too few."""
    with ScriptedModel(list(turns)) as model:
        agent = Agent(model, [refund, find], **options)
        [result] = evaluate([{"prompt": "Refund A.", **case}], agent=agent).results
    assert result.error is None
    return result, model.requests


@pytest.mark.parametrize(
    ("case", "turns", "fault", "retries"),
    [
        (ONE, [PAY], None, 0),
        (ONE, [call("refund", order="A", eur=21)], "wrong arguments", 0),
        (ONE, [FIND_A], "wrong tool", 0),
        (ONE, [[PAY, PAY]], "extra call", 0),
        (ONE, ["I cannot."], "no call", 0),
        (ONE, [INVALID, "", PAY], None, 2),
        (ONE, [INVALID, "I give up."], "wrong arguments", 1),
        (ONE, [INVALID] * 4, "wrong arguments", 3),
        (ONE, [""] * 4, "unusable", 3),
        (ONE, [[PAY, call("find")], "Done."], None, 1),
        (ONE, [[PAY, call("find")], FIND_A], "extra call", 1),
        (NONE, ["Hello."], None, 0),
        (NONE, [FIND_A], "unwanted call", 0),
        (NONE, [call("nothing"), "Hello."], None, 1),
        (NONE, [""] * 4, "unusable", 3),
        (BOTH, [[FIND_B, FIND_A]], None, 0),
        (BOTH, [FIND_B, FIND_A], None, 0),
        (BOTH, [FIND_B, "Done."], "missing call", 0),
        (BOTH, [FIND_B, FIND_B], "wrong arguments", 0),
        (CHAIN, [FIND_A, PAY], None, 0),
        (CHAIN, [FIND_B], "wrong arguments", 0),
        (CHAIN, [[FIND_A, PAY]], "extra call", 0),
        (CHAIN, [FIND_A, "Done."], "no call", 0),
        (CLOSED, [PAY, "Done."], None, 0),
        (CLOSED, [PAY, PAY], "unwanted call", 0),
    ],
)
def test_a_case_gets_its_verdict_with_no_request_to_spare_and_nothing_run(case, turns, fault, retries):
    result, _ = tried(case, *turns)
    assert (result.passed, result.fault, result.retries) == (fault is None, fault, retries)
    assert result.usage.requests == len(turns)
    assert TOUCHED == []
    assert not Path(os.environ["HANDRAIL_STORE"]).exists()


def test_each_call_gets_its_own_result_and_the_agents_prompt_is_sent():
    events = []
    case = {"chain": [BOTH["expect"], ONE["expect"]]}
    result, requests = tried(case, [FIND_B, FIND_A], PAY, prompt="Be brief.", on_event=events.append, allow=["find"])
    assert [message.text for message in requests[1]] == ["Be brief.", "Refund A.", "", "of B", "of A"]
    assert (result.passed, result.step, events) == (True, 2, [])


def test_a_case_may_have_its_own_system_prompt_and_the_agents_budget_holds():
    result, requests = tried(ONE | {"system": "Be kind."}, INVALID, retries=0)
    assert requests[0][0].text == "Be kind."
    assert (result.wrong_arguments, result.retries) == ([("refund", "eur")], 0)
    assert "eur" in result.refused[0]["feedback"]


def test_a_repaired_call_counts_as_in_a_real_run():
    result, _ = tried(ONE, call("refund", order="A", eur="20"))
    assert (result.passed, result.repairs) == (True, 1)


@pytest.mark.parametrize(
    ("wanted", "given", "passes"),
    [
        ({"cash": False}, {}, True),
        ({"cash": True}, {}, False),
        ({"cash": None}, {"cash": False}, True),
        ({"cash": None}, {"cash": True}, False),
        ({}, {"cash": True}, True),
        ({"at": "2030-01-02T10:00"}, {"at": "2030-01-02 10:00:00"}, True),
        ({"at": "2030-01-02T10:00"}, {"at": "2030-01-02 11:00:00"}, False),
        ({"at": {"$any": True}}, {}, False),
        ({"at": {"$one_of": [None, "2030-01-02T10:00"]}}, {}, True),
    ],
)
def test_defaults_and_conversions_count_as_the_tool_would_see_them(wanted, given, passes):
    [case] = load_cases([{"prompt": "?", "expect": {"refund": wanted}}], Agent("local", [refund]))
    model = ScriptedModel(call("refund", order="A", eur=1, **given))
    assert evaluate([case], model).results[0].passed == passes


def test_scores_add_up_for_each_model_and_an_outage_is_left_out():
    usage = {"input_tokens": 9, "output_tokens": 2, "total_tokens": 11, "input_token_details": {"cache_read": 5}}
    hello = AIMessage("Hello.", usage_metadata=usage)
    good = ScriptedModel(PAY, INVALID, PAY, hello, hello)
    bad = ScriptedModel(call("refund", order="B", eur=20), FIND_A, RuntimeError("down"), PAY)
    cases = [{"prompt": "?", **case} for case in (ONE, ONE, NONE, NONE)]
    report = evaluate(cases, [good, bad], agent=Agent("local", [refund, find]))
    first, second = report.scores
    assert (first.model, first.passed, first.retries) == ("ScriptedModel", Rate(4, 4), 1)
    assert (first.usage.requests, first.usage.input_tokens, first.usage.cached_tokens) == (5, 18, 10)
    assert (second.model, second.passed, second.not_scored) == ("ScriptedModel #2", Rate(0, 3), 1)
    assert (second.right_tool, second.right_arguments, second.rightly_no_call) == (Rate(1, 2), Rate(0, 2), Rate(0, 1))
    assert (report.complete, len(report.failures)) == (False, 3)
    assert "thread" not in report.results[6].error
    assert [(advice.kind, advice.tools) for advice in report.advice] == [
        ("confused", ["refund", "find"]),
        ("argument", ["refund"]),
    ]


@pytest.mark.parametrize(("rate", "interval"), [(Rate(81, 263), (0.2553, 0.3662)), (Rate(0, 20), (0, 0.1611))])
def test_the_interval_is_wilsons(rate, interval):
    assert rate.interval == interval


def test_a_steered_model_is_told_which_stand_ins_are_reads_as_in_a_real_run():
    told = []

    class Steered(ScriptedModel):
        is_steered: bool = True

        def bind_tools(self, tools, *, read_only, **options):
            told.append(set(read_only))
            return super().bind_tools(tools, **options)

    tools = ["find", "refund", {"name": "sue", "description": "File a lawsuit."}]
    agent = Agent(Steered([FIND_A, PAY]), [refund, find])
    [result] = evaluate([{"prompt": "Refund A.", "tools": tools, **CHAIN}], agent=agent).results
    assert (result.passed, told[-1]) == (True, {"find"})
