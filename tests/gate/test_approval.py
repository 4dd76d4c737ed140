import asyncio
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from handrail import (
    AlreadyDecided,
    Decision,
    Effect,
    InvalidDecision,
    NotFound,
    Permission,
    ThreadWaiting,
    ToolError,
    tool,
)
from handrail.testing import call

pytestmark = pytest.mark.usefixtures("each_store")
REFUND = call("refund", order="A", eur=30)
OTHER = call("refund", order="B", eur=5)


def test_a_write_waits_and_another_agent_object_approves_it(agent, shop):
    run = agent(REFUND).run("go", user="u1")
    assert (run.status, run.text, shop.ran) == ("waiting", "", [])
    later = agent("Refunded.")
    (approval,) = later.pending()
    assert approval == run.pending[0]
    assert (approval.tool, approval.args, approval.user) == ("refund", {"order": "A", "eur": 30}, "u1")
    assert approval.preview == 'refund\n  order: "A"\n  eur: 30.0'
    done = later.approve(approval.id, by="support")
    assert (done.text, done.calls[0].by, shop.ran) == ("Refunded.", "support", [("refund", "A", 30)])
    assert later.pending() == []


def test_an_edit_patches_the_call_and_the_model_is_told(agent, shop):
    a = agent(REFUND, "ok")
    run = a.approve(a.run("go").pending[0].id, args={"eur": "20"})
    assert shop.ran == [("refund", "A", 20)]
    assert (run.calls[0].args, run.calls[0].edited) == ({"order": "A", "eur": 20}, True)
    assert 'edited the arguments before approving. The call ran with: {"order": "A", "eur": 20.0}' in a.told[0]


@pytest.mark.parametrize(
    "decision",
    [
        {"type": "edit", "edited_action": {"args": {"eur": "lots"}}},
        {"type": "edit", "edited_action": {"args": {"euro": 1}}},
        {"type": "edit", "edited_action": {"name": "erase", "args": {"order": "A"}}},
        {"type": "edit"},
        {"type": "approve", "args": {"eur": 1}},
        {"type": "approve", "edited_action": {"args": {"eur": 1}}},
        {"type": "respond", "message": " "},
        {"type": "maybe"},
        "yes but less",
        1,
    ],
)
def test_a_malformed_decision_changes_nothing(agent, shop, decision):
    a = agent(REFUND)
    run = a.run("go")
    with pytest.raises(InvalidDecision):
        a.decide(run.pending[0].id, decision)
    assert (a.pending(), shop.ran) == (run.pending, [])


def test_reject_and_respond_reach_the_model_and_run_nothing(agent, shop):
    a = agent([REFUND, OTHER], "ok")
    first, second = a.run("go").pending
    assert a.reject(first.id, "too much").pending == [second]
    run = a.respond(second.id, "paid in cash")
    assert [c.status for c in run.calls] == ["rejected", "answered"]
    assert ("too much" in a.told[0], "paid in cash" in a.told[1], shop.ran) == (True, True, [])


def test_a_decision_names_one_call_and_writes_keep_the_models_order(agent, shop):
    a = agent([REFUND, OTHER], "ok")
    first, second = a.run("go").pending
    assert (a.approve(second.id).status, shop.ran) == ("waiting", [])
    a.approve(first.id)
    assert shop.ran == [("refund", "A", 30), ("refund", "B", 5)]


def test_the_first_decision_wins(agent, shop):
    a = agent(REFUND, "ok")
    id = a.run("go").pending[0].id
    a.approve(id, by="support")
    for again in (a.approve, a.reject):
        with pytest.raises(AlreadyDecided, match="approved by support"):
            again(id)
    assert len(shop.ran) == 1


def test_each_named_agent_has_its_own_inbox(agent):
    id = agent(REFUND, name="shop").run("go").pending[0].id
    other = agent(name="mail")
    assert other.pending() == []
    for unknown in (id, "nope"):
        with pytest.raises(NotFound):
            other.approve(unknown)


def test_an_agent_without_the_tool_cannot_spend_the_yes(agent, shop):
    id = agent(REFUND).run("go").pending[0].id
    with pytest.raises(InvalidDecision, match="no tool refund"):
        agent(tools=[shop.status]).approve(id)


def test_exactly_the_shown_arguments_run_though_a_validator_changes_them(agent):
    paid = []

    def pay(cents: Annotated[int, AfterValidator(lambda eur: eur * 100)], note: str = ""):
        """Pays."""
        paid.append(cents)

    a = agent(call("pay", cents=3), "ok", tools=[pay])
    (approval,) = a.run("go").pending
    a.approve(approval.id, args={"note": "x"})
    assert (approval.args, paid) == ({"cents": 300}, [300])
    assert '@tool(risk="read")' in approval.reason


