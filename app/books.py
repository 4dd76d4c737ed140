"""What an `Agent` keeps in its store, and can show or change without running anything."""

from functools import partial

from handrail.base.background import off_loop
from handrail.graph.policy import Permission
from handrail.inputs import as_name
from handrail.permissions import grant
from handrail.run import Run
from handrail.runner import Runner
from handrail.store.approvals import Approval
from handrail.store.deleting import delete_thread
from handrail.store.permissions import Grant
from handrail.store.record import Entry, read_record
from handrail.store.threads import Thread


class Books:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._store = runner.kit.store

    @property
    def name(self) -> str:
        return self._runner.kit.name

    def pending(self, *, user: str | None = None) -> list[Approval]:
        """This agent's open approvals, oldest first, from any process."""
        return self._store.approvals.pending(agent=self.name, user=user)

    async def apending(self, *, user: str | None = None) -> list[Approval]:
        return await off_loop(partial(self.pending, user=user))

    def get(self, thread: str) -> Run:
        """Where a thread stands. Nothing runs."""
        return self._runner.get(thread)

    async def aget(self, thread: str) -> Run:
        return await off_loop(partial(self.get, thread))

    def threads(self, *, user: str | None = None) -> list[Thread]:
        """This agent's threads, the latest first."""
        return self._store.listing(self.name, user)

    async def athreads(self, *, user: str | None = None) -> list[Thread]:
        return await off_loop(partial(self.threads, user=user))

    def delete(self, thread: str) -> None:
        """Remove a thread for good, with its messages, approvals, record and permissions."""
        delete_thread(self._store, as_name("thread", thread), self.name)

    async def adelete(self, thread: str) -> None:
        await off_loop(partial(self.delete, thread))

    def record(self, thread: str | None = None) -> list[Entry]:
        """Every question with its decision, and every write that ran unasked, oldest first."""
        return read_record(self._store, self.name, _optional("thread", thread))

    async def arecord(self, thread: str | None = None) -> list[Entry]:
        return await off_loop(partial(self.record, thread))

    def allow(
        self, permission: str | Permission, *, thread: str | None = None, user: str | None = None, by: str | None = None
    ) -> Grant:
        """Let a write run unasked until it is revoked. `thread` and `user` narrow that to one thread or user."""
        scope = {"thread": _optional("thread", thread), "user": _optional("user", user), "by": _optional("by", by)}
        return grant(self._store, self.name, self._runner.kit.now().tools, permission, **scope)

    async def aallow(
        self, permission: str | Permission, *, thread: str | None = None, user: str | None = None, by: str | None = None
    ) -> Grant:
        return await off_loop(partial(self.allow, permission, thread=thread, user=user, by=by))

    def permissions(self) -> list[Grant]:
        """The standing permissions from `allow()` and "always", oldest first."""
        return self._store.permissions.of_agent(self.name)

    async def apermissions(self) -> list[Grant]:
        return await off_loop(self.permissions)

    def revoke(self, id: str) -> None:
        """Take a standing permission back. It holds for no call that has yet to start."""
        self._store.permissions.revoke(as_name("A permission's id", id), self.name)

    async def arevoke(self, id: str) -> None:
        await off_loop(partial(self.revoke, id))


def _optional(what: str, value: object) -> str | None:
    return None if value is None else as_name(what, value)
