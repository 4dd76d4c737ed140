"""What a run returns, and how that is read from the store."""

from typing import Any, Self, cast

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from handrail.base.notes import is_request, notes_on
from handrail.graph.budget import inner_charges
from handrail.graph.request.output import OutputTool
from handrail.graph.request.output_types import restore_type
from handrail.graph.request.shortening import Cut
from handrail.run_data import Call, Output, RunData, RunStatus, Step, Usage
from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.store.calls import OPEN, CallRecord
from handrail.store.checkpoints import Checkpoints
from handrail.store.threads import CANCELLED

STILL_RUNNING = "The run has not ended yet."


class Run(RunData[Output]):
    """The state of a thread. `calls`, `steps` and `usage` count from the user's latest message."""

    __slots__ = ("_agent",)  # a slot, so that the agent stays out of `to_dict`, `asdict` and comparisons

    def _from(self, agent: object) -> Self:
        """Remember the agent through which a notebook's card decides."""
        if self.pending:
            object.__setattr__(self, "_agent", agent)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leave the agent out of a copy or a pickle."""
        return vars(self)

    def _repr_html_(self) -> str:
        from handrail.views.markup import static_html

        return static_html(self)

    def _ipython_display_(self) -> None:
        from handrail.views.notebook import show_run

        show_run(self, getattr(self, "_agent", None))


def read_run(
    store: Store, thread: str, *, all_turns: bool = False, saved: tuple[dict[str, Any], bool] | None = None
) -> Run:
    """Read a thread from the store.

    With `all_turns`, calls, steps and usage cover the whole thread. `saved` is its state, if already loaded.
    """
    if not (known := store.threads.find(thread)):
        return read_hosted(store, thread, None)
    state, unfinished = saved or Checkpoints(store.database).state(thread)
    messages: list[AnyMessage] = state.get("messages", [])
    requests = (index for index in reversed(range(len(messages))) if is_request(messages[index]))
    first = 0 if all_turns else next(requests, 0)
    turn = None if all_turns or not messages else messages[first].id
    approvals = [approval for approval in store.approvals.of_thread(thread, turn) if not approval.hosted]
    pending = [approval for approval in approvals if approval.status == "open"]

    status: RunStatus = state.get("status", "failed")
    error = state.get("error")
    if known.status == CANCELLED:
        status, error = "cancelled", "The run was cancelled."
    elif pending:
        status, error = "waiting", None
    elif unfinished:
        expired = any(a.status == "expired" and a.id in state.get("questions", ()) for a in approvals)
        stopped = "An approval has expired, so its call does not run." if expired else "The run was stopped."
        status = "failed"
        error = STILL_RUNNING if store.leases.is_held(thread) else f"{stopped} Resume the thread to go on."

    replies = {i: m for i, m in enumerate(messages[first:], first) if isinstance(m, AIMessage)}
    records = store.calls.of_thread(thread, turn)
    may_have_failed = all_turns or status != "done" or "budget_from" in state["turn"]
    inner = inner_charges(store, thread, turn) if records or may_have_failed else []
    schema = state["turn"]["output"] if status == "done" else None
    restore_type(schema)
    return Run(
        status=status,
        text=str(messages[-1].text) if status == "done" else "",
        thread=thread,
        error=error,
        pending=pending,
        calls=_calls([call for call in records if not call.hosted], approvals, messages[first:]),
        usage=Usage.of([reply for reply in replies.values() if notes_on(reply)], inner),
        steps=_steps(store, replies, messages),
        messages=messages,
        output=OutputTool(schema).value(messages[-1].text) if schema else None,
        resumable=error is not None and (unfinished or not state.get("turn", {}).get("futile")),
    )


def read_hosted(store: Store, thread: str, agent: str | None) -> Run:
    """Read a thread that a server or another checkpointer keeps. The store has only its calls and approvals."""
    ours, served = store.threads.find(thread), store.hosted_threads.find(thread)
    served = served if served and agent in (None, served.agent) else None
    records = [c for c in store.calls.of_thread(thread) if agent in (None, c.agent) and (c.hosted or not ours)]
    if not records and not served:
        store.threads.get(thread)
    approvals = [approval for approval in store.approvals.all(agent, thread) if approval.hosted]
    calls = _calls(records, approvals, [])
    pending = [approval for approval in approvals if approval.status == "open"]
    waits = pending or any(call.status in OPEN for call in records)  # for a person, or for its graph's next run
    status: RunStatus = "waiting" if waits else "hosted"
    error = None
    if served and not pending and served.status in ("done", "limit", "failed"):
        status, error = cast(RunStatus, served.status), (served.setup or {}).get("error")
    return Run(status, "", thread, error, pending, calls, Usage(), [], [])


def _calls(records: list[CallRecord], approvals: list[Approval], messages: list[AnyMessage]) -> list[Call]:
    results = {m.tool_call_id: str(m.text) for m in messages if isinstance(m, ToolMessage)}
    asked: dict[str, list[Approval]] = {}
    for approval in approvals:
        asked.setdefault(approval.call, []).append(approval)
    return [as_call(call, asked.get(call.id, []), results.get(call.id)) for call in records]


def as_call(call: CallRecord, approvals: list[Approval], told: str | None = None) -> Call:
    """Describe a call from its record, the questions about it, and its result in the messages."""
    return Call(
        id=call.id,
        tool=call.tool,
        args=call.args,
        status="unknown" if call.status == "waiting" and call.doubtful else call.status,
        result=call.result if told is None else told,
        risk=call.risk,
        repairs=call.repairs,
        edited=call.edited,
        by=next((approval.by for approval in reversed(approvals) if approval.decided), None),
        waiver=call.waiver if call.started else None,
        seconds=call.seconds,
        approvals=approvals,
        parent=call.parent,
    )


def _steps(store: Store, replies: dict[int, AIMessage], messages: list[AnyMessage]) -> list[Step]:
    ours = {position: notes for position, reply in replies.items() if "offer" in (notes := notes_on(reply))}
    offers = {id: store.offers.get(id) for id in {notes["offer"] for notes in ours.values()}}
    return [
        Step(
            tools=offers[notes["offer"]][1],
            reply={"text": str(replies[position].text)} | notes["raw"],
            usage=Usage.of([replies[position]]),
            seconds=notes["seconds"],
            system=offers[notes["offer"]][0],
            position=position,
            _messages=messages,
            _cut=Cut(*notes.get("cut", ())),
        )
        for position, notes in ours.items()
    ]
