"""Hands each of a run's approvals to `on_approval`, once."""

import inspect
from collections.abc import Callable
from typing import Any

from handrail.base.background import block_on
from handrail.run import Run
from handrail.runner import Opening, Runner
from handrail.store.approvals import Approval

OnApproval = Callable[[Approval], Any]
"""Returns True, False or a `Decision`; or None, to leave the approval open. It may be async."""


class Handing:
    def __init__(self, runner: Runner, on_approval: OnApproval | None) -> None:
        self._runner = runner
        self._on_approval = on_approval
        self._seen: set[str] = set()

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
            if answer is not None:
                return self._answer(approval, answer)
        return None

    async def anext(self, run: Run) -> Opening | None:
        while self._on_approval and (approval := self._unseen(run)):
            if inspect.isawaitable(answer := self._on_approval(approval)):
                answer = await answer
            if answer is not None:
                return self._answer(approval, answer)
        return None

    def _answer(self, approval: Approval, answer: object) -> Opening:
        return self._runner.decision(approval.id, lambda _: answer)

    def _unseen(self, run: Run) -> Approval | None:
        if approval := next((approval for approval in run.pending if approval.id not in self._seen), None):
            self._seen.add(approval.id)
        return approval
