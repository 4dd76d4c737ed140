"""Cancelling a run by its thread."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail import Agent, AlreadyDecided, NotFound, WrongUser, tool
from handrail.testing import ScriptedModel, call
from support.agents import scripted
from support.processes import Child, needs_fork

REFUND = call("refund", order="A", eur=1)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("handrail.store.cancelling.POLL_SECONDS", 0.01)


def other():
    """An agent that shares nothing but the store."""
    return Agent(ScriptedModel([]))


def statuses(run):
    return {run.status, other().get(run.thread).status, other().threads()[0].status}


def test_a_waiting_thread_loses_its_question_and_takes_a_new_message(agent, shop, each_store):
    a = agent(REFUND, "Hello.")
    waiting = a.run("go", user="ann")
    with pytest.raises(WrongUser):
        a.cancel(waiting.thread, user="bob")
    run = a.cancel(waiting.thread, user="ann")
    assert (statuses(run), run.pending, run.calls[0].status) == ({"cancelled"}, [], "skipped")
    with pytest.raises(AlreadyDecided):
        a.approve(waiting.pending[0].id)
    assert (statuses(a.run("Hi", thread=run.thread)), shop.ran) == ({"done"}, [])


def test_a_resume_tells_the_model_that_the_call_did_not_run(agent, shop):
    a = agent(REFUND, "It was not paid.")
    run = a.resume(a.cancel(a.run("go").thread).thread)
    assert (statuses(run), shop.ran, len(a.told)) == ({"done"}, [], 1)


def test_an_ended_run_stays_as_it_is(agent):
    a = agent("Hello.")
    assert statuses(a.cancel(a.run("Hi").thread)) == {"done"}
    with pytest.raises(NotFound):
        a.cancel("unknown")


def test_a_reply_that_arrives_afterwards_starts_no_write(agent, shop, monkeypatch, each_store):
    monkeypatch.setattr("handrail.store.cancelling._watches", type("Deaf", (set,), {"add": lambda *_: None})())
    a = agent(lambda _: other().cancel("t") and REFUND, allow=["refund"])
    assert (statuses(a.run("go", thread="t")), shop.ran) == ({"cancelled"}, [])


def test_a_started_write_ends_and_the_next_never_starts_despite_its_yes(agent, shop, each_store):
    @tool
    def first() -> str:
        """First."""
        return other().cancel("t").status

    a = agent([call("first"), REFUND], tools=[first, shop.refund])
    run = a.run("go", thread="t", on_approval=bool)
    assert (statuses(run), shop.ran) == ({"cancelled"}, [])
    assert [(each.status, each.result) for each in run.calls] == [("done", "cancelled"), ("skipped", None)]
    assert a.stalled() == []


@pytest.mark.parametrize("method", ["run", "stream"])
@pytest.mark.parametrize("blocked", ["model", "read"])
def test_a_silent_model_or_read_is_given_up(agent, method, blocked):
    began, release = threading.Event(), threading.Event()

    def hang(*messages) -> str:
        began.set()
        release.wait(60)
        return "late"

    wait = tool(hang, description="Wait.", risk="read")
    a = agent(hang if blocked == "model" else call("hang"), "Hello.", tools=[wait])

    def work():
        return a.run("go", thread="t") if method == "run" else list(a.stream("go", thread="t"))[-1]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(work)
        try:
            assert began.wait(60)
            assert other().cancel("t").status == "cancelled"
            assert a.run("Hi", thread="t").text == "Hello."  # which waits for the cancelled run alone
        finally:
            release.set()
        assert running.result().status == "cancelled"


def test_a_sub_agents_question_is_withdrawn(agent, shop):
    inner = Agent(ScriptedModel([REFUND]), shop.tools, name="billing")
    a = agent(call("billing", task="Pay."), tools=[inner.as_tool(description="Pays.")])
    waiting = a.run("go")
    assert (waiting.status, statuses(a.cancel(waiting.thread)), a.pending()) == ("waiting", {"cancelled"}, [])


@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
def test_a_run_that_a_tool_has_started_begins_no_write_either(shop, asynchronous):
    inner = Agent(ScriptedModel([lambda _: other().cancel("t") and REFUND]), shop.tools, name="in", allow=["refund"])
    start = tool(lambda: inner.run("go").status, name="start", description="Start.")
    # The outer run may ask its model once more before it notices the cancel.
    run = scripted([call("start"), "late"], [start], asynchronous, allow=["start"]).run("go", thread="t")
    assert (statuses(run), run.calls[0].result, shop.ran) == ({"cancelled"}, "cancelled", [])


@needs_fork
def test_another_process_can_cancel():
    release = threading.Event()

    def cancel_from_a_child(messages):
        with Child(lambda: other().cancel("t").status) as child:
            assert child.result() == "cancelled"
        release.wait(60)
        return "late"

    try:
        *_, run = Agent(ScriptedModel([cancel_from_a_child])).stream("go", thread="t")
    finally:
        release.set()
    assert (statuses(run), [message.text for message in run.messages]) == ({"cancelled"}, ["go"])
