"""Puts approvals to a graph's client as an interrupt, and stores the answer that `Command(resume=…)` brings."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from handrail.base.errors import AlreadyDecided, InvalidDecision, NotFound
from handrail.base.langgraph_internals import resume_values
from handrail.gate.answers import read_answer
from handrail.gate.callers import account_in, caller_of, server_run, token_roles
from handrail.gate.context import GateContext
from handrail.gate.decisions import record_decisions
from handrail.store import Store
from handrail.store.approvals import Approval

DOUBLE_CLICK_SECONDS = 1.0
"""Nobody reads a question this fast, so an answer without an id was meant for the one before."""
_DECISIONS = ["approve", "edit", "reject", "respond"]


def open_approvals(context: GateContext, ids: Sequence[str]) -> list[Approval]:
    """Return those that are still open, and that the run's caller may decide."""
    found, caller = context.store.approvals.find_each(ids), caller_of(context.config)
    return [each for each in found if each.status == "open" and caller.may_decide(each, context.thread)]


def interrupt_value(shown: Sequence[Approval], hint: str | None) -> dict[str, Any]:
    """In the form of LangChain's `HumanInTheLoopMiddleware`, with each approval's id added."""
    again = f"Nothing was decided. {hint}\n\n" if hint else ""
    return {
        "action_requests": [
            {"name": q.tool, "args": q.args, "description": f"{again}{q.reason}\n\n{q.preview}", "id": q.id}
            for q in shown
        ],
        "review_configs": [{"action_name": q.tool, "allowed_decisions": list(_DECISIONS)} for q in shown],
    }


def record_answer(context: GateContext, answer: Any, shown: Sequence[Approval], *, in_order: bool) -> str | None:
    """Store the decisions in a resume value. Returns what is wrong with it, if anything: then nothing was decided.

    Raising would make LangGraph hand the same bad answer to every later run. `in_order` is as in `read_answer`.
    """
    caller, run = caller_of(context.config), server_run(context.config)
    try:
        decided = read_answer(answer, shown, in_order=in_order)
        unnamed, keyed = [asked for asked, decision in decided if not decision.id], bool(resume_values(context.config))
        if any(is_stale(context.store, asked, run, caller.began, keyed=keyed) for asked in unnamed):
            raise InvalidDecision(
                "That answer may have been meant for an earlier question. "
                "Answer again, under a new run_id, or name the approval's id."
            )
        signed = {"by": caller.name} if caller.name else {}
        with suppress(AlreadyDecided, NotFound):  # the store says what holds
            decided = [(asked, decision.model_copy(update=signed)) for asked, decision in decided]
            record_decisions(context.gate, decided, context, run, token_roles(account_in(context.config)))
    except InvalidDecision as error:
        return str(error)
    return None


def is_stale(store: Store, question: Approval, run: str | None, began: float | None, *, keyed: bool = False) -> bool:
    """Whether an answer without an id is a server's repeat after a crash, or the second half of a double click.

    An answer that is `keyed` by its interrupt's id was made for this question, however soon it comes.
    """
    if run is None:
        return False
    if run == question.asked_in or store.approvals.decided_in(question.thread, run):
        return True
    age = (began or _time_in(run) or store.now()) - question.asked
    if age >= DOUBLE_CLICK_SECONDS:
        return False
    follows_answer = question.asked_in is not None and store.approvals.decided_in(question.thread, question.asked_in)
    return age < 0 or (follows_answer and not keyed)


def _time_in(run: str) -> float | None:
    """Return the latest time at which a version 7 UUID can have been made. It begins with its time in ms."""
    try:
        id = UUID(run)
    except ValueError:
        return None
    return ((id.int >> 80) + 1) / 1000 if id.version == 7 else None
