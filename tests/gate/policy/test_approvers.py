"""Who may say yes, through `Agent` and through the gate in a user's graph."""

import time
from concurrent.futures import CancelledError

import pytest
from langgraph.types import Command

from handrail import (
    Agent,
    AlreadyDecided,
    Approvers,
    Context,
    Effect,
    Gate,
    InvalidDecision,
    NotFound,
    SetupError,
    tool,
)
from handrail.testing import ScriptedModel, call
from support.hosts import HOSTS, Host, asked

ROLES = {"finance": ["ann", "bob", "cy", "dan"], "board": ["eve"]}
DAN = {"configurable": {"thread_id": "t", "user": "dan"}}


def by_sum(eur):
    return Approvers("board") if eur > 100_000 else Approvers("finance", count=2 if eur > 10_000 else 1)


class Desk:
    """A payment that dan has asked for. `decide` also goes on with the run."""

    def __init__(self, kind, eur, options=(), roles=ROLES, **settings):
        self.paid, self.kind = [], kind

        def pay(eur: float, context: Context) -> str:
            """Pays."""
            self.paid.append((eur, *context.approved_by))
            return "Paid."

        tools, turns = (
            [tool(pay, **{"risk": "write", "approvers": by_sum, **dict(options)})],
            [call("pay", eur=eur), "ok"],
        )
        if kind == "Agent":
            self.inbox = Agent(ScriptedModel(turns), tools, roles=roles, **settings)
            self.inbox.run("go", thread="t", user="dan")
        else:
            self.inbox = Gate(tools, roles=roles, **settings)
            self.graph = Host.of(kind, self.inbox, turns)
            self.graph("go", DAN)

    @property
    def question(self):
        (approval,) = self.inbox.pending()
        return approval

    def decide(self, how, by, *arguments, **options):
        getattr(self.inbox, how)(self.question.id, *arguments, by=by, **options)
        if self.kind != "Agent":
            self.graph(None, DAN)


@pytest.fixture(params=["Agent", *HOSTS])
def desk(request):
    return lambda *arguments, **options: Desk(request.param, *arguments, **options)


def test_two_people_have_to_say_yes_and_the_tool_learns_who(desk, each_store):
    it = desk(50_000)
    assert it.question.reason == "It needs approval from 2 different people in finance, other than dan: ann, bob, cy."
    it.decide("approve", "ann")
    assert (it.paid, list(it.question.approved_by), it.question.reason[-17:]) == ([], ["ann"], "ann has approved.")
    it.decide("approve", "bob")
    (entry,) = it.inbox.record()
    assert (it.paid, entry.role, list(entry.approved_by)) == ([(50_000, "ann", "bob")], "finance", ["ann", "bob"])


@pytest.mark.parametrize(
    ("how", "by", "said"),
    [
        (("approve",), None, "Name one with `by`"),
        (("reject",), None, "Name one with `by`"),
        (("approve",), "dan", "dan asked for this"),
        (("approve",), " DAN", "asked for this"),
        (("approve", {"eur": 5}), "dan", "dan asked for this"),
        (("respond", "Paid."), "dan", "dan asked for this"),
        (("approve",), "eve", "eve is not in finance"),
        (("reject",), "eve", "eve is not in finance"),
        (("approve",), "an", "an is not in finance"),
        (("approve",), "ann", "ann has already approved"),
    ],
)
def test_anyone_else_is_refused_and_nothing_changes(how, by, said):
    it = Desk("Agent", 50_000)
    it.decide("approve", "ann")
    before = it.question
    with pytest.raises(InvalidDecision, match=said):
        it.decide(how[0], by, *how[1:])
    assert (it.question, it.paid) == (before, [])


@pytest.mark.parametrize("by", ["bob", "dan"], ids=["the role", "whoever asked"])
def test_one_no_ends_it(desk, by):
    it = desk(50_000)
    id = it.question.id
    it.decide("approve", "ann")
    it.decide("reject", by)
    with pytest.raises(AlreadyDecided):
        it.inbox.approve(id, by="cy")
    assert (it.paid, it.inbox.pending()) == ([], [])


