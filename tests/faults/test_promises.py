"""Short seeded runs of the kills, the races and the state machine; and that each notices a missing guard."""

from dataclasses import replace

import pytest

from faults import kills, machine, races
from handrail.store.approvals import Approvals
from handrail.store.calls import Calls
from support.hosts import HOSTS
from support.processes import needs_fork

slow = pytest.mark.slow


def lengths(short, long, on_postgres, hosted):
    """`hosted` has the short and the long count for the middleware and the node."""
    quick = [("agent", "sqlite", 1, short), *((host, "sqlite", 1, hosted[0]) for host in HOSTS)]
    slower = [("agent", "sqlite", 2, long), ("agent", "postgresql", 3, on_postgres)]
    slower += [(host, "sqlite", 2, hosted[1]) for host in HOSTS]
    rows = [*(row for row in quick if row[-1]), *(pytest.param(*row, marks=slow) for row in slower)]
    return pytest.mark.parametrize(("caller", "each_store", "seed", "count"), rows, indirect=["each_store"])


def faults(trials):
    return (fault for trial in trials for fault in trial["faults"])


@needs_fork
@lengths(15, 60, 50, hosted=(2, 25))
def test_killed_runs_send_each_mail_once_and_only_with_a_yes(caller, each_store, seed, count):
    trials = list(kills.trials(each_store, seed, count, caller))
    assert list(faults(trials)) == []
    assert sum(trial["counts"].count("kills") for trial in trials) == count


@needs_fork
@lengths(1, 5, 4, hosted=(0, 3))
def test_of_processes_that_decide_or_resume_at_once_one_wins(caller, each_store, seed, count):
    assert list(faults(races.trials(each_store, seed, count, caller))) == []


@lengths(25, 100, 40, hosted=(3, 25))
def test_the_rules_hold_in_any_order_of_events(caller, each_store, seed, count):
    machine.run(seed, count, each_store, caller)


def no_claim(calls, call):
    return call


def test_the_state_machine_fails_without_the_claim(monkeypatch):
    monkeypatch.setattr(Calls, "claim", no_claim)
    with pytest.raises(AssertionError, match=r"rule 3|without a yes"):
        machine.run(1, 3000, shrink=False)


@slow
@needs_fork
def test_the_kills_find_a_second_mail_without_the_claim(tmp_path, monkeypatch):
    monkeypatch.setattr(Calls, "claim", no_claim)
    assert any("was sent 2 times" in fault for fault in faults(kills.trials(str(tmp_path / "s.db"), 1, 300)))


def overwrite(approvals, id, status, **details):
    approvals._table.update({"status": status, **details}, "id = ?", id)


@slow
@needs_fork
def test_the_races_find_two_winners_if_a_decision_can_overwrite_another(each_store, monkeypatch):
    monkeypatch.setattr(Approvals, "decide", overwrite)
    assert any("the race ended in" in fault for fault in faults(races.trials(each_store, 1, 5)))


def forgetting(**facts):
    precedents = Calls.precedents
    return lambda calls, call: replace(precedents(calls, call), **facts)


@slow
@pytest.mark.parametrize(
    ("guard", "nothing", "rule"),
    [
        ("handrail.store.approvals.Approval.require_open", lambda approval: None, "DID NOT RAISE|rule 2|without a yes"),
        ("handrail.gate.batch.Batch._skip_writes_after", lambda batch, call: None, "rule 3"),
        ("handrail.store.calls.Calls.precedents", forgetting(in_doubt=False), "Rule 3"),
        ("handrail.store.calls.Calls.precedents", forgetting(same_rejected=False), "rule 4"),
        ("handrail.runner.Runner._check_free", lambda runner, thread: None, "DID NOT RAISE|rule 3|a yes"),
        ("handrail.gate.policy.waivers.Waivers.objection", lambda waivers: None, "Rule 6"),
        ("handrail.graph.node.forget_resume_value", lambda config, loop: None, "without a yes|rule"),
    ],
    ids=["second decision", "later writes", "doubt", "rejection", "waiting thread", "untrusted text", "old answer"],
)
def test_the_state_machine_fails_without_each_other_guard(monkeypatch, guard, nothing, rule):
    monkeypatch.setattr(guard, nothing)
    if guard.endswith("require_open"):  # or the store would wait for it to say why the decision was not taken
        monkeypatch.setattr(Approvals, "decide", overwrite)
    with pytest.raises((AssertionError, pytest.fail.Exception), match=rule):
        machine.run(1, 3000, shrink=False, only_front="subgraph" if guard.endswith("resume_value") else None)
