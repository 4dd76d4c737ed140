"""The work on a job grows no faster than the job. These tests count rows and calls, not time."""

import time

import pytest

from handrail import Agent, Approvers, Gate, tool
from handrail.base.lru import Lru
from handrail.store import Store, messages
from handrail.store.table import Table
from handrail.testing import ScriptedModel, call
from support.hosts import HOSTS, THREAD, Host


@pytest.fixture
def rows(monkeypatch):
    """Counts the rows that a function reads whole."""
    decode, read = Table._decode, []
    monkeypatch.setattr(Table, "_decode", lambda table, row: read.append(1) or decode(table, row))

    def count(work, *arguments):
        read.clear()
        work(*arguments)
        return len(read)

    return count


def refunds(count):
    return [call("refund", order=f"A{number}", eur=1) for number in range(count)]


def approve_all(agent, run):
    while run.pending:
        run = agent.approve(run.pending[0].id)
    assert run.status == "done"


@pytest.mark.parametrize("on_approval", [None, lambda _: None, lambda _: True], ids=["none", "passive", "deciding"])
def test_each_decision_reads_a_fixed_number_of_rows(rows, shop, on_approval):
    def decide(count):
        agent = Agent(ScriptedModel([refunds(count), "Done."]), shop.tools, store=":memory:", on_approval=on_approval)
        approve_all(agent, agent.run("Refund"))

    assert rows(decide, 30) <= 11 * rows(decide, 3)


@pytest.mark.parametrize("on_approval", [None, lambda _: True], ids=["inbox", "on_approval"])
@pytest.mark.parametrize("kind", HOSTS)
@pytest.mark.parametrize("config", [THREAD, THREAD | {"max_concurrency": 1}], ids=["at_once", "one_at_a_time"])
def test_so_does_each_decision_behind_a_gate(rows, shop, config, kind, on_approval):
    def decide(count):
        gate = Gate(shop.tools, store=":memory:", on_approval=on_approval)
        (host := Host.of(kind, gate, [refunds(count), "Done."]))("Refund", config)
        for approval in gate.pending():
            gate.approve(approval.id)
        assert host(None, config)["messages"][-1].text == "Done."

    assert rows(decide, 30) <= 11 * rows(decide, 3)


def test_so_does_each_subagent_of_a_reply(rows, shop):
    def reply(messages):
        return refunds(1) if messages[-1].type == "human" else "Done."

    def delegate(count):
        clerk = Agent(ScriptedModel([reply] * 2 * count), shop.tools, name="clerk").as_tool(description="Refunds.")
        tasks = [call("clerk", task=f"Task {number}") for number in range(count)]
        agent = Agent(ScriptedModel([tasks, "Done."]), [clerk], store=":memory:")
        approve_all(agent, agent.run("Refund"))

    assert rows(delegate, 20) <= 11 * rows(delegate, 2)


def test_a_turn_reads_no_rows_of_earlier_turns_and_decodes_only_new_messages(rows, shop, monkeypatch):
    script = [turn for number in range(6) for turn in (call("refund", order=f"A{number}", eur=1), "Done.")]
    agent = Agent(ScriptedModel(script), shop.tools, store=":memory:", on_approval=lambda _: True)
    counts = [rows(lambda: agent.run("Refund", thread="t")) for _ in range(5)]
    decode, decoded = messages.decode, []
    monkeypatch.setattr(messages, "decode", lambda body: decoded.append(1) or decode(body))
    agent.run("Refund", thread="t")
    assert (len(set(counts[1:])), len(decoded)) == (1, 4)


def test_a_message_that_a_caller_changes_is_read_again(shop):
    model = ScriptedModel([call("status", order="A"), "Shipped.", "Yes.", "Still."])
    agent = Agent(model, shop.tools)
    agent.run("Where is A?", thread="t")
    request, reply, result, *_ = agent.run("Sure?", thread="t").messages
    request.content, reply.tool_calls[0]["args"]["order"] = "Changed", "B"
    result.response_metadata["handrail"]["untrusted"] = object()
    assert agent.run("And now?", thread="t").messages == agent.get("t").messages
    assert model.requests[-1][1].text == "Where is A?"


def test_a_thread_that_another_process_has_replaced_is_read_again(each_store):
    ours, theirs = Agent(ScriptedModel("1", "2", "3")), Agent(ScriptedModel("Other."), store=Store(each_store))
    ours.run("First", thread="t"), ours.run("Second", thread="t")
    theirs.delete("t"), theirs.run("Anew", thread="t")
    assert [message.text for message in ours.run("Third", thread="t").messages] == ["Anew", "Other.", "Third", "3"]


def test_a_cache_drops_its_oldest_values_to_stay_within_its_limit():
    cache = Lru(10)
    for key, size in [("a", 4), ("b", 4), ("a", 5), ("c", 5)]:
        cache.put(key, size, size)
    assert [cache.get(key) for key in "abc"] == [5, None, 5]


def test_the_run_after_each_decision_is_the_one_in_the_store(shop, each_store, monkeypatch):
    pay = tool(shop.refund, name="pay", approvers=Approvers("staff", 2))
    script = [[*refunds(6), call("pay", order="B", eur=1)], "Done."]
    agent = Agent(ScriptedModel(script), [*shop.tools, pay], roles={"staff": ["ann", "bob"]})
    other = agent.replace(store=Store(each_store))
    run = agent.run("Refund", thread="t")
    ids = [approval.id for approval in run.pending]
    for decide in (
        lambda: agent.approve(ids[1], {"eur": 2}, by="ann"),
        lambda: other.reject(ids[0], "No.") and agent.respond(ids[2], "Paid by hand."),
        lambda: other.approve(ids[6], by="ann") and agent.approve(ids[3]),
        lambda: agent.approve(ids[6], by="bob"),
    ):
        run.pending.clear(), run.calls.clear(), run.messages.clear()
        run = decide()
        assert (run.status, run) == ("waiting", other.get("t"))
    other.cancel("t")
    assert agent.resume("t").status == "done"


def test_an_approval_that_expires_between_two_decisions_leaves_the_run(shop, monkeypatch):
    agent = Agent(ScriptedModel([refunds(3), "Done."]), shop.tools, expire_after=60)
    run = agent.approve(agent.run("Refund", thread="t").pending[0].id)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 61)
    assert [each.status for each in run.calls] == ["approved", "waiting", "waiting"]
    assert [each.status for each in agent.resume("t").calls] == ["waiting", "expired", "expired"]
