"""Standing permissions: those that were granted, and those that people gave by answering "always"."""

import secrets
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from handrail.base.errors import NotFound
from handrail.store.database import Database
from handrail.store.table import Table

_SCOPE = ("user", "thread", "targets", "approval")


@dataclass(frozen=True, kw_only=True)
class Grant:
    """A stored permission."""

    id: str = field(default_factory=lambda: secrets.token_hex(6))
    agent: str
    user: str | None
    """None stands for every user, and "" for runs that have none."""
    thread: str | None = None
    """None stands for every thread."""
    tool: str
    targets: dict[str, list[Any]]
    """The values that each of these arguments may have."""
    by: str | None
    granted: float = field(default_factory=time.time)
    source: str = field(repr=False)
    approval: str | None = None
    """The approval that was answered with "always". Its values are literal: a `*` is no pattern."""
    shape: str | None = field(default=None, repr=False)
    """How the tool was declared at that answer. It holds for no other declaration."""

    @property
    def waiver(self) -> str:
        """How the record names it, for a call that it let run unasked."""
        return f"permission {self.id}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Permissions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = Table(database, "handrail_permissions", Grant, ("targets",))

    def add(self, grant: Grant) -> None:
        self._table.insert(grant)

    def add_once(self, grant: Grant) -> Grant:
        """Add a grant, or return an equal one that exists. A duplicate would still hold after one was revoked."""
        with self._database.transaction(grant.thread or f"permissions of {grant.agent}", durable=True):
            for other in self.matching(grant.agent, grant.user, grant.thread or "", grant.tool, grant.source):
                if all(getattr(other, name) == getattr(grant, name) for name in _SCOPE):
                    return other
            self.add(grant)
        return grant

    def matching(self, agent: str, user: str | None, thread: str, tool: str, source: str) -> list[Grant]:
        """Return the grants that apply, by four index look-ups. With OR, both engines would scan all users."""
        ids = " UNION ALL ".join(
            f'SELECT id FROM handrail_permissions WHERE agent = ? AND tool = ? AND "user" {whose} AND thread {where}'
            for whose in ("IS NULL", "= ?")
            for where in ("IS NULL", "= ?")
        )
        narrowed = [(), (thread,), (user or "",), (user or "", thread)]
        values = [value for more in narrowed for value in (agent, tool, *more)]
        return self._table.select(f"id IN ({ids}) AND source = ? ORDER BY granted", *values, source)

    def of_agent(self, agent: str | None) -> list[Grant]:
        return self._table.select("agent = COALESCE(?, agent) ORDER BY granted, id", agent)

    def find(self, id: str) -> Grant | None:
        return self._table.first("id = ?", id)

    def revoke(self, id: str, agent: str | None) -> None:
        if not self._table.delete("id = ? AND agent = COALESCE(?, agent)", id, agent):
            raise NotFound(f"There is no standing permission {id!r}. `permissions` lists them.")