def test_a_new_message_on_a_waiting_thread_is_refused_and_the_approval_stays(agent):
    a = agent(REFUND)
    run = a.run("go")
    with pytest.raises(ThreadWaiting) as refusal:
        a.run("and now?", thread=run.thread)
    assert refusal.value.approvals == a.pending() == run.pending
    assert a.resume(run.thread).pending == run.pending
    assert a.get(run.thread).messages == run.messages


def test_a_rejected_call_is_refused_unasked_for_the_rest_of_the_turn_only(agent, shop):
    a = agent(REFUND, call("refund", eur=30.0, order="A", note=""), "ok", REFUND)
    run = a.reject(a.run("go").pending[0].id)
    assert (run.status, "already rejected" in a.told[1]) == ("done", True)
    assert a.run("do it after all", thread=run.thread).status == "waiting"


def test_after_a_rejection_no_waiver_holds(agent, shop):
    a = agent([call("erase", order="A"), OTHER], allow=["refund"])
    run = a.reject(a.run("go").pending[0].id)
    assert (run.pending[0].tool, run.pending[0].always, shop.ran) == ("refund", None, [])
    assert "rejected" in run.pending[0].reason


@pytest.mark.parametrize(
    ("options", "allow", "asks"),
    [
        ({"risk": "read"}, [], False),
        ({"risk": "read", "ask_if": lambda eur: eur > 10}, [], True),
        ({"risk": "write"}, [], True),
        ({}, ["pay"], False),
        ({"risk": "write", "ask_if": lambda eur, fee: eur + fee > 50}, [], False),
        ({"risk": "write", "ask_if": lambda eur: eur > 10}, ["pay"], True),
        ({"risk": "write", "ask_if": lambda eur: 1 / 0}, ["pay"], True),
        ({"risk": "destructive", "ask_if": lambda: False}, ["pay"], True),
        ({"risk": "read", "effect": lambda: Effect(reason="It is hidden.")}, [], True),
        ({"risk": "write", "effect": lambda: Effect(risk="destructive")}, ["pay"], True),
        ({}, [Permission("pay", to=["a", "b", "c"])], False),
        ({}, [Permission("pay", to="a")], True),
        ({}, [Permission("pay", to=["a", "b"], eur=31)], True),
    ],
)
def test_when_it_asks(agent, options, allow, asks):
    def pay(to: list[str], eur: int, fee: int = 1):
        """Pays."""

    turns = [call("pay", to=["a", "b"], eur=30)] + ([] if asks else ["ok"])
    run = agent(*turns, tools=[tool(pay, **options)], allow=allow).run("go")
    assert run.status == ("waiting" if asks else "done")


def test_a_waiver_does_not_cover_the_same_write_twice_in_a_turn(agent, shop):
    run = agent(REFUND, REFUND, allow=["refund"]).run("go")
    assert (len(shop.ran), "repeats" in run.pending[0].reason) == (1, True)
    assert len(agent([OTHER, OTHER], allow=["refund"]).run("go").pending) == 1


@pytest.mark.parametrize("again", [{"to": "b", "n": 1.0}, {"to": ["b"]}, {"to": "typo"}])
def test_nor_does_it_cover_a_write_that_ran_as_edited_however_it_is_spelt(agent, again):
    sent, first = [], [True]

    @tool(ask_if=lambda: bool(first and first.pop()))
    def send(to: str | list[str], n: float = 1):
        """Sends."""
        sent.append(to)

    a = agent(call("send", to="typo"), call("send", again), tools=[send])
    run = a.approve(a.run("go").pending[0].id, args={"to": "b"})
    assert (sent, "repeats" in run.pending[0].reason) == (["b"], True)


def test_nor_a_write_that_would_pass_on_the_mask_of_a_secret(agent):
    run = agent(call("refund", order="A", eur=1, note="KEY=[secret]"), allow=["refund"]).run("go")
    assert "in place of a secret" in run.pending[0].reason


def test_the_preview_shows_defaults_and_fields_that_a_model_leaves_out_of_its_dump(agent):
    class Scope(BaseModel):
        everything: bool = Field(False, exclude=True)

    def wipe(scope: Scope, cascade: bool = True):
        """Wipes."""

    (approval,) = agent(call("wipe", scope={"everything": True}), tools=[wipe]).run("go").pending
    assert approval.preview == 'wipe\n  scope: {"everything": true}\n  cascade: true (default)'


