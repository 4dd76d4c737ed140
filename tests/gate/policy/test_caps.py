"""The most that may run unasked in a period."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from handrail import Agent, Cap, Gate, SetupError, ToolError, tool
from handrail.gate.batch import Batch
from handrail.store import Store
from handrail.store.calls import CallRecord
from handrail.testing import ScriptedModel, call
from support.crowd import copy_spending
from support.hosts import HOSTS, Host, asked

DAILY = Cap("eur", 500, per="1d")


def payer(paid, cap=DAILY, fails=None, **options):
    def pay(eur: Decimal | None = None, note: str = "") -> None:
        """Pays."""
        if fails:
            raise fails
        paid.append(eur)

    return tool(pay, risk="write", cap=cap, neutral=True, **options)


def run(pay, *sums, **options):
    turns = [[call("pay", eur=eur, note=str(index)) for index, eur in enumerate(sums)], "ok"]
    return Agent(ScriptedModel(turns), [pay], allow=["pay"]).run("go", **options)


def test_sums_add_up_over_threads_and_past_the_cap_a_call_asks(each_store):
    pay = payer(paid := [])
    assert [run(pay, eur).status for eur in (300, 150, 60, 50)] == ["done", "done", "waiting", "done"]
    (approval,) = (agent := Agent(ScriptedModel(["ok"]), [pay])).pending()
    assert approval.reason == (
        "pay may run without approval for 500 eur in 1 day. 450 of that is used, and this call would add 60."
    )
    agent.approve(approval.id)
    assert (paid, approval.always) == ([300, 150, 50, 60], None)
    assert run(pay, 0).status == "done"  # what a person has approved is not counted


def test_cents_add_up_exactly_within_one_reply():
    pay = payer(paid := [], Cap("eur", 0.3, per=60))
    assert (run(pay, 0.1, 0.1, 0.1, 0.01).pending[0].args["eur"], len(paid)) == ("0.01", 3)


@pytest.mark.parametrize("kind", HOSTS)
def test_the_gate_counts_too(kind):
    gate = Gate([payer(paid := [], Cap(None, 1, per="1h"))], allow=["pay"])
    state = Host.of(kind, gate, [[call("pay", eur=1), call("pay", eur=2)]])("go")
    assert (paid, "for 1 calls in 1 hour" in asked(state)[0]["description"]) == ([1], True)


@pytest.mark.parametrize("eur", [-400, None, "1e400"])
def test_what_is_no_amount_within_the_cap_asks(eur):
    assert (run(payer(paid := []), eur).status, paid) == ("waiting", [])


def test_room_comes_back_with_time_and_not_with_deleting(monkeypatch):
    pay, agent = payer([]), Agent(ScriptedModel([]))
    agent.purge(run(pay, 500).thread)
    assert run(pay, 1).status == "waiting"
    later = agent._store.now() + 86_401
    monkeypatch.setattr(type(agent._store.database), "now", lambda self: later)
    assert run(pay, 500).status == "done"


@pytest.mark.parametrize(("fails", "status"), [(ToolError("Declined."), "done"), (OSError("cut off"), "waiting")])
def test_a_write_counts_unless_it_is_known_to_have_failed(fails, status):
    run(payer([], fails=fails), 400)
    assert run(payer([]), 400).status == status


def test_runs_that_were_all_reviewed_under_the_cap_cannot_exceed_it_together(each_store, monkeypatch):
    barrier, claim = threading.Barrier(6), Batch._claim
    monkeypatch.setattr(Batch, "_claim", lambda *arguments: (barrier.wait(60), claim(*arguments))[1])
    pay = payer(paid := [])
    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(pool.map(lambda _: run(pay, 200).status, range(6)))
    assert (paid, statuses) == ([200, 200], ["done"] * 2 + ["waiting"] * 4)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: payer([], Cap("euro", 5, per="1d")), "no argument 'euro'"),
        (lambda: payer([], 500), "takes a Cap"),
        (lambda: Cap("eur", -1, per="1d"), "number from 0"),
        (lambda: Cap("eur", float("nan"), per="1d"), "number from 0"),
        (lambda: Cap("eur", 5, per="daily"), "15m, 2h or 7d"),
        (lambda: tool(payer([]), risk="read"), "is a read"),
    ],
)
def test_mistakes_are_named(make, said):
    with pytest.raises(SetupError, match=said):
        make()


def test_the_running_total_is_the_sum_of_the_period(each_store, monkeypatch):
    store, chance, now, counted = Store(each_store), random.Random(1), 1000.0, {}
    monkeypatch.setattr(type(store.database), "now", lambda self: now)

    def record(id):
        return CallRecord("t", str(id), "a", "", "", "", "", 0, 0, "pay", {}, waiver="allow")

    for id in range(150):
        now += chance.choice([0, 0, 1, 3, 15])
        amount, cap = chance.randrange(4 * 10**17), 10**18  # the running total passes 64 bits
        used = sum(each for each, spent in counted.values() if spent > now - 10)
        assert store.spending.total("a", record(id), 10) == used
        assert store.spending.add("a", record(id), amount, cap, 10) == (used + amount <= cap)
        if used + amount <= cap:
            counted[id] = amount, now
        if chance.random() < 0.3:
            store.spending.refund(record(refunded := id - chance.randrange(3)))
            counted.pop(refunded, None)


def test_a_clock_that_is_set_back_frees_no_room(monkeypatch):
    pay, database = payer([]), type(Store(":memory:").database)
    for now, eur, status in [(200_000, 300, "done"), (190_000, 150, "done"), (200_001, 60, "waiting")]:
        monkeypatch.setattr(database, "now", lambda self, now=now: now)
        assert run(pay, eur).status == status


def test_a_cap_takes_no_more_steps_after_many_calls():
    def steps(earlier):
        store, ticks = Store(":memory:"), []
        agent = Agent(ScriptedModel([call("pay", eur=0.01), "ok"] * 2), [payer([])], allow=["pay"], store=store)
        agent.run("go")
        copy_spending(store, earlier)
        store.database._connection.set_progress_handler(lambda: ticks.append(1), 20)
        assert agent.run("go").status == "done"
        return len(ticks)

    assert steps(5000) <= steps(5) + 5
