"""`Budget`, and the accounts that count a run's model requests against its own and those of the runs around it.

A run's own replies are counted from its messages. A run inside one of its tools has other messages, so it writes each
of its replies to the outer run's store. A refused reply is in no messages, and is written there too.
All outlast a pause and a restart.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage

from handrail.base.errors import SetupError
from handrail.base.notes import origin_of
from handrail.graph.request.shortening import total_tokens
from handrail.graph.state import Turn
from handrail.models.charges import Charge
from handrail.store import Store


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The most that one message may use, sub-agents included. Past it, the run ends as `limit`."""

    tokens: int | None = None
    """Input and output together, summed over all requests."""
    usd: float | None = None

    def __post_init__(self) -> None:
        if self.tokens is None and self.usd is None:
            raise SetupError("A Budget needs tokens=, usd= or both.")
        if self.tokens is not None and (type(self.tokens) is not int or self.tokens < 1):
            raise SetupError(f"A Budget's tokens must be a whole number, 1 or more, not {self.tokens!r:.60}.")
        if self.usd is not None and (type(self.usd) not in (int, float) or not 0 < self.usd < math.inf):
            raise SetupError(f"A Budget's usd must be an int or a float above 0, not {self.usd!r:.60}.")


@dataclass(frozen=True)
class Spent:
    tokens: int = 0
    usd: float = 0
    unpriced: str | None = None
    """A model whose cost is missing from `usd`."""

    def plus(self, charge: Charge, tokens: int, budget: Budget) -> "Spent":
        usd = charge.usd if budget.usd else 0  # so that the prices are only loaded where they count
        unpriced = next(iter(charge.models), "the model") if usd is None else self.unpriced
        return Spent(self.tokens + tokens, self.usd + (usd or 0), unpriced)


@dataclass(frozen=True)
class Account:
    """One run's work on one message."""

    store: Store
    thread: str
    turn: str
    period: str
    """The id of the message after which the budget counts: the user's, or the last before a resume at a limit."""
    budget: Budget | None
    own: Spent
    """What the run's own replies have used in this period."""

    @classmethod
    def of(
        cls, store: Store, thread: str, turn: Turn, messages: Sequence[AnyMessage], budget: Budget | None
    ) -> "Account":
        period, own = turn.get("budget_from", turn["id"]), Spent()
        for index in reversed(range(len(messages))) if budget else ():
            if (message := messages[index]).id in (period, turn["id"]):
                break
            if budget and isinstance(message, AIMessage) and origin_of(message) == "model":
                charge = Charge.of(message)
                own = own.plus(charge, _tokens(charge, messages, index + 1), budget)
        return cls(store, thread, turn["id"], period, budget, own)

    @classmethod
    def from_data(cls, store: Store, data: dict[str, Any]) -> "Account":
        budget = data["budget"] and Budget(**data["budget"])
        return cls(store, data["thread"], data["turn"], data["period"], budget, Spent(**data["own"]))

    def to_data(self) -> dict[str, Any]:
        data = asdict(replace(self, store=None))  # type: ignore[arg-type]
        return {name: value for name, value in data.items() if name != "store"}

    def verdict(self) -> tuple[str, str] | None:
        """Return the status and the error with which a run has to end, if it may make no further request."""
        if not (budget := self.budget):
            return None
        spent = self.own
        for entry in _entries(self.store, self.thread, self.turn):
            if entry["period"] == self.period:
                spent = spent.plus(Charge(**entry["charge"]), entry["tokens"], budget)
        advice = "Resume the thread to spend as much again, or raise the budget."
        if budget.tokens and spent.tokens >= budget.tokens:
            return "limit", f"Stopped after {spent.tokens:,} tokens, with a budget of {budget.tokens:,}. {advice}"
        if budget.usd and spent.usd >= budget.usd:
            return "limit", f"Stopped after {spent.usd:.4g} USD, with a budget of {budget.usd:g}. {advice}"
        if spent.unpriced and not budget.tokens:
            return (
                "failed",
                f"The cost of {spent.unpriced} is unknown, so usd cannot bound it. Give the Budget tokens too.",
            )
        return None


def charge_to(accounts: Iterable[Account], reply: AIMessage, history: Sequence[AnyMessage]) -> None:
    """Count a reply against runs whose messages do not hold it."""
    charge, id = Charge.of(reply), uuid4().hex
    entry = {"id": id, "charge": asdict(charge), "tokens": _tokens(charge, [*history, reply], None)}
    for account in accounts:
        note = json.dumps(entry | {"turn": account.turn, "period": account.period})
        account.store.marks.add(account.thread, f"{account.turn}/{id}", "usage", note)


def inner_charges(store: Store, thread: str, turn: str | None) -> list[Charge]:
    """Return what the runs inside a thread's tools have used, in one turn or in all."""
    by_id = {entry["id"]: entry for entry in _entries(store, thread, turn)}  # a sub-agent's account repeats some
    return [Charge(**entry["charge"]) for entry in by_id.values()]


def _entries(store: Store, thread: str, turn: str | None) -> list[dict[str, Any]]:
    with store.database.decoding():
        entries = map(json.loads, store.marks.notes(thread, "usage", turn))
        return [entry for entry in entries if turn in (None, entry["turn"])]


def _tokens(charge: Charge, messages: Sequence[AnyMessage], end: int | None) -> int:
    """The reported tokens. Without any, an estimate from the request and its reply, so that a budget still ends."""
    return charge.input_tokens + charge.output_tokens if charge.reported else total_tokens(messages[:end])
