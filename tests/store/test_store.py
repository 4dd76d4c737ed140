"""The store's logic, on both engines."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from handrail import Agent, AlreadyDecided, NotFound, ThreadBusy, UsageError, WrongUser, tool
from handrail.store import Store, leases
from handrail.store.calls import CallRecord
from handrail.store.checkpoints import Checkpoints
from handrail.store.permissions import Grant
from handrail.store.threads import Thread
from handrail.testing import ScriptedModel, call
from support.agents import scripted

REFUND = call("refund", order="A", eur=1)


@pytest.fixture
def store(each_store):
    return Store(each_store)


def at_once(*works):
    """Each one's result or exception."""
    gate = threading.Barrier(len(works))
    with ThreadPoolExecutor(len(works)) as pool:
        futures = [pool.submit(lambda work=work: (gate.wait(), work())[1]) for work in works]
    return [future.exception() or future.result() for future in futures]


def asking(shop, **options):
    return Agent(ScriptedModel([lambda said: REFUND if said[-1].type == "human" else "ok"] * 99), shop.tools, **options)


def test_each_message_is_stored_once_with_its_origin(store):
    look = tool(lambda n: f"marker{n}.", name="look", description="Looks.", risk="read")
    a = scripted([*(call("look", n=n) for n in range(20)), "", "ok", "bye"], [look])
    a.run("again", thread=a.run("go").thread)
    origins = [origin for (origin,) in store.database.query("SELECT origin FROM handrail_messages ORDER BY number")]
    assert origins == ["user", *["model", "tool"] * 20, "model", "handrail", "model", "user", "model"]
    tables = [store.database.query(f"SELECT * FROM handrail_{name}") for name in ("messages", "checkpoints", "calls")]
    assert str(tables).count("marker0.") == 1


def test_of_many_connections_that_claim_a_write_one_wins(each_store):
    stores = [Store(each_store) for _ in range(8)]
    assert at_once(*(store.approvals.pending for store in stores)) == [[]] * 8  # all create it at once
    for id in map(str, range(10)):
        record = CallRecord("t", id, "agent", "turn", "", "", "", 0, 0, "send", {}, status="approved")
        stores[0].calls.add(record)
        claims = at_once(*(lambda store=store, record=record: store.calls.claim(record) for store in stores))
        assert [claim.status for claim in claims if claim] == ["running"]


def test_a_permission_that_many_grant_at_once_is_there_once(each_store):
    stores = [Store(each_store) for _ in range(8)]
    for name in map(str, range(5)):
        grant = {"agent": "a", "user": None, "tool": name, "targets": {}, "by": None, "source": ""}
        made = at_once(*(lambda s=s, grant=grant: s.permissions.add_once(Grant(**grant)) for s in stores))
        assert len({grant.id for grant in made}) == 1
    assert len(stores[0].permissions.of_agent("a")) == 5


def test_a_thread_that_is_deleted_during_a_decision_is_gone_whole_or_stays_whole(store, shop):
    first, second = asking(shop), asking(shop)
    for thread in map(str, range(8)):
        id = first.run("go", thread=thread).pending[0].id
        decided, deleted = at_once(lambda id=id: first.approve(id), lambda thread=thread: second.delete(thread))
        tables = ("messages", "checkpoints", "calls", "approvals")
        rows = [store.database.query(f"SELECT 1 FROM handrail_{name} WHERE thread = ?", [thread]) for name in tables]
        assert {bool(left) for left in [*rows, store.threads.find(thread)]} == {isinstance(deleted, ThreadBusy)}
        assert isinstance(decided, NotFound) or decided.text == "ok"


def test_an_approval_that_expires_during_a_decision_has_one_end(store, shop):
    first, second = asking(shop, expire_after=60), asking(shop)
    for number in range(8):
        question = first.run("go").pending[0]
        sql = "UPDATE handrail_approvals SET expires = ? WHERE id = ?"
        store.database.change(sql, [store.now() + number / 400, question.id])
        outcome, _ = at_once(lambda id=question.id: first.reject(id), lambda: [second.pending() for _ in range(30)])
        end = "expired" if isinstance(outcome, AlreadyDecided) else "rejected"
        assert (first.approval(question.id).status, first.get(question.thread).calls[0].status) == (end, end)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from("a?%'\\\0é\ud800\udcff\ufdd0\U0001f600")).map("".join))
@example("\ufdd00000")
def test_any_text_comes_back_as_it_was_and_equals_only_itself(store, text):
    store.database.change("DELETE FROM handrail_marks")
    names = [text, f"{text}\0", f"{text}\ud800", f"{text}\ufdd00000", f"{text}?", f"{text}A", f"{text}a", f"{text} "]
    for name in names:
        store.marks.add(name, "", "deleted", name)
    assert [store.marks.find(name, None, "deleted") for name in names] == names
    with pytest.raises(NotFound):
        store.approvals.get(text)


def test_a_nul_travels_through_a_whole_run(each_store, shop):
    a = scripted([call("refund", order="A\0", eur=1), "o\0k"], shop.tools)
    run = a.approve(a.run("g\0o").pending[0].id, by="a\0b")
    assert (run.messages[0].text, run.text, run.calls[0].by, shop.ran[0][1]) == ("g\0o", "o\0k", "a\0b", "A\0")


