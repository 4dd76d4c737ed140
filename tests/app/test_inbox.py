"""Living with approvals: standing permissions, expiry, unknown outcomes, the record and deleting."""

import asyncio
import csv
import io
import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import (
    Agent,
    AlreadyDecided,
    ApprovalExpired,
    InvalidDecision,
    NotFound,
    Permission,
    SetupError,
    ThreadBusy,
    tool,
)
from handrail.cli.display.export import as_csv, as_jsonl
from handrail.store import Store
from handrail.store.sqlite import SQLite
from handrail.testing import ScriptedModel, call
from support.agents import scripted

pytestmark = pytest.mark.usefixtures("each_store")
REFUND, OTHER = call("refund", order="A-1", eur=30), call("refund", order="B-2", eur=5)
CONFIG = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def later(monkeypatch, each_store):
    """Moves the store's clock forward."""
    engines = {SQLite: SQLite.now, (engine := type(Store(each_store).database)): engine.now}

    def move(seconds):
        for kind, now in engines.items():
            monkeypatch.setattr(kind, "now", lambda database, now=now: now(database) + seconds)

    return move


@pytest.fixture
def hanging():
    """A write that times out the first time."""
    starts = []

    @tool(risk="write", timeout=0.2)
    async def send():
        """Sends."""
        starts.append(1)
        await asyncio.sleep(30 * (len(starts) == 1))

    return SimpleNamespace(send=send, starts=starts)


def test_a_standing_permission_holds_for_its_values_until_it_is_revoked(agent):
    a = agent(REFUND, "ok", OTHER, REFUND)
    granted = a.allow(Permission("refund", order="A-*"), by="boss")
    assert (a.allow(Permission("refund", order="A-*")), agent().permissions()) == (granted, [granted])
    assert a.run("go", user="anyone").calls[0].waiver == f"permission {granted.id}"
    assert a.run("go").status == "waiting"
    with pytest.raises(NotFound):
        agent(name="other").revoke(granted.id)
    a.revoke(granted.id)
    assert (a.run("go").status, a.permissions()) == ("waiting", [])


@pytest.mark.parametrize("scope", ["thread", "user"])
def test_it_can_be_for_one_thread_or_user(shop, scope):
    a = scripted([REFUND, "ok", REFUND, REFUND], shop.tools)
    a.allow("refund", **{scope: "one"})
    assert [a.run("go", **{scope: name}).status for name in ("one", "two", None)] == ["done", "waiting", "waiting"]


@pytest.mark.parametrize(
    ("permission", "message"),
    [("erase", "destructive"), ("status", "only reads"), ("refnd", "refund"), (Permission("refund", to=1), "order")],
)
def test_one_that_could_not_hold_is_refused(shop, permission, message):
    with pytest.raises(SetupError, match=message):
        scripted([], shop.tools).allow(permission)


def test_a_revoked_permission_no_longer_covers_a_call_that_has_yet_to_start(shop):
    a = scripted([[call("erase", order="A"), REFUND]], shop.tools)
    granted = a.allow("refund")
    (approval,) = a.run("go").pending
    a.revoke(granted.id)
    assert (a.approve(approval.id).pending[0].tool, shop.ran) == ("refund", [("erase", "A")])


def test_an_expired_approval_runs_nothing_and_the_thread_goes_on(agent, shop, later):
    a = agent(REFUND, "ok", expire_after="1h")
    (approval,) = a.run("go", thread="t").pending
    later(3590)
    assert a.pending() == [approval]
    later(3601)
    with pytest.raises(ApprovalExpired):
        agent().approve(approval.id)
    assert (a.pending(), a.threads()[0].status, "expired" in a.get("t").error) == ([], "stopped", True)
    run = a.resume("t")
    assert (run.text, run.calls[0].status, "in time" in a.told[0], shop.ran) == ("ok", "expired", True, [])


def test_nor_does_a_late_answer_to_the_plain_graph(shop, later, monkeypatch):
    monkeypatch.setenv("HANDRAIL_EXPIRE_AFTER", "1m")
    graph = Agent(ScriptedModel(REFUND, "ok"), shop.tools, store=":memory:").compile(InMemorySaver())
    graph.invoke({"messages": ["go"]}, CONFIG)
    later(61)
    assert (graph.invoke(Command(resume="yes"), CONFIG)["status"], shop.ran) == ("done", [])


