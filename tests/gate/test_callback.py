"""What `on_approval` may answer, and that no answer of it runs a write by accident."""

import asyncio

import pytest

from handrail import Decision, InvalidDecision, tool
from handrail.testing import call

REFUND = call("refund", order="A-1", eur=30)


@pytest.mark.parametrize("reply", ["ok", "yes", ""])
def test_a_web_hooks_reply_is_no_decision(agent, shop, reply):
    a = agent(REFUND)
    with pytest.raises(InvalidDecision, match="stays open"):
        a.run("go", on_approval=lambda _: reply)
    assert (shop.ran, len(a.pending())) == ([], 1)


@pytest.mark.parametrize(("answer", "times"), [(True, 2), (Decision(type="approve"), 2), ({"type": "run_again"}, 4)])
def test_a_plain_yes_repeats_a_write_of_unknown_outcome_only_once(agent, answer, times):
    answers = iter([answer] * 3)

    @tool(risk="write", timeout=0.2)
    async def send():
        """Sends."""
        await asyncio.sleep(30)

    run = agent(call("send"), tools=[send], allow=["send"]).run("go", on_approval=lambda _: next(answers, None))
    assert [approval.status for approval in run.calls[0].approvals] == [*["approved"] * (times - 1), "open"]
