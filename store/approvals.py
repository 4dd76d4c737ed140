"""The inbox: questions put to a person, and how each was decided."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from handrail.base.errors import AlreadyDecided, ApprovalExpired, NotFound
from handrail.base.text import revealed
from handrail.store.database import Database
from handrail.store.sequence import next_sequence
from handrail.store.table import NO_LIMIT, Table, batches, filters, placeholders

ApprovalStatus = Literal["open", "approved", "rejected", "answered", "happened", "not_happened", "withdrawn", "expired"]
_OVERDUE = "thread = ? AND status = 'open' AND expires <= ?"
_IN_TIME = "status = 'open' AND (expires IS NULL OR expires > ?)"
BY_THE_TOOL = "late result"
"""`by` where a write that had timed out ended before anyone answered."""


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A request for a person to decide one call."""

    id: str
    thread: str
    user: str | None
    tool: str
    args: dict[str, Any]
    preview: str
    reason: str
    always: dict[str, list[Any]] | None
    """The targets that "always" would remember, or None if "always" is not offered."""
    agent: str
    call: str
    asked: float
    asked_in: str | None
    """The server's run that raised the question, if a server runs the graph."""
    unknown: bool = False
    """Whether it asks about a write whose outcome is unknown."""
    needs_answer: bool = False
    """Whether the tool has asked the question in `preview`, through `interrupt()`. Answer it with `respond`."""
    expires: float | None = None
    hosted: bool = False
    """Whether a server or another checkpointer keeps the thread, which has to be continued there."""
    role: str | None = None
    """The role that may decide it, or None for anyone."""
    needed: int = 1
    """How many people have to approve."""
    approved_by: dict[str, float] = field(default_factory=dict)
    """Those who have approved so far, each with the time."""
    status: ApprovalStatus = "open"
    final: dict[str, Any] | None = None
    """The arguments that were approved, where an edit has changed them."""
    message: str | None = None
    by: str | None = None
    decided: float | None = None
    decided_in: str | None = None
    sequence: float = field(default=0, repr=False, compare=False)
    """Its position in the audit record. See `store.sequence`."""

    @property
    def closed_by_itself(self) -> bool:
        """Whether it has expired, or its write has ended. Nobody has then continued its thread."""
        return self.status == "expired" or self.by == BY_THE_TOOL

    @property
    def decided_by(self) -> str | None:
        """`by`, or all who said yes where it took several."""
        return ", ".join(self.approved_by) if self.status == "approved" and self.approved_by else self.by

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def require_open(self) -> None:
        if self.status == "withdrawn":
            raise AlreadyDecided(f"Approval {self.id} was withdrawn: its thread went on without the call.")
        if self.status == "expired":
            raise ApprovalExpired(
                f"Approval {self.id} has expired, so its call does not run. Resume thread {self.thread} to go on."
            )
        if self.by == BY_THE_TOOL:
            raise AlreadyDecided(
                f"Approval {self.id} needs no answer any more: {self.tool} ended after its timeout, and its result is "
                f"on record. Resume thread {self.thread} to go on."
            )
        if self.status != "open":
            who = f" by {self.by}" if self.by else ""
            how = f"settled as {self.status}" if self.status.endswith("happened") else self.status
            raise AlreadyDecided(f"Approval {self.id} was already {how}{who}. The first decision stands.")