def test_a_yes_that_is_unspent_when_time_is_up_asks_again(shop, later):
    a = scripted([[REFUND, OTHER]], shop.tools, expire_after=60)
    a.approve(a.run("go", thread="t").pending[0].id)
    later(61)
    assert ("expired before" in a.resume("t").pending[0].reason, shop.ran) == (True, [])


@pytest.mark.parametrize("duration", [0, -1, True, "soon", float("nan"), "1e99"])
def test_an_expiry_that_is_no_duration_is_refused(duration):
    with pytest.raises(SetupError, match="expire_after"):
        Agent(ScriptedModel(), expire_after=duration)


@pytest.mark.parametrize("change", ["none", "schema", "destination"])
def test_an_approval_asks_again_if_its_tool_has_changed(change):
    paid = []

    def pay(eur: int, *, bank: str, ledger: list):
        """Pays."""
        ledger.append(bank)

    def pay_monthly(eur: int, monthly: bool = True, *, bank: str, ledger: list):
        """Pays."""
        ledger.append(bank)

    id = scripted([call("pay", eur=1)], [partial(pay, bank="test", ledger=[0])]).run("go").pending[0].id
    function, bank = pay_monthly if change == "schema" else pay, "live" if change == "destination" else "test"
    a = scripted(["ok"], [tool(partial(function, bank=bank, ledger=paid), name="pay")])
    run = a.approve(id)
    if change != "none":
        assert ("has changed" in run.pending[0].reason, paid) == (True, [])
        run = a.approve(run.pending[0].id)
    assert (run.text, paid) == ("ok", [bank])


def test_always_ends_when_the_tool_is_declared_anew(shop):
    a = scripted([REFUND, "ok"], shop.tools)
    a.approve(a.run("go").pending[0].id, always=True)
    parameters = {"properties": {"order": {"type": "string"}, "eur": {"description": "Now in thousands."}}}
    changed = tool(shop.refund.run.function, targets=["order"], schema={"name": "refund", "parameters": parameters})
    assert scripted([REFUND], [changed]).run("go").status == "waiting"


@pytest.mark.parametrize(
    ("outcome", "status", "starts", "told"),
    [
        ("happened", "done", 1, "took effect"),
        ("not_happened", "not_happened", 1, "no effect"),
        ("run_again", "done", 2, "Done"),
    ],
)
def test_an_unknown_outcome_takes_three_answers(agent, hanging, outcome, status, starts, told):
    a = agent(call("send"), "ok", tools=[hanging.send], allow=["send"], expire_after=60)
    (approval,) = a.run("go").pending
    assert (approval.unknown, approval.expires) == (True, None)
    run = a.settle(approval.id, outcome, by="ops")
    assert (run.calls[0].status, len(hanging.starts), told in a.told[0]) == (status, starts, True)
    assert [(entry.by, entry.outcome) for entry in a.record()] == [("allow", "unknown"), ("ops", status)]
    with pytest.raises(AlreadyDecided, match="by ops"):
        a.settle(approval.id, "run_again")


@pytest.mark.parametrize(("typed", "starts"), [("It happened.", 1), ("it didn't", 1), ('"Run it again"', 2)])
def test_they_can_be_typed_and_the_model_cannot_repeat_the_call_unasked(hanging, typed, starts):
    a = Agent(ScriptedModel(call("send"), call("send")), [hanging.send], allow=["send"])
    graph = a.compile(InMemorySaver())
    graph.invoke({"messages": ["go"]}, CONFIG)
    graph.invoke(Command(resume=typed), CONFIG)
    assert (len(hanging.starts), "repeats" in a.pending()[0].reason) == (starts, True)


@pytest.mark.parametrize("outcome", ["happened", "run_again", "yes"])
def test_an_ordinary_question_takes_none_of_them(shop, outcome):
    a = scripted([REFUND], shop.tools)
    with pytest.raises(InvalidDecision):
        a.settle(a.run("go").pending[0].id, outcome)
    assert (len(a.pending()), shop.ran) == (1, [])


def test_an_answer_of_on_approval_that_comes_too_late_runs_nothing_and_the_run_goes_on(agent, shop, later):
    run = agent(REFUND, "It expired.", expire_after=600).run("go", on_approval=lambda _: later(601) or True)
    assert (shop.ran, run.text, run.calls[0].status) == ([], "It expired.", "expired")


