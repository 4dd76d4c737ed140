"""`/approvals`: a user's own questions, and for a reviewer everyone's.

Aegra shows a thread to its owner alone. So a decision goes to the store under the caller's name, and the thread then
goes on in a run of its owner's, which the reviewer does not see.
"""

import heapq
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any

from aegra_api.api.runs import create_run
from aegra_api.api.threads import get_thread, get_thread_state
from aegra_api.core.auth_deps import require_auth
from aegra_api.core.orm import get_session
from aegra_api.models import RunCreate, User
from aegra_api.services.langgraph_service import get_langgraph_service
from fastapi import APIRouter, Body, Depends, HTTPException, Query

from handrail.base.background import off_loop
from handrail.base.errors import AlreadyDecided, InvalidDecision, NotFound
from handrail.gate.answers import Decision, read_decision
from handrail.gate.callers import may_review, name_of, token_roles
from handrail.gate.context import HookContext
from handrail.gate.decisions import call_of, record_decisions
from handrail.graph.config import AgentConfig
from handrail.graph.hosting import deployment
from handrail.server.tokens import ANONYMOUS
from handrail.store.approvals import Approval
from handrail.store.threads import Thread
from handrail.tools.definition.context import Context

router = APIRouter(prefix="/approvals", tags=["Approvals"])
Account = Annotated[Any, Depends(require_auth)]
Session = Annotated[Any, Depends(get_session)]


@router.get("")
def pending(
    account: Account, limit: Annotated[int, Query(ge=1, le=1000)] = 100, after: str | None = None
) -> list[dict[str, Any]]:
    """The open approvals that you may decide, oldest first. `after` is the last id of the page before."""
    last = None if after is None else _find(after, account)[1]
    found = heapq.merge(*(_pending_for(account, agent, last) for agent in deployment.agents.values()), key=_sort_key)
    return [approval.to_dict() for approval in islice(found, limit)]


@router.get("/{id}")
def show(id: str, account: Account) -> dict[str, Any]:
    """One approval, with its decision, and in `outcome` the status of its call."""
    agent, approval, _ = _find(id, account)
    return approval.to_dict() | {"outcome": call_of(agent.gate.store, approval).status}


@router.post("/{id}", status_code=202)
async def decide(id: str, answer: Annotated[Any, Body()], account: Account, session: Session) -> dict[str, Any]:
    """Decide one approval, as in `{"type": "approve"}`. Its thread goes on in the background."""
    agent, approval, thread = await off_loop(partial(_find, id, account))
    decision = read_decision(answer)
    if decision.id not in (None, id):
        raise InvalidDecision(f"The decision names another approval than {id}.")
    if name := name_of(account):
        decision = decision.model_copy(update={"by": name})
    owner = User(identity=thread.user or ANONYMOUS, is_authenticated=thread.user is not None)
    try:
        aegra_thread = await get_thread(thread.id, owner, session)
    except HTTPException as error:
        if error.status_code != 404:
            raise
        await off_loop(partial(withdraw, agent, thread.id))
        raise NotFound(f"Thread {thread.id} has been deleted, so approval {id} is withdrawn.") from None
    await session.commit()  # gives its connection back: reading the state takes one of its own
    agent = await _agent_of(aegra_thread.metadata.get("graph_id"), agent)
    context: Any = {}
    if decision.edited_action:  # a tool's check of the new arguments may ask for it
        state = await get_thread_state(thread.id, False, None, owner)
        context = state.values.get("context") or {}
    continue_run = partial(
        create_run, thread.id, RunCreate(assistant_id=aegra_thread.metadata["assistant_id"], checkpoint={})
    )
    try:
        await off_loop(partial(_record, agent, approval, decision, context, account))
    except AlreadyDecided:
        # Nothing has run since: the approval expired, or the worker that took the first decision died.
        if aegra_thread.status != "busy" and approval.decided and thread.updated < approval.decided:
            await continue_run(owner, session)
        raise
    run = await continue_run(owner, session)
    return (await off_loop(partial(agent.gate.store.approvals.get, id))).to_dict() | {"run_id": run.run_id}


def withdraw(agent: AgentConfig, thread: str) -> None:
    """Withdraw a deleted thread's approvals. The record stays, since a thread's owner may not erase it."""
    store = agent.gate.store
    with store.transaction(thread):
        served = [question.call for question in store.approvals.pending(thread=thread) if question.asked_in]
        for call in store.calls.get(thread, served).values():
            if call.status == "waiting":
                store.calls.move(call, status="unknown" if call.doubtful else "skipped")
        store.approvals.withdraw_unneeded(thread)


def _pending_for(account: Any, agent: AgentConfig, last: Approval | None) -> Iterator[Approval]:
    approvals = agent.gate.store.approvals
    user = None if may_review(account) or token_roles(account) else name_of(account)
    after = last.id if last and approvals.find(last.id) else None  # it may be of an agent with another store
    while page := approvals.pending(agent=agent.name, user=user, limit=200, after=after):
        later = (each for each in page if not last or _sort_key(each) > _sort_key(last))
        yield from (each for each in later if _visible_thread(agent, each, account))
        after = page[-1].id


def _sort_key(approval: Approval) -> tuple[float, str]:
    return approval.sequence, approval.id


async def _agent_of(graph: str | None, named: AgentConfig) -> AgentConfig:
    """Return the agent of the thread's own graph. Two graphs may have agents of one name with different tools."""
    service = get_langgraph_service()
    agent = (
        getattr(await service.get_graph_for_validation(graph), "agent", None)
        if graph in service.list_graphs()
        else None
    )
    return agent if isinstance(agent, AgentConfig) and agent.name == named.name else named


def _find(id: str, account: Any) -> tuple[AgentConfig, Approval, Thread]:
    """Find an approval that the caller may decide. Another user's raises the same `NotFound` as a missing one."""
    for agent in deployment.agents.values() if id.isalnum() else ():
        if (approval := agent.gate.store.approvals.find(id)) and (thread := _visible_thread(agent, approval, account)):
            return agent, approval, thread
    raise NotFound(f"You have no approval {id!r:.60}. GET /approvals lists the open ones.")


def _visible_thread(agent: AgentConfig, approval: Approval, account: Any) -> Thread | None:
    """Return the approval's thread, if a server keeps it and the caller may decide for it."""
    is_ours = approval.hosted and approval.agent == agent.name
    thread = agent.gate.store.hosted_threads.find(approval.thread) if is_ours else None
    is_reviewer = may_review(account) or approval.role in (token_roles(account) or ())
    return thread if thread and (thread.user == name_of(account) or is_reviewer) else None


def _record(agent: AgentConfig, approval: Approval, decision: Decision, context: Any, account: Any) -> None:
    approval.require_open()
    gate = agent.gate.current()
    hooks = HookContext(gate=gate, tool_context=Context(approval.user, context, approval.thread, deps=gate.deps))
    record_decisions(gate, [(approval, decision)], hooks, token_roles=token_roles(account))
