"""The approval node: puts the open questions to a person. It changes nothing, and interrupts once."""

from typing import Any
from uuid import UUID

from langgraph.types import Command, interrupt

from handrail.base.errors import InvalidDecision
from handrail.gate.answers import read_answer
from handrail.gate.callers import caller_of
from handrail.gate.decisions import changes_for
from handrail.graph.node import Next, Visit
from handrail.store import Store
from handrail.store.approvals import Approval


def approval(visit: Visit) -> Next:
    asked, caller = visit.state.get("questions", ()), caller_of(visit.config)
    found = map(visit.kit.store.approvals.find, asked)
    shown = [question for question in found if question and question.status == "open"]
    shown = [question for question in shown if caller.may_decide(question, visit.thread)]
    if not shown:  # they were decided through the inbox
        return Command(goto="tools")

    answer = interrupt(_payload(shown, visit.state.get("hint")))
    try:
        decided = read_answer(answer, shown, in_order=len(shown) == len(asked))
        for question, decision in decided:
            if decision.id is None and meant_for_another(visit.kit.store, question, visit.server_run, caller.began):
                raise InvalidDecision(
                    "That answer came from a run that is not newer than the question. "
                    "Answer again under a new run_id, or name the approval's id."
                )
            changes_for(visit, question, decision)
    except InvalidDecision as error:
        # Raising would make the bad answer stick. A new execution gets a new interrupt.
        return Command(goto="approval", update={"hint": str(error), "questions": [q.id for q in shown]})
    signed = {"by": caller.name} if caller.name else {}
    answers = [
        {"approval": question.id, "decision": decision.model_dump() | signed, "run": visit.server_run}
        for question, decision in decided
    ]
    return Command(goto="tools", update={"answers": answers, "hint": None})


def _payload(shown: list[Approval], hint: str | None) -> dict[str, Any]:
    """In the form of LangChain's `HumanInTheLoopMiddleware`, with each approval's id added."""
    again = f"Nothing was decided. {hint}\n\n" if hint else ""
    allowed = ["approve", "edit", "reject", "respond"]
    return {
        "action_requests": [
            {"name": q.tool, "args": q.args, "description": f"{again}{q.reason}\n\n{q.preview}", "id": q.id}
            for q in shown
        ],
        "review_configs": [{"action_name": q.tool, "allowed_decisions": allowed} for q in shown],
    }


def meant_for_another(store: Store, question: Approval, run: str | None, began: float | None) -> bool:
    """Whether an answer without an id is a server's replay, or the second half of a double click."""
    if run is None:
        return False
    if run == question.asked_in or store.approvals.decided_in(question.thread, run):
        return True
    if began is not None:
        return began < question.asked
    try:
        id = UUID(run)
    except ValueError:
        return False
    return id.version == 7 and (id.int >> 80) + 1 < question.asked * 1000  # it begins with its time in ms
