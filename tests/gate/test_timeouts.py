"""A write that times out never starts afterwards, never runs beside itself, and does not lose its result."""

import asyncio
import threading

import pytest

from handrail import Agent, AlreadyDecided, InvalidDecision, ToolError, tool
from handrail.store import Store
from handrail.testing import ScriptedModel, call
from support.processes import until


class Slow:
    """An agent whose approved `pay` has timed out, and goes on until `end`."""

    def __init__(self, store, ending=lambda: "receipt R-77", asynchronous=False):
        self.release, self.began, self._store = threading.Event(), [], Store(store)

        def pay() -> str:
            """Pay."""
            self.began.append(1)
            self.release.wait(30)
            return ending()

        async def stubborn() -> str:
            """Pay."""
            work = asyncio.ensure_future(asyncio.to_thread(pay))
            try:
                return await asyncio.shield(work)
            except asyncio.CancelledError:
                return await work

        self.model = ScriptedModel([call("pay"), "ok"])
        self.agent = Agent(self.model, [tool(stubborn if asynchronous else pay, name="pay", timeout=0.3)])
        (self.question,) = self.agent.run("Pay", thread="t", on_approval=lambda _: True).pending

    def end(self):
        self.release.set()
        until(lambda: not self._store.leases.is_held("t"))


@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
def test_it_cannot_be_repeated_or_denied_while_it_runs_and_its_result_arrives(each_store, asynchronous):
    slow = Slow(each_store, asynchronous=asynchronous)
    assert "still running" in slow.question.reason
    for answer in ("run_again", "not_happened", "approve"):
        with pytest.raises(InvalidDecision, match="still running"):
            slow.agent.decide(slow.question.id, {"type": answer})
    slow.end()
    with pytest.raises(AlreadyDecided, match="result is on record"):
        slow.agent.settle(slow.question.id, "run_again")
    assert (slow.agent.resume("t").text, slow.model.requests[-1][-1].text, slow.began) == ("ok", "receipt R-77", [1])
    assert [(entry.decision, entry.outcome) for entry in slow.agent.record()][-1] == ("happened", "done")


def test_a_result_that_comes_after_the_thread_has_gone_on_is_recorded(each_store):
    slow = Slow(each_store)
    assert slow.agent.reject(slow.question.id).text == "ok"
    slow.end()
    assert (slow.agent.record()[-1].outcome, slow.agent.record()[-1].result) == ("done", "receipt R-77")


@pytest.mark.parametrize(("error", "open"), [(ToolError("No funds."), False), (RuntimeError("Lost."), True)])
def test_a_late_failure_closes_the_question_only_if_nothing_changed(each_store, error, open):
    def fail():
        raise error

    slow = Slow(each_store, fail)
    slow.end()
    assert bool(slow.agent.pending()) == open


def test_an_async_write_that_could_not_begin_in_time_never_does():
    blocked, release, paid = threading.Event(), threading.Event(), []

    @tool(risk="read")
    async def block() -> None:
        """Blocks the loop."""
        blocked.set()
        release.wait(30)

    @tool(timeout=0.1)
    async def pay() -> None:
        """Pay."""
        paid.append(1)

    other = threading.Thread(target=Agent(ScriptedModel([call("block"), "ok"]), [block]).run, args=["go"])
    other.start()
    blocked.wait(30)
    run = Agent(ScriptedModel([call("pay"), "ok"]), [pay], allow=["pay"]).run("Pay")
    release.set()
    other.join()
    assert (run.status, run.calls[0].status, "Nothing ran" in run.calls[0].result, paid) == ("done", "error", True, [])
