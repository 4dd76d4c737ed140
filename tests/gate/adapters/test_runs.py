"""How the gate stands to the run of a user's graph: its checkpoints, its resume value, and a second run beside it."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import Gate, StoreError, ThreadBusy, tool
from handrail.store.calls import Calls
from handrail.testing import ScriptedModel, call
from support.hosts import HOSTS, THREAD, Host, asked

REFUND, OTHER = call("refund", order="A", eur=30), call("refund", order="B", eur=5)
YES = Command(resume="yes")


@pytest.fixture(params=HOSTS)
def kind(request):
    return request.param


@pytest.fixture(autouse=True)
def no_handover(monkeypatch):
    monkeypatch.setattr("handrail.gate.adapters.run_lease.HANDOVER_SECONDS", 0)


class Saver(InMemorySaver):
    """Calls `before_put` and `after_get` on a thread, as a saver with a database would take its time."""

    before_put = after_get = staticmethod(lambda *_: None)

    def put(self, config, checkpoint, *rest):
        self.before_put(checkpoint)
        return super().put(config, checkpoint, *rest)

    def get_tuple(self, config):
        saved = super().get_tuple(config)
        self.after_get()
        return saved

    async def aput(self, *arguments):
        return await asyncio.to_thread(self.put, *arguments)

    async def aget_tuple(self, config):
        return await asyncio.to_thread(self.get_tuple, config)


def hosted(kind, gate, turns, asynchronous=False):
    return Host(HOSTS[kind](gate, ScriptedModel(turns), Saver()), asynchronous=asynchronous)


def elsewhere(graph, input):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(graph, input).exception()


def test_a_write_starts_only_when_the_reply_that_made_it_is_saved(kind, asynchronous):
    saved = []
    look = lambda: saved.extend(graph.graph.checkpointer.get(THREAD)["channel_values"]["messages"])  # noqa: E731
    gate = Gate([tool(look, name="send", description="Sends.")], allow=["send"])
    graph = hosted(kind, gate, [call("send"), "ok"], asynchronous)
    graph.graph.checkpointer.before_put = lambda checkpoint: time.sleep(0.02)
    graph("go")
    assert [message.type for message in saved] == ["human", "ai"]


def test_no_write_starts_if_its_checkpoint_cannot_be_saved(kind, asynchronous, shop):
    def fail(checkpoint):
        if len(checkpoint["channel_values"].get("messages", ())) == 2:
            time.sleep(0.02)
            raise OSError("The disk is full.")

    graph = hosted(kind, Gate(shop.tools, allow=["refund"]), [REFUND, "ok"], asynchronous)
    graph.graph.checkpointer.before_put = fail
    with pytest.raises(OSError, match="full"):
        graph("go")
    assert shop.ran == []


def test_a_failure_of_the_store_lets_no_call_go_ahead_of_another(kind, asynchronous, shop, monkeypatch):
    def fail_once(*_):
        monkeypatch.undo()
        raise StoreError("The store is away.")

    graph = hosted(kind, Gate(shop.tools), [[REFUND, OTHER], "ok"], asynchronous)
    graph("go")
    monkeypatch.setattr(Calls, "get", fail_once)
    with pytest.raises(StoreError):
        graph(None)
    assert len(graph.graph.get_state(THREAD).interrupts) == 1
    graph(Command(resume="yes, yes"))
    assert [order for _, order, _ in shop.ran] == ["A", "B"]


def test_a_second_run_is_refused_until_the_first_has_ended(kind, asynchronous, shop):
    second = []
    turns = [REFUND, lambda _: second.append(elsewhere(graph, "more")) or OTHER, OTHER, "ok"]
    graph = hosted(kind, gate := Gate(shop.tools, allow=["refund"]), turns, asynchronous)
    assert graph("Refund A and B")["messages"][-1].text == "ok"
    assert (type(second[0]), len(shop.ran), gate.pending()) == (ThreadBusy, 2, [])
    assert not gate._store.leases.is_held("t")


@pytest.mark.parametrize("first", ["finishes", "asks anew"])
def test_a_run_that_another_has_overtaken_is_refused(kind, asynchronous, first):
    starts = []

    @tool(timeout=0.05 if first == "asks anew" else 30)
    async def send():
        """Sends."""
        starts.append(1)
        await asyncio.sleep(30 if first == "asks anew" else 0)

    def overtake():
        del saver.after_get
        assert elsewhere(graph, YES) is None

    graph = hosted(kind, Gate([send]), [call("send"), "ok"], asynchronous)
    graph("go")
    (saver := graph.graph.checkpointer).after_get = overtake
    with pytest.raises(ThreadBusy, match="went on in another run"):
        graph(YES)
    assert ("__interrupt__" in graph(None), starts) == (first == "asks anew", [1])


def test_a_yes_that_an_earlier_run_left_in_the_checkpoint_decides_nothing(kind, asynchronous, shop):
    graph = hosted(kind, Gate(shop.tools), [REFUND, "ok"], asynchronous)
    question = asked(graph("go"))
    saver = graph.graph.checkpointer
    saver.put_writes(saver.get_tuple(THREAD).config, [("__resume__", "yes")], "00000000-0000-0000-0000-000000000000")
    assert (asked(graph(None)), shop.ran) == (question, [])


def test_an_interrupt_can_be_answered_within_the_loop_over_its_stream(kind, shop):
    graph = hosted(kind, gate := Gate(shop.tools), [REFUND, "ok"])
    for update in graph.graph.stream({"messages": ["go"]}, THREAD, stream_mode="updates"):
        if "__interrupt__" in update:
            graph(Command(resume=[{"type": "approve", "id": asked(update)[0]["id"]}]))
    assert (len(shop.ran), gate._store.leases.is_held("t")) == (1, False)


def test_a_stream_that_is_left_gives_the_thread_back(kind, shop, monkeypatch):
    monkeypatch.setattr("handrail.gate.adapters.run_lease.HANDOVER_SECONDS", 30)
    graph = hosted(kind, Gate(shop.tools, allow=["refund"]), [REFUND, OTHER, "ok"]).graph

    async def leave_and_go_on():
        async for update in graph.astream({"messages": ["go"]}, THREAD, stream_mode="updates"):
            if "tools" in update:
                break
        await graph.ainvoke({"messages": ["And B"]}, THREAD)

    asyncio.run(leave_and_go_on())
    assert len(shop.ran) == 2


def test_a_replay_of_an_earlier_step_withdraws_the_question_that_it_leaves_behind(kind, asynchronous, shop):
    graph = hosted(kind, gate := Gate(shop.tools), [[REFUND, call("erase", order="C")], OTHER], asynchronous)
    graph("go")
    graph(Command(resume="yes, yes"))
    old = [state.config for state in graph.graph.get_state_history(THREAD) if "tools" in state.next][-1]
    shown = asked(graph(None, old))
    assert ([request["id"] for request in shown], len(shown)) == ([question.id for question in gate.pending()], 2)


@pytest.mark.parametrize("kind", ["middleware"])
def test_so_does_a_replay_in_which_the_model_only_answers(kind, asynchronous, shop):
    graph = hosted(kind, gate := Gate(shop.tools), [call("status", order="A"), REFUND, "ok"], asynchronous)
    graph("go")
    old = next(state.config for state in graph.graph.get_state_history(THREAD) if state.next == ("model",))
    assert (graph(None, old)["messages"][-1].text, gate.pending()) == ("ok", [])


def test_the_replay_of_a_waived_write_takes_its_answer_from_a_resume_value(kind, asynchronous, shop):
    graph = hosted(kind, Gate(shop.tools, allow=["refund"]), [REFUND, "ok", "ok"], asynchronous)
    graph("Refund A")
    old = next(state.config for state in graph.graph.get_state_history(THREAD) if state.next == ("tools",))
    assert "replay" in asked(graph(None, old))[0]["description"]
    assert (graph(YES)["messages"][-1].text, len(shop.ran)) == ("ok", 2)