@pytest.mark.parametrize(
    ("eur", "edit", "then", "paid"),
    [
        (500, 400, [], (400, "bob")),
        (50_000, 500, [], (500, "bob")),
        (500, 50_000, ["cy"], (50_000, "bob", "cy")),
        (50_000, 60_000, ["ann"], (60_000, "bob", "ann")),
        (500, 500_000, ["eve"], (500_000, "eve")),
    ],
)
def test_an_edit_voids_earlier_yeses_and_is_judged_anew(desk, eur, edit, then, paid):
    it = desk(eur)
    if eur > 10_000:
        it.decide("approve", "ann")
    it.decide("approve", "bob", {"eur": edit})
    for name in then:
        assert (it.paid, it.question.args, it.question.reason[:14]) == ([], {"eur": edit}, "It was edited.")
        it.decide("approve", name)
    assert it.paid == [paid]


@pytest.mark.parametrize(
    "options",
    [
        {"approvers": lambda eur: Approvers("finance") if eur > 100 else None},
        {"approvers": None, "effect": lambda eur: Effect(risk="destructive" if eur > 100 else None)},
        {"approvers": None, "effect": lambda eur: Effect(reason="Overdrawn." if eur > 100 else None)},
    ],
    ids=["a rule", "a higher risk", "a reason"],
)
def test_an_edit_that_brings_in_something_new_asks_again(desk, options):
    it = desk(50, options)
    it.decide("approve", "dan", {"eur": 5000})
    assert (it.paid, it.question.args) == ([], {"eur": 5000})
    it.decide("approve", "ann")
    assert it.paid == [(5000, "ann")]


def test_only_ask_if_waives_under_a_rule(desk):
    it = desk(500, {"ask_if": lambda eur: eur >= 100}, allow=["pay"])
    with pytest.raises(InvalidDecision, match="always"):
        it.decide("approve", "ann", always=True)
    assert (it.paid, it.question.always, desk(5, allow=["pay"], store=":memory:").paid) == ([], None, [])
    assert desk(50, {"ask_if": lambda eur: eur >= 100}, store=":memory:").paid == [(50,)]


def test_ask_if_can_give_its_reason_and_a_read_asks_too():
    it = Desk("Agent", 500, {"risk": "read", "ask_if": lambda eur: eur >= 100 and "It is 100 EUR or more."})
    assert it.question.reason.startswith("pay asks: It is 100 EUR or more. It needs approval from one person")


@pytest.mark.parametrize("rule", [lambda eur: 1 / 0, lambda eur: "finance", lambda eur: Approvers("finance", 0)])
def test_a_call_whose_rule_fails_never_runs(desk, rule):
    it = desk(5, {"approvers": rule, "ask_if": lambda eur: False})
    assert (it.paid, it.inbox.pending()) == ([], [])


@pytest.mark.parametrize(
    ("roles", "said"),
    [(None, "no roles are known"), (lambda name: "finance", "a list of roles"), (lambda name: {}[name], "KeyError")],
)
def test_without_a_clear_word_on_roles_nobody_decides(roles, said):
    with pytest.raises(InvalidDecision, match=said):
        Desk("Agent", 500, roles=roles).decide("approve", "ann")


def test_roles_can_be_a_function():
    it = Desk("Agent", 50_000, roles=lambda name: ["finance"] if name.lower() in ("ann", "bob") else None)
    it.decide("approve", "ann")
    with pytest.raises(InvalidDecision, match="already approved"):
        it.decide("approve", "Ann")
    it.decide("approve", "bob")
    assert it.paid == [(50_000, "ann", "bob")]


def test_on_approval_is_asked_after_each_yes_and_needs_a_name(desk):
    names = iter(["ann", "bob"])
    assert desk(50_000, on_approval=lambda _: {"type": "approve", "by": next(names)}).paid == [(50_000, "ann", "bob")]
    alone = desk(50_000, on_approval=lambda _: {"type": "approve", "by": "ann"}, store=":memory:")
    assert (alone.paid, list(alone.question.approved_by)) == ([], ["ann"])
    with pytest.raises(InvalidDecision, match="`by`"):
        desk(500, on_approval=lambda _: True, store=":memory:")


