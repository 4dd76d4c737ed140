"""Threads, approvals and the record of calls. Only `checkpoints` and `messages` import LangChain."""

from dataclasses import replace
from pathlib import Path

from handrail.store.approvals import Approvals
from handrail.store.calls import Calls
from handrail.store.database import Database
from handrail.store.leases import Leases
from handrail.store.marks import Marks
from handrail.store.permissions import Permissions
from handrail.store.replies import Replies
from handrail.store.threads import Offers, Thread, Threads


class Store:
    """Making one touches no file."""

    def __init__(self, location: str) -> None:
        self.database = Database(location)
        self.transaction = self.database.transaction
        self.threads = Threads(self.database)
        self.calls = Calls(self.database)
        self.approvals = Approvals(self.database)
        self.permissions = Permissions(self.database)
        self.marks = Marks(self.database)
        self.replies = Replies(self.database)
        self.offers = Offers(self.database)
        self.leases = Leases(self.database)

    def listing(self, agent: str | None, user: str | None = None, most: int | None = None) -> list[Thread]:
        """The latest threads. One whose runner has died, or whose questions have expired, is `stopped`."""
        asking = {approval.thread for approval in self.approvals.pending(agent=agent) if not approval.hosted}

        def current(thread: Thread) -> Thread:
            if thread.status not in ("running", "waiting"):
                return thread
            running = self.leases.is_held(thread.id)
            return replace(thread, status="waiting" if thread.id in asking else "running" if running else "stopped")

        return list(map(current, self.threads.latest(agent, user, most)))

    def link(self, other: "Store") -> None:
        sql = "INSERT INTO handrail_links VALUES (?) ON CONFLICT DO NOTHING"
        self.database.change(sql, [other.database.location])

    def linked(self) -> list["Store"]:
        """The linked stores that still exist."""
        rows = self.database.query("SELECT location FROM handrail_links ORDER BY location")
        return [Store(location) for (location,) in rows if Path(location).is_file()]
