"""What an `Agent` keeps in its store, and can show or change without running anything."""

from functools import partial
from typing import Any

from handrail.base.background import off_loop
from handrail.base.errors import NotFound, UsageError, WrongUser
from handrail.gate.policy.permissions import Permission
from handrail.inputs import as_name
from handrail.permissions import grant
from handrail.run import Run
from handrail.runner import Runner, Unset
from handrail.store.approvals import Approval
from handrail.store.deleting import delete_thread
from handrail.store.permissions import Grant
from handrail.store.record import Entry, read_record
from handrail.store.table import ALL
from handrail.store.threads import Thread


class Books:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._store = runner.kit.store

    @property
    def name(self) -> str:
        return self._runner.kit.name

    def pending(self, *, user: str | None = None, limit: int | None = None, after: str | None = None) -> list[Approval]:
        """This agent's open approvals, oldest first, from any process. `after` is the last id of the page before."""
        return self._store.approvals.pending(agent=self.name, **_page(user, limit, after))

    async def apending(
        self, *, user: str | None = None, limit: int | None = None, after: str | None = None
    ) -> list[Approval]:
        return await off_loop(partial(self.pending, user=user, limit=limit, after=after))

    def approval(self, id: str) -> Approval:
        """One of this agent's approvals, open or closed, so that you can check who may decide it."""
        approval = self._store.approvals.get(as_name("An approval's id", id))
        if approval.agent != self.name:
            raise NotFound(f"Approval {id} is in the inbox of the agent named {approval.agent!r}. Use that agent.")
        return approval

    async def aapproval(self, id: str) -> Approval:
        return await off_loop(partial(self.approval, id))

    def get(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        """Where a thread stands. Nothing runs. With `user`, another's thread raises `WrongUser`."""
        self._check_user(thread, user)
        return self._runner.get(thread)._from(self)

    async def aget(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        return await off_loop(partial(self.get, thread, user=user))

    def threads(self, *, user: str | None = None, limit: int | None = None, after: str | None = None) -> list[Thread]:
        """This agent's threads, the latest first. `after` is the last id of the page before."""
        return self._store.listing(self.name, **_page(user, limit, after))

    async def athreads(
        self, *, user: str | None = None, limit: int | None = None, after: str | None = None
    ) -> list[Thread]:
        return await off_loop(partial(self.threads, user=user, limit=limit, after=after))

    def stalled(self) -> list[str]:
        """The threads whose process died during a write, or between a yes and its write. Each needs a `resume`."""
        return self._store.stalled(self.name)

    async def astalled(self) -> list[str]:
        return await off_loop(self.stalled)

    def delete(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> None:
        """Remove a thread for good, with its messages, approvals, record and permissions. `user` is as in `get`."""
        self._check_user(thread, user)
        delete_thread(self._store, as_name("thread", thread), self.name)

    async def adelete(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> None:
        await off_loop(partial(self.delete, thread, user=user))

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

    def _check_user(self, thread: str, user: str | Unset | None) -> None:
        if user is not Unset.UNSET:
            id, store = as_name("thread", thread), self._store
            if (store.threads.find(id) or store.served.get(id)).user != user:
                raise WrongUser(f"Thread {thread} belongs to another user.")


def _page(user: object, limit: object, after: object) -> dict[str, Any]:
    if limit is not None and (type(limit) is not int or not 1 <= limit <= ALL):
        raise UsageError(f"limit takes a whole number from 1, or None for all, not {limit!r:.60}.")
    return {"user": _optional("user", user), "most": limit, "after": _optional("after", after)}


def _optional(what: str, value: object) -> str | None:
    return None if value is None else as_name(what, value)
