"""The inbox: questions put to a person, and how each was decided."""

import time
from dataclasses import asdict, dataclass
from typing import Any, Literal

from handrail.base.errors import AlreadyDecided, NotFound
from handrail.store.database import Database
from handrail.store.table import Table

ApprovalStatus = Literal["open", "approved", "rejected", "answered", "withdrawn"]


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
    status: ApprovalStatus = "open"
    message: str | None = None
    by: str | None = None
    decided: float | None = None
    decided_in: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def require_open(self) -> None:
        if self.status == "withdrawn":
            raise AlreadyDecided(f"Approval {self.id} was withdrawn: its thread went on without the call.")
        if self.status != "open":
            who = f" by {self.by}" if self.by else ""
            raise AlreadyDecided(f"Approval {self.id} was already {self.status}{who}. The first decision stands.")


class Approvals:
    def __init__(self, database: Database) -> None:
        as_json = ("args", "preview", "reason", "always", "message")
        self._table = Table(database, "handrail_approvals", Approval, as_json)

    def add(self, approval: Approval) -> None:
        self._table.insert(approval)

    def find(self, id: str) -> Approval | None:
        return self._table.first("id = ?", id)

    def get(self, id: str) -> Approval:
        if approval := self.find(id):
            return approval
        raise NotFound(f"There is no approval {id!r} in this store. `pending` lists the open ones.")

    def pending(
        self, *, agent: str | None = None, thread: str | None = None, user: str | None = None
    ) -> list[Approval]:
        """The open approvals, oldest first."""
        wanted = {k: v for k, v in {"agent": agent, "thread": thread, "user": user}.items() if v is not None}
        where = "".join(f' AND "{column}" = ?' for column in wanted)
        return self._table.select(f"status = 'open'{where} ORDER BY asked", *wanted.values())

    def of_thread(self, thread: str) -> list[Approval]:
        return self._table.select("thread = ? ORDER BY asked", thread)

    def decided_in(self, thread: str, run: str) -> bool:
        """Whether a server's run has delivered a decision before."""
        return bool(self._table.first("thread = ? AND decided_in = ?", thread, run))

    def decide(self, id: str, status: ApprovalStatus, message: str | None, by: str | None, run: str | None) -> None:
        """The first decision wins. Any later one raises `AlreadyDecided`."""
        changes = {"status": status, "message": message, "by": by, "decided": time.time(), "decided_in": run}
        if not self._table.update(changes, "id = ? AND status = 'open'", id):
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