def test_on_approval_hears_once_of_each_approval_that_it_leaves_open(agent):
    heard = []
    run = agent([REFUND, OTHER]).run("go", on_approval=heard.append)
    assert heard == run.pending


def test_always_remembers_the_agent_the_user_the_tool_and_its_targets(agent, shop):
    a = agent(REFUND, "ok", call("refund", order="A", eur=1), "ok", OTHER, REFUND)
    (approval,) = a.run("go", user="u1").pending
    assert approval.always == {"order": ["A"]}
    a.approve(approval.id, always=True)
    assert [a.run("go", user=user).status for user in ("u1", "u1", "u2")] == ["done", "waiting", "waiting"]
    assert agent(REFUND, name="other").run("go", user="u1").status == "waiting"

    def refund(order: str, eur: float):
        """Another program's tool of the same name."""

    assert agent(REFUND, tools=[tool(refund, targets=["order"])]).run("go", user="u1").status == "waiting"


def test_always_is_refused_where_it_would_not_hold(agent):
    a = agent(call("erase", order="A"))
    with pytest.raises(InvalidDecision, match="always"):
        a.approve(a.run("go").pending[0].id, always=True)


def test_on_approval_decides_each_call_or_leaves_it(agent, shop):
    async def decide(approval):
        edit = Decision(type="edit", edited_action={"args": {"eur": 2}})
        return {"A": True, "B": edit, "C": False, "D": None}[approval.args["order"]]

    a = agent(*(call("refund", order=order, eur=1) for order in "ABCD"))
    assert a.run("go", on_approval=decide).pending[0].args["order"] == "D"
    assert shop.ran == [("refund", "A", 1), ("refund", "B", 2)]


def test_it_asks_again_when_what_the_preview_showed_has_changed(agent, shop):
    world = ["old"]
    refund = tool(shop.refund, effect=lambda order, eur: Effect(f"{world[0]} {order} {eur:g}", basis=world[0]))
    a = agent(REFUND, "ok", tools=[refund])
    (first,) = a.run("go").pending
    world[0] = "new"
    (second,) = a.approve(first.id, args={"eur": 1}).pending
    assert (first.preview, second.preview, second.args["eur"], shop.ran) == ("old A 30", "new A 1", 1, [])
    assert a.approve(second.id).status == "done"


def test_a_person_never_sees_a_call_that_cannot_work(agent, shop):
    def check(order):
        raise ToolError(f"No order {order}.")

    a = agent(REFUND, "ok", tools=[tool(shop.refund, effect=check)])
    assert (a.run("go").status, a.told) == ("done", ["Error: No order A."])


def test_a_failing_preview_falls_back_to_the_arguments(agent, shop):
    (approval,) = agent(REFUND, tools=[tool(shop.refund, preview=lambda: {}["x"])]).run("go").pending
    assert ('order: "A"' in approval.preview, "KeyError" in approval.preview) == (True, True)


@pytest.mark.parametrize(("decision", "starts"), [("approve", 2), ("reject", 1), ("respond", 1)])
def test_a_write_that_times_out_comes_back_as_unknown(agent, shop, decision, starts):
    started = []

    @tool(risk="write", timeout=0.3, idempotent=True)
    async def send():
        """Hangs the first time."""
        started.append(1)
        await asyncio.sleep(30 * (len(started) == 1))

    a = agent([call("send"), REFUND], "ok", tools=[send, shop.refund], allow=["send", "refund"])
    run = a.run("go")
    assert "unknown" in run.pending[0].reason
    assert [c.status for c in run.calls] == ["unknown", "skipped"]
    assert a.resume(run.thread).pending == run.pending
    assert a.decide(run.pending[0].id, {"type": decision, "message": "it arrived"}).status == "done"
    assert (len(started), shop.ran) == (starts, [])
    assert "did not run" not in a.told[0]


@pytest.mark.parametrize("error", [OSError("reset"), ToolError("No.")])
def test_a_write_that_raised_may_have_happened_unless_it_says_otherwise(agent, shop, error):
    @tool(risk="write")
    def send(to: str):
        """Fails."""
        raise error

    a = agent([call("send", to="a"), REFUND], "ok", tools=[send, shop.refund], allow=["send", "refund"])
    thread = a.run("go").thread
    doubtful = not isinstance(error, ToolError)
    assert bool(shop.ran) != doubtful
    turns = [call("send", to="b")] + ([] if doubtful else ["ok"])
    again = agent(*turns, tools=[send], allow=["send"]).run("again, to b", thread=thread)
    assert ["may have happened" in approval.reason for approval in again.pending] == ([True] if doubtful else [])