@pytest.mark.parametrize("kind", HOSTS)
def test_a_resume_value_is_held_to_the_rule(kind):
    it = Desk(kind, 50_000)
    assert "Name one with `by`" in asked(it.graph(Command(resume="yes"), DAN))[0]["description"]
    shown = asked(it.graph(Command(resume={"type": "approve", "by": "ann"}), DAN))[0]["description"]
    assert ("ann has approved." in shown, it.paid) == (True, [])
    it.graph(Command(resume={"type": "approve", "by": "bob"}), DAN)
    assert it.paid == [(50_000, "ann", "bob")]


def test_running_a_write_of_unknown_outcome_again_takes_as_many_people():
    attempts = []

    @tool(risk="write", approvers=Approvers("finance", 2))
    def pay() -> None:
        """Pays."""
        attempts.append(1)
        raise CancelledError

    agent = Agent(ScriptedModel([call("pay")]), [pay], roles=ROLES)
    id = agent.run("go").pending[0].id
    agent.approve(id, by="ann")
    (doubt,) = agent.approve(id, by="bob").pending
    agent.settle(doubt.id, "run_again", by="ann")
    assert (doubt.unknown, len(attempts)) == (True, 1)
    agent.settle(doubt.id, "run_again", by="cy")
    assert len(attempts) == 2


def test_a_write_of_unknown_outcome_keeps_the_arguments_that_it_ran_with():
    @tool(risk="write", approvers=by_sum)
    def pay(eur: float) -> None:
        """Pays."""
        raise CancelledError

    agent = Agent(ScriptedModel([call("pay", eur=500), "ok"]), [pay], roles=ROLES)
    (doubt,) = agent.approve(agent.run("go").pending[0].id, by="ann").pending
    with pytest.raises(InvalidDecision, match="may have happened"):
        agent.approve(doubt.id, {"eur": 50_000}, by="ann")
    assert agent.settle(doubt.id, "happened", by="ann").calls[0].args == {"eur": 500}


def test_an_editors_yes_expires_too(monkeypatch):
    it = Desk(next(iter(HOSTS)), 500, expire_after="1h")
    it.inbox.approve(it.inbox.pending()[0].id, {"eur": 50_000}, by="ann")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7200)
    it.graph(None, DAN)
    assert [(each.args, each.approved_by) for each in it.inbox.pending()] == [({"eur": 50_000}, {})]


def test_the_record_outlives_its_thread_until_it_is_purged(desk, each_store):
    it = desk(500)
    it.decide("approve", "ann")
    before = it.inbox.record()
    it.inbox.delete("t")
    assert (it.inbox.record(), it.inbox.record("t"), it.inbox.threads()) == (before, before, [])
    with pytest.raises(NotFound):
        it.inbox.delete("t")
    it.inbox.purge("t")
    assert it.inbox.record() == []


def test_deleting_withdraws_an_open_question_and_keeps_its_yes():
    it = Desk("Agent", 50_000)
    it.decide("approve", "ann")
    it.inbox.delete("t")
    (entry,) = it.inbox.record()
    assert (entry.decision, entry.outcome, list(entry.to_dict()["approved_by"])) == ("withdrawn", "skipped", ["ann"])


def test_mistakes_in_the_set_up_are_named():
    def pay(eur: float) -> None:
        """Pays."""

    with pytest.raises(SetupError, match=r"Approvers\(…\) or a function"):
        tool(pay, approvers="finance")
    with pytest.raises(SetupError, match="'euro'"):
        tool(pay, approvers=lambda euro: None)
    with pytest.raises(SetupError, match="lists of names"):
        Gate([], roles={"finance": "ann"})
    with pytest.raises(SetupError, match="needs the role 'finanse'"):
        Gate([tool(pay, approvers=Approvers("finanse"))], roles=ROLES)
