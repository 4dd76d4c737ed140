"""Hands each of a run's approvals to `on_approval`, once."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from handrail.base.background import block_on
from handrail.base.errors import AlreadyDecided, InvalidDecision
from handrail.gate.answers import read_decision
from handrail.run import Run
from handrail.runner import Leg, Opening, Runner
from handrail.store.approvals import Approval

OnApproval = Callable[[Approval], Any]
"""Returns True, False or a `Decision`; or None, to leave the approval open. It may be async."""


class Handing:
    def __init__(self, runner: Runner, on_approval: OnApproval | None) -> None:
        self._runner = runner
        self._on_approval = on_approval
        self._seen: set[str] = set()
        self._repeated: set[str] = set()
        """The calls of unknown outcome that a plain yes has run again."""

    def decision(self, id: str, answer: Callable[[Approval], Any]) -> Opening:
        """The questions that are open beside the decided one have been handed on before."""

        def noting(approval: Approval) -> Any:
            if self._on_approval:
                self._seen.update(a.id for a in self._runner.kit.store.approvals.pending(thread=approval.thread))
            return answer(approval)

        return self._runner.decision(id, noting)

    def next(self, run: Run) -> Opening | None:
        """The first decision that `on_approval` makes."""
        while self._on_approval and (approval := self._unseen(run)):
            if inspect.isawaitable(answer := self._on_approval(approval)):
                answer = block_on(answer)
            if opening := self._answer(approval, answer):
                return opening
        return None

    async def anext(self, run: Run) -> Opening | None:
        while self._on_approval and (approval := self._unseen(run)):
            if inspect.isawaitable(answer := self._on_approval(approval)):
                answer = await answer
            if opening := self._answer(approval, answer):
                return opening
        return None

    def _answer(self, approval: Approval, answer: object) -> Opening | None:
        if answer is None:
            return None
        if isinstance(answer, str):  # a web hook's reply is often the word "ok", and no person has said it
            raise InvalidDecision(
                f"on_approval returned the text {answer!r:.60}. Return True, False or a Decision, or None to leave "
                f"the question open. Approval {approval.id} of thread {approval.thread} stays open."
            )
        if approval.unknown and read_decision(answer).type in ("approve", "edit"):
            # A rule that says yes to such calls would repeat a write that always times out, without end.
            if approval.call in self._repeated or self._runner.kit.store.leases.is_held(approval.thread, approval.call):
                return None
            self._repeated.add(approval.call)

        def opening(held: ExitStack) -> Leg:
            try:
                return self._runner.decision(approval.id, lambda _: answer)(held)
            except AlreadyDecided:
                if not self._runner.kit.store.approvals.get(approval.id).closed_by_itself:
                    raise
                return self._runner.resumption(approval.thread)(held)

        return opening

    def _unseen(self, run: Run) -> Approval | None:
        if approval := next((approval for approval in run.pending if approval.id not in self._seen), None):
            self._seen.add(approval.id)
        return approval
