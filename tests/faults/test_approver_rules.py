"""Approver rules and caps under racing processes, and under any order of decisions."""

import multiprocessing
import secrets
from contextlib import ExitStack, suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from handrail import Agent, AlreadyDecided, Approvers, Cap, Context, InvalidDecision, tool
from handrail.testing import ScriptedModel, call
from support.processes import Child, needs_fork

FINANCE = ["ann", "bob", "cy", "dan"]
CAP = 200


def needed(eur):
    return 2 if eur > 10_000 else 1


def payables(on_pay, name="default"):
    """Its model pays the sum that the message names."""

    @tool(
        risk="write",
        neutral=True,
        ask_if=lambda eur: eur >= 100,
        cap=Cap("eur", CAP, per="1d"),
        approvers=lambda eur: Approvers("finance", needed(eur)),
    )
    def pay(eur: int, context: Context) -> None:
        """Pays."""
        on_pay(context.thread, eur, context.approved_by)

    def reply(messages):
        return call("pay", eur=int(messages[-1].text)) if messages[-1].type == "human" else "ok"

    return Agent(ScriptedModel([reply] * 200), [pay], roles={"finance": FINANCE}, name=name)


def race(path, *works):
    """Runs each function in a process of its own, all at once. Returns the payments."""
    together = multiprocessing.get_context("fork").Barrier(len(works))

    def log(thread, eur, names):
        with path.open("a") as file:
            print(eur, *names, file=file)

    def racer(work):
        (agent := payables(log)).pending()
        together.wait(60)
        with suppress(AlreadyDecided, InvalidDecision):
            work(agent)

    path.write_text("")
    with ExitStack() as stack:
        for child in [stack.enter_context(Child(lambda work=work: racer(work))) for work in works]:
            child.result()
    return [line.split() for line in path.read_text().splitlines()]


@needs_fork
@pytest.mark.slow
def test_racing_processes_stay_under_the_cap(each_store, tmp_path):
    assert race(tmp_path / "paid", *[lambda agent: agent.run("60")] * 8) == [["60"]] * 3
    assert len(payables(None).pending()) == 5


@needs_fork
@pytest.mark.slow
@pytest.mark.parametrize(("names", "runs"), [(["ann", "bob", "cy", "dan"], 1), (["ann", "ann", "ann", "dan"], 0)])
def test_racing_yeses_count_each_person_once_and_pay_once(each_store, tmp_path, names, runs):
    for _ in range(3):
        id = payables(None).run("50000", user="dan").pending[0].id
        paid = race(tmp_path / "paid", *(lambda agent, id=id, by=by: agent.approve(id, by=by) for by in names))
        assert [(len(set(by) - {"dan"}), len(by)) for _, *by in paid] == [(2, 2)] * runs


@needs_fork
@pytest.mark.slow
def test_a_yes_that_races_an_edit_never_counts_for_the_edited_sum(each_store, tmp_path):
    for _ in range(3):
        id = (agent := payables(None)).run("20000", user="dan").pending[0].id
        agent.approve(id, by="ann")
        works = (lambda a, id=id: a.approve(id, by="bob"), lambda a, id=id: a.approve(id, {"eur": 90_000}, by="cy"))
        assert race(tmp_path / "paid", *works) in ([], [["20000", "ann", "bob"]])


SUMS = st.sampled_from([40, 90, 500, 20_000, 30_000])
PEOPLE = st.sampled_from([*FINANCE, "eve", None])


class Payables(RuleBasedStateMachine):
    """Keeps its own account of who has agreed to which sum, and checks each payment against that."""

    def __init__(self):
        super().__init__()
        self.name, self.paid, self.agreed, self.ended = secrets.token_hex(4), [], {}, set()
        self.agent = self.restarted()

    def restarted(self):
        return payables(lambda *payment: self.paid.append(payment), self.name)

    @rule()
    def restart(self):
        self.agent = self.restarted()

    @rule(eur=SUMS)
    def ask(self, eur):
        self.agreed[self.agent.run(str(eur), user="dan").thread] = set()

    @precondition(lambda self: self.agent.pending())
    @rule(data=st.data(), by=PEOPLE, edit=st.none() | SUMS, yes=st.sampled_from([True, True, True, False]))
    def decide(self, data, by, edit, yes):
        pending = self.agent.pending()
        approval = pending[data.draw(st.integers(0, 9)) % len(pending)]
        agreed, edited = self.agreed[approval.thread], edit not in (None, approval.args["eur"])
        allowed = by in FINANCE and (not yes or (by != "dan" and (edited or by not in agreed)))
        with suppress(InvalidDecision) if not allowed else ExitStack():
            if yes:
                run = self.agent.approve(approval.id, edit and {"eur": edit}, by=by)
                agreed = self.agreed[approval.thread] = {by} if edited else agreed | {by}
                assert (run.status == "done") == (len(agreed) >= needed(edit or approval.args["eur"]))
            else:
                self.agent.reject(approval.id, by=by)
                self.ended.add(approval.thread)
            assert allowed

    @precondition(lambda self: self.agent.threads())
    @rule()
    def delete(self):
        self.agent.delete(self.agent.threads()[0].id)

    @invariant()
    def each_payment_had_its_people_or_fits_under_the_cap(self):
        assert sum(eur for _, eur, by in self.paid if not by) <= CAP
        assert len({thread for thread, _, _ in self.paid} - self.ended) == len(self.paid)
        for thread, eur, by in self.paid:
            assert (set(by) == self.agreed[thread] and len(by) >= needed(eur)) if by else eur < 100

    @invariant()
    def each_payment_stays_on_record(self):
        done = [(e.thread, e.final["eur"], tuple(e.approved_by)) for e in self.agent.record() if e.outcome == "done"]
        assert sorted(done) == sorted(self.paid)


@pytest.mark.slow
def test_any_order_of_decisions(each_store):
    run_state_machine_as_test(Payables, settings=settings(max_examples=15, stateful_step_count=25))
