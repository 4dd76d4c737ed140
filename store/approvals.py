"""The inbox: questions put to a person, and how each was decided."""

import time
from dataclasses import asdict, dataclass
from typing import Any, Literal

from handrail.base.errors import AlreadyDecided, ApprovalExpired, NotFound
from handrail.store.database import Database
from handrail.store.table import Table, filters

ApprovalStatus = Literal["open", "approved", "rejected", "answered", "happened", "not_happened", "withdrawn", "expired"]
_OVERDUE = "status = 'open' AND expires <= ?"


@dataclass(frozen=True, kw_only=True)
class Approval:
    """One question about one call."""

    id: str
    thread: str
    user: str | None
    tool: str
    args: dict[str, Any]
    preview: str
    reason: str
    always: dict[str, list[Any]] | None
    """The targets that "always" would remember. None where that would not cover the next such call."""
    agent: str
    call: str
    asked: float
    asked_in: str | None
    """The server's run that raised the question, if a server runs the graph."""
    unknown: bool = False
    """Whether the call has started before, and the question is whether it happened."""
    expires: float | None = None
    hosted: bool = False
    """Whether a server or another checkpointer keeps its thread, so that a yes has to be given there."""
    status: ApprovalStatus = "open"
    final: dict[str, Any] | None = None
    """The arguments that were approved, where an edit has changed them."""
    message: str | None = None
    by: str | None = None
    decided: float | None = None
    decided_in: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def require_open(self) -> None:
        if self.status == "withdrawn":
            raise AlreadyDecided(f"Approval {self.id} was withdrawn: its thread went on without the call.")
        if self.status == "expired":
            raise ApprovalExpired(
                f"Approval {self.id} has expired, so its call does not run. Resume thread {self.thread} to go on."
            )
        if self.status != "open":
            who = f" by {self.by}" if self.by else ""
            how = f"settled as {self.status}" if self.status.endswith("happened") else self.status
            raise AlreadyDecided(f"Approval {self.id} was already {how}{who}. The first decision stands.")


class Approvals:
    def __init__(self, database: Database) -> None:
        as_json = ("args", "preview", "reason", "always", "final", "message")
        self._database = database
        self._table = Table(database, "handrail_approvals", Approval, as_json)

    def add(self, approval: Approval) -> None:
        self._table.insert(approval)

    def find(self, id: str) -> Approval | None:
        self._expire()
        return self._table.first("id = ?", id)

    def get(self, id: str) -> Approval:
        if approval := self.find(id):
            return approval
        raise NotFound(f"There is no approval {id!r} in this store. `pending` lists the open ones.")

    def pending(
        self, *, agent: str | None = None, thread: str | None = None, user: str | None = None
    ) -> list[Approval]:
        """The open approvals, oldest first."""
        self._expire()
        where, values = filters(agent=agent, thread=thread, user=user)
        return self._table.select(f"status = 'open' AND {where} ORDER BY asked", *values)

    def blocking(self, thread: str) -> list[Approval]:
        """Those that a thread of ours waits for. A hosted thread of the same id is another conversation."""
        return [approval for approval in self.pending(thread=thread) if not approval.hosted]

    def all(self, agent: str | None, thread: str | None) -> list[Approval]:
        self._expire()
        where, values = filters(agent=agent, thread=thread)
        return self._table.select(f"{where} ORDER BY asked", *values)

    def of_thread(self, thread: str) -> list[Approval]:
        return self.all(None, thread)

    def edited(self, thread: str, root: str) -> list[Approval]:
        calls = "SELECT id FROM handrail_calls WHERE thread = ? AND root = ?"
        return self._table.select(f'thread = ? AND "final" IS NOT NULL AND call IN ({calls})', thread, thread, root)

    def decided_in(self, thread: str, run: str) -> bool:
        """Whether a server's run has delivered a decision before."""
        return bool(self._table.first("thread = ? AND decided_in = ?", thread, run))

    def decide(self, id: str, status: ApprovalStatus, **details: Any) -> None:
        """The first decision wins. Any later one raises `AlreadyDecided`."""
        self._expire()
        if not self._table.update(
            {"status": status, "decided": time.time(), **details}, "id = ? AND status = 'open'", id
        ):
            self.get(id).require_open()

    def withdraw_unneeded(self, thread: str) -> None:
        """Take out of the inbox the questions whose calls no longer wait."""
        self._table.update(
            {"status": "withdrawn", "decided": time.time()},
            "thread = ? AND status = 'open' AND id NOT IN "
            "(SELECT approval FROM handrail_calls WHERE thread = ? AND status = 'waiting')",
            thread,
            thread,
        )

    def _expire(self) -> None:
        """Close what is overdue. Whoever looks first does it, so no process has to be running when time is up."""
        now, overdue = time.time(), f"SELECT id FROM handrail_approvals WHERE {_OVERDUE}"
        if not self._database.query(f"{overdue} LIMIT 1", [now]):
            return
        with self._database.transaction():
            self._database.change(
                f"UPDATE handrail_calls SET status = 'expired' WHERE status = 'waiting' AND approval IN ({overdue})",
                [now],
            )
            sql = f"UPDATE handrail_approvals SET status = 'expired', decided = expires WHERE {_OVERDUE}"
            self._database.change(sql, [now])
