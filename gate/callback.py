"""Hands approvals to the user's `on_approval` function."""

import inspect
from asyncio import AbstractEventLoop
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from handrail.base.background import block_on, off_loop
from handrail.base.errors import InvalidDecision
from handrail.gate.answers import Decision, read_decision
from handrail.gate.policy.approvers import has_approved
from handrail.store import Store
from handrail.store.approvals import Approval

OnApproval = Callable[[Approval], Any]
"""Returns True, False or a `Decision`; or None, to leave the approval open. It may be async."""


class ApprovalCallback:
    """Asks `on_approval` about each approval of one run: once, and again after each yes that is not the last."""

    def __init__(self, store: Store, on_approval: OnApproval | None) -> None:
        self._store, self._on_approval = store, on_approval
        self._seen: set[tuple[str, int]] = set()
        self._repeated: set[str] = set()
        """The calls of unknown outcome that a plain yes has run again."""

    def skip_open_beside(self, id: str) -> None:
        """Skip the approvals that are open in the same thread as this one. `on_approval` has seen them before."""
        if self._on_approval and isinstance(id, str) and (approval := self._store.approvals.find(id)):
            self._seen.update(self._store.approvals.open_with_yeses(approval.thread).items())

    def skip(self, id: str, yeses: int) -> None:
        """Skip an approval for as long as it has this many yeses."""
        self._seen.add((id, yeses))

    def first_decision(
        self, pending: Iterable[Approval], loop: AbstractEventLoop | None = None
    ) -> tuple[Approval, Decision] | None:
        """Ask about the approvals in turn, until one is decided. An async function runs on `loop`."""
        for approval, answer in self._ask(pending):
            if decision := self._read(approval, block_on(answer, loop) if inspect.isawaitable(answer) else answer):
                return approval, decision
        return None

    async def afirst_decision(self, pending: Iterable[Approval]) -> tuple[Approval, Decision] | None:
        for approval, answer in self._ask(pending):
            given = await answer if inspect.isawaitable(answer) else answer
            if decision := await off_loop(lambda: self._read(approval, given)):  # noqa: B023
                return approval, decision
        return None

    def _ask(self, pending: Iterable[Approval]) -> Iterator[tuple[Approval, Any]]:
        if self._on_approval is None:
            return
        for approval in pending:
            if _stage(approval) not in self._seen:
                self._seen.add(_stage(approval))
                yield approval, self._on_approval(approval)

    def _read(self, approval: Approval, answer: object) -> Decision | None:
        if answer is None:
            return None
        if isinstance(answer, str):  # a web hook's reply is often the word "ok", and no person has said it
            raise InvalidDecision(
                f"on_approval returned the text {answer!r:.60}. Return True, False or a Decision, or None to leave "
                f"the question open. Approval {approval.id} of thread {approval.thread} stays open."
            )
        decision = read_decision(answer, approval)
        if decision.type in ("approve", "edit") and (approval.needs_answer or has_approved(approval, decision.by)):
            return None
        if decision.type in ("approve", "edit") and approval.unknown:
            # A rule that says yes to such calls would repeat a write that always times out, without end.
            if approval.call in self._repeated or self._store.leases.is_held(approval.thread, approval.call):
                return None
            if len(approval.approved_by) + 1 >= approval.needed:
                self._repeated.add(approval.call)
        return decision


def _stage(approval: Approval) -> tuple[str, int]:
    return approval.id, len(approval.approved_by)
