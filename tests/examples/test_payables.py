"""examples/payables, with real PDFs and its real database. The model is scripted."""

import importlib
import os
import signal
import sys

import pytest

from handrail import InvalidDecision
from handrail.testing import ScriptedModel, call
from support.documents import pdf
from support.processes import ROOT, Child, needs_fork

pytestmark = pytest.mark.slow


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("PAYABLES_FOLDER", str(tmp_path))
    monkeypatch.syspath_prepend(ROOT / "examples/payables")
    yield importlib.import_module("payables")
    for name in ("payables", "books"):
        del sys.modules[name]


def agent_for(example, *turns):
    return example.agent.replace(model=ScriptedModel([*turns, "Done."]))


def ask(example, number, eur):
    text = f"Example Paper Mill\nInvoice {number}\nTotal {eur} EUR"
    (example.INVOICES / "invoice.pdf").write_bytes(pdf(text))
    payment = call("pay", vendor_id="V-1001", invoice=number, eur=eur)
    turns = [call("read_file", path="invoice.pdf"), call("list_vendors"), payment]
    run = agent_for(example, *turns).run("Pay invoice.pdf", user="dan")
    assert f"Total {eur} EUR" in run.calls[0].result
    return run


def payments(example):
    with example.books.transaction() as database:
        return database.execute("SELECT invoice, eur, approved_by FROM payments").fetchall()


def test_small_sums_are_paid_unasked_up_to_the_daily_cap_and_none_twice(example):
    runs = [ask(example, f"R-{number}", "99.50") for number in range(6)]
    assert [run.status for run in runs] == ["done"] * 5 + ["waiting"]
    assert "497.5 of that is used" in runs[-1].pending[0].reason
    assert "paid already" in ask(example, "R-0", "1.00").calls[-1].result
    agent_for(example).approve(runs[-1].pending[0].id, by="ann")
    assert payments(example)[4:] == [("R-4", "99.50", ""), ("R-5", "99.50", "ann")]


@needs_fork
def test_a_large_sum_survives_a_kill_between_its_two_yeses_and_stays_on_record(example):
    def first_yes():
        (approval,) = ask(example, "R-9", "48000.00").pending
        with pytest.raises(InvalidDecision, match="dan asked"):
            agent_for(example).approve(approval.id, by="dan")
        agent_for(example).approve(approval.id, by="ann")
        os.kill(os.getpid(), signal.SIGKILL)

    with Child(first_yes) as child:
        assert (child.result(), child.killed) == (None, True)
    (approval,) = (agent := agent_for(example)).pending()
    assert (approval.reason.endswith("ann has approved."), payments(example)) == (True, [])
    assert agent.approve(approval.id, by="bob").status == "done"
    agent.delete(approval.thread)
    (entry,) = agent.record()
    assert payments(example) == [("R-9", "48000.00", "ann, bob")]
    assert (entry.user, list(entry.approved_by), entry.outcome) == ("dan", ["ann", "bob"], "done")
