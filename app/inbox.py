"""The inbox, the record and the standing permissions, which `Agent` and `Gate` have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, Generic, Literal, TypeVar, Unpack

from handrail.base.background import off_loop
from handrail.base.errors import UsageError, WrongUser
from handrail.gate.answers import Decision, read_outcome
from handrail.gate.config import GateConfig
from handrail.gate.decisions import approval_of
from handrail.gate.policy.permissions import Permission, grant
from handrail.inputs import as_name
from handrail.pending import Pending
from handrail.requests import Decide, RunOptions, Unset
from handrail.store.approvals import Approval
from handrail.store.deleting import delete_thread
from handrail.store.permissions import Grant
from handrail.store.record import Entry, read_record
from handrail.store.table import NO_LIMIT
from handrail.store.threads import Thread
from handrail.tools.definition.context import Deps

Outcome = Literal["happened", "not_happened", "run_again"]
Decided = TypeVar("Decided")


class Inbox(ABC, Generic[Decided, Deps]):  # noqa: UP046 (`Deps` is declared covariant)
    """After a decision, an `Agent` continues the thread and returns its `Run`. A `Gate` returns the `Approval`."""

    def __init__(self, gate: GateConfig) -> None:
        self._gate, self._store = gate, gate.store

    @abstractmethod
    def _decide(self, request: Decide, options: RunOptions[Any]) -> Decided: ...

    @abstractmethod
    async def _adecide(self, request: Decide, options: RunOptions[Any]) -> Decided: ...

    def _current(self) -> GateConfig:
        """The config with every tool that is known now. This may start MCP servers."""
        return self._gate.current()

    @property
    def name(self) -> str:
        return self._gate.name

    def approve(
        self,
        id: str,
        args: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        always: bool = False,
        **options: Unpack[RunOptions[Deps]],
    ) -> Decided:
        """Approve one call. `args` changes some of its arguments, and `always` stores a permission for its targets."""
        return self._decide(Decide(id, {"type": "approve", "by": by, "always": always}, args), options)

    async def aapprove(
        self,
        id: str,
        args: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        always: bool = False,
        **options: Unpack[RunOptions[Deps]],
    ) -> Decided:
        return await self._adecide(Decide(id, {"type": "approve", "by": by, "always": always}, args), options)

    def reject(
        self, id: str, reason: str | None = None, *, by: str | None = None, **options: Unpack[RunOptions[Deps]]
    ) -> Decided:
        """Reject one call. The model is told the reason."""
        return self.decide(id, {"type": "reject", "message": reason, "by": by}, **options)

    async def areject(
        self, id: str, reason: str | None = None, *, by: str | None = None, **options: Unpack[RunOptions[Deps]]
    ) -> Decided:
        return await self.adecide(id, {"type": "reject", "message": reason, "by": by}, **options)

    def respond(self, id: str, text: Any, *, by: str | None = None, **options: Unpack[RunOptions[Deps]]) -> Decided:
        """Give the model a result without running the call, or answer a tool's `interrupt()` with text or JSON."""
        return self.decide(id, _response(text, by), **options)

    async def arespond(
        self, id: str, text: Any, *, by: str | None = None, **options: Unpack[RunOptions[Deps]]
    ) -> Decided:
        return await self.adecide(id, _response(text, by), **options)

    def settle(
        self, id: str, outcome: Outcome, *, by: str | None = None, **options: Unpack[RunOptions[Deps]]
    ) -> Decided:
        """Say what became of a write whose outcome is unknown: `happened`, `not_happened` or `run_again`."""
        return self.decide(id, {"type": read_outcome(outcome), "by": by}, **options)

    async def asettle(
        self, id: str, outcome: Outcome, *, by: str | None = None, **options: Unpack[RunOptions[Deps]]
    ) -> Decided:
        return await self.adecide(id, {"type": read_outcome(outcome), "by": by}, **options)

    def decide(
        self, id: str, decision: Decision | Mapping[str, Any] | bool, **options: Unpack[RunOptions[Deps]]
    ) -> Decided:
        """Apply a `Decision`, the same as a dict, or True or False."""
        return self._decide(Decide(id, decision), options)

    async def adecide(
        self, id: str, decision: Decision | Mapping[str, Any] | bool, **options: Unpack[RunOptions[Deps]]
    ) -> Decided:
        return await self._adecide(Decide(id, decision), options)

    def pending(self, *, user: str | None = None, limit: int | None = None, after: str | None = None) -> list[Approval]:
        """List the open approvals, oldest first. `after` is the last id of the previous page.

        A notebook shows the list as cards.
        """
        return Pending(self._store.approvals.pending(agent=self.name, **_page(user, limit, after)), self)

    async def apending(
        self, *, user: str | None = None, limit: int | None = None, after: str | None = None
    ) -> list[Approval]:
        return await off_loop(partial(self.pending, user=user, limit=limit, after=after))

    def approval(self, id: str) -> Approval:
        """Return one approval, open or closed."""
        return approval_of(self._gate, as_name("An approval's id", id))

    async def aapproval(self, id: str) -> Approval:
        return await off_loop(partial(self.approval, id))

    def threads(self, *, user: str | None = None, limit: int | None = None, after: str | None = None) -> list[Thread]:
        """List the threads, the latest first.

        `after` is the last id of the previous page. If that thread was deleted, this raises `NotFound`.
        """
        return self._store.listing(self.name, **_page(user, limit, after))

    async def athreads(
        self, *, user: str | None = None, limit: int | None = None, after: str | None = None
    ) -> list[Thread]:
        return await off_loop(partial(self.threads, user=user, limit=limit, after=after))

    def delete(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> None:
        """Delete a thread, except for the record of calls that had `approvers`.

        A running thread is refused. With `user`, another user's thread raises `WrongUser`. Of a thread that a server or
        another checkpointer keeps, only Handrail's part is deleted. No waiver holds in it afterwards, so that a replay
        cannot repeat a write.
        """
        self._check_user(thread, user)
        delete_thread(self._store, as_name("thread", thread), self.name)

    async def adelete(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> None:
        await off_loop(partial(self.delete, thread, user=user))

    def purge(self, thread: str) -> None:
        """Delete a thread with its whole record. Offer this only to operators."""
        delete_thread(self._store, as_name("thread", thread), self.name, purge=True)

    async def apurge(self, thread: str) -> None:
        await off_loop(partial(self.purge, thread))

    def record(self, thread: str | None = None) -> list[Entry]:
        """List an `Entry` for each approval and each write that ran unasked, oldest first."""
        return read_record(self._store, self.name, _optional("thread", thread))

    async def arecord(self, thread: str | None = None) -> list[Entry]:
        return await off_loop(partial(self.record, thread))

    def allow(
        self, permission: str | Permission, *, thread: str | None = None, user: str | None = None, by: str | None = None
    ) -> Grant:
        """Store a permission until it is revoked. `thread` and `user` limit it to one thread or user."""
        scope = {"thread": _optional("thread", thread), "user": _optional("user", user), "by": _optional("by", by)}
        return grant(self._store, self.name, self._current().tools, permission, **scope)

    async def aallow(
        self, permission: str | Permission, *, thread: str | None = None, user: str | None = None, by: str | None = None
    ) -> Grant:
        return await off_loop(partial(self.allow, permission, thread=thread, user=user, by=by))

    def permissions(self) -> list[Grant]:
        """List the stored permissions, oldest first."""
        return self._store.permissions.of_agent(self.name)

    async def apermissions(self) -> list[Grant]:
        return await off_loop(self.permissions)

    def revoke(self, id: str) -> None:
        """Delete a stored permission."""
        self._store.permissions.revoke(as_name("A permission's id", id), self.name)

    async def arevoke(self, id: str) -> None:
        await off_loop(partial(self.revoke, id))

    def _check_user(self, thread: str, user: str | Unset | None) -> None:
        if user is not Unset.UNSET:
            id, store = as_name("thread", thread), self._store
            if (store.threads.find(id) or store.hosted_threads.get(id)).user != user:
                raise WrongUser(f"Thread {thread} belongs to another user.")


def _response(answer: Any, by: str | None) -> dict[str, Any]:
    return {"type": "respond", "message" if isinstance(answer, str) else "value": answer, "by": by}


def _page(user: object, limit: object, after: object) -> dict[str, Any]:
    if limit is not None and (type(limit) is not int or not 1 <= limit <= NO_LIMIT):
        raise UsageError(f"limit takes a whole number from 1, or None for all, not {limit!r:.60}.")
    return {"user": _optional("user", user), "limit": limit, "after": _optional("after", after)}


def _optional(what: str, value: object) -> str | None:
    return None if value is None else as_name(what, value)
