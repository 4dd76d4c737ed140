"""Threads, approvals and the record of calls. Only `checkpoints` and `messages` import LangChain."""

from dataclasses import replace
from pathlib import Path

from handrail.store.approvals import Approvals
from handrail.store.calls import Calls
from handrail.store.engines import open_database
from handrail.store.leases import Leases
from handrail.store.marks import Marks
from handrail.store.permissions import Permissions
from handrail.store.replies import Replies
from handrail.store.spending import Spending
from handrail.store.threads import HOSTED_THREADS, Offers, Thread, Threads

_UNFINISHED = ("running", "waiting", "hosted")


class Store:
    """All tables of one database. It connects on first use."""

    def __init__(self, location: str) -> None:
        self.database = open_database(location)
        self.transaction = self.database.transaction
        self.threads = Threads(self.database)
        self.hosted_threads = Threads(self.database, HOSTED_THREADS)
        """Threads whose messages a server or another checkpointer keeps. `setup` holds a server's address and error."""
        self.calls = Calls(self.database)
        self.approvals = Approvals(self.database)
        self.permissions = Permissions(self.database)
        self.spending = Spending(self.database)
        self.marks = Marks(self.database)
        self.replies = Replies(self.database)
        self.offers = Offers(self.database)
        self.leases = Leases(self.database)

    def now(self) -> float:
        """Return the database's time. Every stored time comes from here, since machines' clocks differ."""
        return self.database.now()

    def listing(
        self, agent: str | None, user: str | None = None, limit: int | None = None, after: str | None = None
    ) -> list[Thread]:
        """List the latest threads, hosted ones too. One whose runner died or whose approvals expired is `stopped`."""
        last = None if after is None else self.threads.find(after) or self.hosted_threads.get(after)
        found = [
            (thread, table is self.hosted_threads)
            for table in (self.threads, self.hosted_threads)
            for thread in table.latest(agent, user, limit, last)
        ]
        found = sorted(found, key=lambda entry: (entry[0].updated, entry[0].id), reverse=True)[:limit]
        unsettled = [thread.id for thread, _ in found if thread.status in _UNFINISHED]
        asking = {(approval.thread, approval.hosted) for approval in self.approvals.open_in(unsettled)}

        def current(thread: Thread, hosted: bool) -> Thread:
            if thread.status not in _UNFINISHED:
                return thread
            if (thread.id, hosted) in asking:
                return replace(thread, status="waiting")
            if thread.status == "hosted":  # a gate does not learn when its graph's runs end
                return thread
            return replace(thread, status="running" if self.leases.is_held(thread.id) else "stopped")

        return [current(*entry) for entry in found]

    def compiled_threads(self, agent: str | None, since: float) -> list[Thread]:
        """List the threads that a compiled `Agent` ran under another checkpointer. The store has only their calls."""
        older = "SELECT sequence FROM handrail_calls WHERE created < ? ORDER BY sequence DESC LIMIT 1"  # has an index
        rows = self.database.query(
            'SELECT thread, agent, max("user"), max(created) FROM handrail_calls '
            f"WHERE sequence > COALESCE(({older}), 0) AND hosted = 1 AND agent = COALESCE(?, agent) "
            "AND NOT EXISTS (SELECT 1 FROM handrail_served WHERE handrail_served.id = thread) GROUP BY thread, agent",
            [since, agent],
        )
        asking = {(a.thread, a.agent) for a in self.approvals.open_in([row[0] for row in rows]) if a.hosted}
        return [
            Thread(id, name, user, "", None, "waiting" if (id, name) in asking else "hosted", updated)
            for id, name, user, updated in rows
        ]

    def stalled(self, agent: str | None) -> list[str]:
        """List the threads whose runner died during a write, or before an approved one."""
        unfinished = self.calls.threads_with_unfinished_write(agent)
        free = [thread for thread in unfinished if not self.leases.is_held(thread) and self.threads.find(thread)]
        # One that still has a question open goes on when that is decided.
        return [thread for thread in free if not self.approvals.blocking(thread)]

    def link(self, other: "Store") -> None:
        sql = "INSERT INTO handrail_links VALUES (?) ON CONFLICT DO NOTHING"
        self.database.change(sql, [other.database.location])

    def linked(self) -> list["Store"]:
        """Return the linked stores that still exist."""
        rows = self.database.query("SELECT location FROM handrail_links ORDER BY location")
        return [Store(location) for (location,) in rows if Path(location).is_file()]