class Approvals:
    def __init__(self, database: Database) -> None:
        as_json = ("args", "preview", "reason", "always", "final", "message", "approved_by")
        self._database = database
        self._table = Table(database, "handrail_approvals", Approval, as_json)

    def add(self, approval: Approval) -> None:
        self._table.insert(replace(approval, sequence=next_sequence(self._database)))

    def find(self, id: str) -> Approval | None:
        return next(iter(self._select("id = ?", id)), None)

    def find_each(self, ids: Sequence[str]) -> list[Approval]:
        """Return those that exist, in the order of `ids`."""
        found = {a.id: a for batch in batches(ids) for a in self._select(f"id IN ({placeholders(batch)})", *batch)}
        return [found[id] for id in ids if id in found]

    def get(self, id: str) -> Approval:
        if approval := self.find(id):
            return approval
        raise NotFound(f"There is no approval {id!r} in this store. `pending` lists the open ones.")

    def pending(
        self,
        *,
        agent: str | None = None,
        thread: str | None = None,
        user: str | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[Approval]:
        """The open approvals, oldest first. `after` is the id of the last one of the page before."""
        last = None if after is None else self.get(after)
        if thread is not None:  # it has few, so no planner is left to choose another index than the thread's
            found = [a for a in self.open_in([thread]) if agent in (None, a.agent) and user in (None, a.user)]
            return [a for a in found if not last or _sort_key(a) > _sort_key(last)][:limit]
        where, values = filters(agent=agent, user=user)
        if last:
            where, values = f"{where} AND (sequence, id) > (?, ?)", [*values, *_sort_key(last)]
        return self._select(f"status = 'open' AND {where} ORDER BY sequence, id LIMIT ?", *values, limit or NO_LIMIT)

    def open_in(self, threads: Sequence[str]) -> list[Approval]:
        found = (
            self._select(f"thread IN ({placeholders(batch)}) AND status = ?", *batch, "open")
            for batch in batches(threads)
        )
        return sorted((approval for approvals in found for approval in approvals), key=_sort_key)

    def blocking(self, thread: str) -> list[Approval]:
        """Return the approvals that an `Agent`'s thread waits for, and not those of a hosted thread of that id."""
        return [approval for approval in self.pending(thread=thread) if not approval.hosted]

    def all(self, agent: str | None, thread: str | None) -> list[Approval]:
        where, values = filters(agent=agent, thread=thread)
        return self._select(f"{where} ORDER BY sequence, id", *values)

    def of_thread(self, thread: str, turn: str | None = None) -> list[Approval]:
        """With `turn`, leave out the closed approvals of the other turns."""
        if turn is None:
            return self.all(None, thread)
        of_turn = "status = 'open' OR call IN (SELECT id FROM handrail_calls WHERE thread = ? AND turn = ?)"
        return self._select(f"thread = ? AND ({of_turn}) ORDER BY sequence, id", thread, thread, turn)

    def open_with_yeses(self, thread: str) -> dict[str, int]:
        """Map the id of each open approval to its number of yeses. This is far cheaper than reading them whole."""
        sql = f"SELECT id, approved_by FROM handrail_approvals WHERE thread = ? AND {_IN_TIME}"
        rows = self._database.query(sql, [thread, self._database.now()])
        with self._database.decoding():
            return {id: 0 if names == "{}" else len(json.loads(names)) for id, names in rows}

    def edited(self, thread: str, root: str) -> list[Approval]:
        calls = "SELECT id FROM handrail_calls WHERE thread = ? AND root = ?"
        return self._table.select(f'thread = ? AND "final" IS NOT NULL AND call IN ({calls})', thread, thread, root)

    def decided_in(self, thread: str, run: str) -> bool:
        """Whether a server's run has delivered a decision before."""
        return bool(self._table.first("thread = ? AND decided_in = ?", thread, run))

    def decide(self, id: str, status: ApprovalStatus, **details: Any) -> None:
        """The first decision wins. Any later one raises `AlreadyDecided`."""
        now = self._database.now()
        while not self._table.update({"status": status, "decided": now, **details}, f"id = ? AND {_IN_TIME}", id, now):
            self.get(id).require_open()
            now = self._database.now()  # it was overdue a moment ago, so the clock has been set back

    def add_yes(self, approval: Approval, approved_by: dict[str, float]) -> None:
        """Store a yes that is not the last. It goes into the reason too, which every client shows."""
        reason = f"{approval.reason} {revealed(list(approved_by)[-1])} has approved."
        self._table.update({"approved_by": approved_by, "reason": reason}, "id = ?", approval.id)

    def amend(self, id: str, final: dict[str, Any]) -> None:
        """Replace an edit as it was typed by its validated arguments."""
        self._table.update({"final": final}, "id = ?", id)

    def settle(self, id: str, *, happened: bool) -> None:
        """Close the question about an unknown outcome, if it is still open, because the write itself has ended."""
        changes = {"status": "happened" if happened else "not_happened", "decided": self._database.now()}
        self._table.update(changes | {"by": BY_THE_TOOL}, "id = ? AND status = 'open'", id)

    def withdraw_unneeded(self, thread: str) -> None:
        """Withdraw the open approvals whose calls no longer wait."""
        self._table.update(
            {"status": "withdrawn", "decided": self._database.now()},
            "thread = ? AND status = 'open' AND id NOT IN "
            "(SELECT approval FROM handrail_calls WHERE thread = ? AND status = 'waiting')",
            thread,
            thread,
        )

    def _select(self, where: str, *values: Any) -> list[Approval]:
        """Select approvals, and first expire the overdue ones. Expiring on read needs no background process."""
        while True:
            found = self._table.select(where, *values)
            expiring = [(a.thread, a.expires) for a in found if a.status == "open" and a.expires is not None]
            now = self._database.now() if expiring else 0
            if not (overdue := {thread for thread, expires in expiring if expires <= now}):
                return found
            for thread in overdue:
                self._expire(thread, now)

    def _expire(self, thread: str, now: float) -> None:
        with self._database.transaction(thread):
            self._database.change(
                "UPDATE handrail_calls SET status = 'expired' WHERE thread = ? AND status = 'waiting' "
                f"AND approval IN (SELECT id FROM handrail_approvals WHERE {_OVERDUE})",
                [thread, thread, now],
            )
            sql = f"UPDATE handrail_approvals SET status = 'expired', decided = expires WHERE {_OVERDUE}"
            self._database.change(sql, [thread, now])


def _sort_key(approval: Approval) -> tuple[float, str]:
    return approval.sequence, approval.id