def test_the_inbox_and_the_threads_come_in_pages_that_survive_a_decision(store, shop):
    a = asking(shop)
    threads = [a.run("go", user=f"u{number % 2}").thread for number in range(7)]
    store.database.change("UPDATE handrail_threads SET updated = 5")
    first = a.pending(limit=3)
    a.reject(first[-1].id)
    assert [q.thread for q in [*first, *a.pending(limit=9, after=first[-1].id)]] == threads
    assert [q.thread for q in a.pending(user="u1", limit=1, after=first[1].id)] == [threads[3]]
    pages = [a.threads(user="u0", limit=3)]
    pages.append(a.threads(user="u0", limit=3, after=pages[0][-1].id))
    assert (list(map(len, pages)), {t.id for page in pages for t in page}) == ([3, 1], set(threads[::2]))
    for wrong in (0, -1, 1.5, "3", True):
        with pytest.raises(UsageError, match="limit"):
            a.pending(limit=wrong)


def test_questions_keep_their_order_where_the_clock_ticks_slowly(shop, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1.8e9)
    run = scripted([[call("erase", order=str(number)) for number in range(9)]], shop.tools).run("go")
    assert [question.args["order"] for question in run.pending] == list("012345678")


def test_a_thread_can_be_read_and_deleted_in_its_users_name_alone(each_store, shop):
    a = asking(shop)
    a.run("go", thread="t", user="ann")
    for method in (a.get, a.delete):
        for stranger in ("Ann", "", None):
            with pytest.raises(WrongUser):
                method("t", user=stranger)
    assert a.get("t", user="ann").status == "waiting"
    a.delete("t", user="ann")
    assert a.threads() == []


def test_a_thread_is_stalled_if_nobody_is_left_to_spend_its_yes(store, shop):
    a = asking(shop)
    question = a.run("go", thread="t").pending[0]
    store.approvals.decide(question.id, "approved")
    store.calls.move(store.calls.get("t", [question.call])[question.call], status="approved")
    with store.leases.hold("t"):
        assert a.stalled() == []
    assert (a.stalled(), a.replace(name="other").stalled()) == (["t"], [])
    assert (a.resume("t").text, a.stalled()) == ("ok", [])


def test_a_servers_threads_are_listed_beside_ours(store, shop):
    a = asking(shop)
    a.run("go", thread="ours")
    store.hosted_threads.enter(replace(store.threads.get("ours"), id="theirs", status="running"))
    assert [(thread.id, thread.status) for thread in a.threads()] == [("theirs", "stopped"), ("ours", "waiting")]
    a.delete("theirs")
    assert [thread.id for thread in a.threads()] == ["ours"]


def test_of_users_who_take_one_id_at_once_one_gets_it(store):
    def taking(table, user):
        with suppress(WrongUser):
            return table.enter(Thread("t", "agent", user, "", None, "running", 0)).user

    tables = [store.threads, store.hosted_threads] * 3
    owners = at_once(*[partial(taking, table, f"user {number}") for number, table in enumerate(tables)])
    assert [thread.user for thread in store.listing(None)] == list(set(owners) - {None})
    assert len(store.listing(None)) == 1


def test_a_holder_on_another_machine_counts_as_dead_once_it_falls_silent(store, monkeypatch):
    monkeypatch.setattr(leases, "RETURN_SECONDS", 0)
    store.database.change("INSERT INTO handrail_leases VALUES ('t', '', 'x', 'elsewhere', 1, 0, ?)", [store.now()])
    with pytest.raises(ThreadBusy), store.leases.hold("t"):
        pass
    store.database.change("UPDATE handrail_leases SET seen = seen - 30")
    with store.leases.hold("t"):
        assert store.leases.is_held("t")
    assert not store.leases.is_held("t")


def test_a_runner_that_was_overtaken_cannot_overwrite_the_thread(store):
    agent = Agent(ScriptedModel("one", "two"))
    agent.run("go", thread="t")
    saver = Checkpoints(store.database)
    old = saver.get_tuple({"configurable": {"thread_id": "t"}})
    agent.run("go", thread="t")
    with pytest.raises(ThreadBusy):
        saver.put(old.config, old.checkpoint, old.metadata, {})
    assert agent.get("t").text == "two"


def test_a_clock_that_is_set_back_reorders_nothing(store, shop, monkeypatch):
    """Each agent has a connection of its own, as in another process."""
    times = iter(range(2_000_000_000, 0, -60))
    monkeypatch.setattr(type(store.database), "now", lambda database: next(times))
    monkeypatch.setattr(leases, "SILENCE_SECONDS", 1e9)
    for eur, thread in enumerate("abab"):
        replies = [call("refund", order="A", eur=eur), call("refund", order="B", eur=eur), "ok"]
        agent = Agent(ScriptedModel(replies), shop.tools, allow=["refund"] * (eur % 2))
        run = agent.run("Refund A and B", thread=thread, on_approval=lambda _: True)
        assert [made.args["order"] for made in run.calls] == ["A", "B"]
    assert [("refund", *entry.final.values()) for entry in agent.record()] == shop.ran
    asked = [asking(shop).run("go").pending[0].id for _ in range(3)]
    assert [approval.id for approval in agent.pending()] == asked