@pytest.mark.parametrize("stale", ["yes", "no, yes"])
def test_an_answer_without_ids_does_not_slide_to_the_next_call_when_one_was_decided_elsewhere(shop, stale):
    a = Agent(ScriptedModel([[REFUND, OTHER], "ok"]), shop.tools)
    graph = a.compile(InMemorySaver())
    graph.invoke({"messages": ["go"]}, CONFIG)
    a.reject(a.pending()[0].id)
    (left,) = graph.invoke(Command(resume=stale), CONFIG)["__interrupt__"][0].value["action_requests"]
    assert ("decided elsewhere" in left["description"], shop.ran) == (True, [])
    graph.invoke(Command(resume="yes"), CONFIG)
    assert shop.ran == [("refund", "B-2", 5)]


def test_on_approval_hands_on_each_question_once_and_different_people_decide(agent):
    posted = []
    a = agent([REFUND, OTHER], call("erase", order="A"), on_approval=posted.append)
    assert a.run("go", user="u1").status == "waiting"
    a.approve(posted[0].id, {"eur": 20}, by="ann")
    a.reject(posted[1].id, "no", by="ben")
    assert [approval.tool for approval in posted] == ["refund", "refund", "erase"]
    assert [(e.decision, e.by, e.user, e.proposed.get("eur"), e.final, e.outcome) for e in a.record()] == [
        ("edited", "ann", "u1", 30, {"order": "A-1", "eur": 20}, "done"),
        ("rejected", "ben", "u1", 5, None, "rejected"),
        ("open", None, "u1", None, None, "waiting"),
    ]
    assert agent(name="other").record() == []


def test_an_export_holds_no_formula_and_json_lines_hold_the_exact_text(shop):
    hostile = '=cmd|x;+1\n@SUM(1)\t"-2\x1b'
    a = scripted([call("refund", order=hostile, eur=1), "ok"], shop.tools)
    a.reject(a.run("go", user=" =1+1").pending[0].id, hostile, by="-x")
    text = as_csv(a.record())
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@")) or "\x1b" in cell] == []
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["by"], row["decision"], json.loads(as_jsonl(a.record()))["message"]) == ("'-x", "rejected", hostile)


def test_deleting_a_thread_leaves_none_of_its_text_in_the_stores_files(agent, tmp_path):
    secret = call("refund", order="zebra", eur=1, note="zebra " * 2000)
    a = agent("Kept.", secret, "zebra", secret, "New.", store=tmp_path / "s.db")
    a.run("keep", thread="kept", user="u1")
    a.approve(a.run("zebra", thread="t").pending[0].id, {"note": "zebra"})
    (open_one,) = a.run("again", thread="t").pending
    a.allow(Permission("refund", order="zebra"), thread="t")
    assert ([t.id for t in a.threads()], [t.id for t in a.threads(user="u1")]) == (["t", "kept"], ["kept"])
    with pytest.raises(NotFound):
        agent(store=tmp_path / "s.db", name="other").delete("t")
    a.delete("t")
    assert [path for path in Path(tmp_path).iterdir() if b"zebra" in path.read_bytes()] == []
    for gone in (partial(a.approve, open_one.id), partial(a.get, "t"), partial(a.delete, "t")):
        with pytest.raises(NotFound):
            gone()
    assert (a.get("kept").text, len(a.run("hi", thread="t").messages)) == ("Kept.", 2)


def test_a_running_thread_is_not_deleted():
    def answer(_):
        with pytest.raises(ThreadBusy):
            a.delete("t")
        return "Still here."

    a = scripted([answer], [])
    assert a.run("go", thread="t").text == "Still here."


def test_no_replay_of_a_deleted_thread_sends_again(shop):
    model = ScriptedModel([lambda messages: REFUND if messages[-1].type == "human" else "ok"] * 20)
    a = Agent(model, shop.tools, allow=["refund"])
    graph = a.compile(InMemorySaver())
    graph.invoke({"messages": ["go"]}, CONFIG)
    a.delete("t")
    for state in list(graph.get_state_history(CONFIG)):
        graph.invoke(None, state.config)
    assert len(shop.ran) == 1
