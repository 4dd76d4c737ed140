"""A mistake in a rule never lets a call through."""

import functools
import subprocess
import sys

import pytest

from handrail import Effect, SetupError, tool
from handrail.testing import call

REFUND = call("refund", order="A", eur=30)


@pytest.mark.parametrize("risk", ["read", "write"])
@pytest.mark.parametrize("answer", [None, 0, "", [], " "])
def test_only_false_from_ask_if_waives(agent, shop, risk, answer):
    refund = tool(shop.refund, risk=risk, ask_if=lambda: answer)
    (question,) = agent(REFUND, tools=[refund], allow=["refund"]).run("go").pending
    assert (f"returned {answer!r}, not True or False" in question.reason, shop.ran) == (True, [])


def test_text_from_ask_if_asks_and_is_the_reason(agent, shop):
    refund = tool(shop.refund, ask_if=lambda: "no")
    assert agent(REFUND, tools=[refund], allow=["refund"]).run("go").pending[0].reason == "refund asks: no"


@pytest.mark.parametrize(
    "effect",
    [
        lambda: None,
        lambda: "Dangerous",
        lambda: Effect(risk="Destructive"),
        lambda: Effect(reason=""),
        lambda: Effect(basis=3),
    ],
)
def test_a_call_with_a_faulty_effect_does_not_run(agent, shop, effect):
    run = agent(REFUND, "ok", tools=[tool(shop.refund, effect=effect)], allow=["refund"]).run("go")
    assert (run.calls[0].status, "Effect" in run.calls[0].result, shop.ran) == ("invalid", True, [])


@pytest.mark.parametrize("flag", ["idempotent", "trusted", "neutral", "public"])
@pytest.mark.parametrize("value", ["false", lambda order: False])
def test_a_flag_that_is_no_truth_value_is_refused(shop, flag, value):
    with pytest.raises(SetupError, match=f"{flag} of refund takes True or False"):
        tool(shop.refund, **{flag: value})


PARTIAL = """
import functools, sys
from handrail import tool
class Client: pass
def send(client, scopes, host, to: str):
    "Sends."
print(tool(functools.partial(send, {"client": [Client(), lambda: 1]}, {"a", "b", "c", "d"}, sys.argv[1])).source)
"""


def test_a_partial_that_holds_a_client_is_the_same_tool_in_each_process():
    def source(host):
        return subprocess.run([sys.executable, "-c", PARTIAL, host], capture_output=True, check=True).stdout

    assert source("live") == source("live") != source("test")


def test_a_partial_of_plain_values_keeps_the_identity_that_stored_permissions_name():
    fixed = tool(functools.partial(lambda host, port, to: None, "a", port=[25]), name="send", description="Sends.")
    assert fixed.source.endswith(" d999f87571b9")
