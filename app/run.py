"""What a run returns, and how that is read from the store."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, cast

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolMessage

from handrail.base.notes import is_request, notes_on
from handrail.graph.request.output import OutputTool
from handrail.graph.request.shortening import Cut, build_prompt
from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.store.calls import OPEN, CallRecord, CallStatus
from handrail.store.checkpoints import Checkpoints
from handrail.store.messages import as_data
from handrail.views.displayed import Displayed

RunStatus = Literal["done", "waiting", "limit", "failed", "hosted"]
STILL_RUNNING = "The run has not ended yet."


@dataclass(frozen=True)
class Usage:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Of the input tokens, those that the provider read from its cache."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @classmethod
    def of(cls, replies: Sequence[AIMessage]) -> "Usage":
        counts = [reply.usage_metadata for reply in replies if reply.usage_metadata]
        details = [item for count in counts for item in count.get("input_token_details", {}).items()]
        return cls(
            len(replies),
            sum(count["input_tokens"] for count in counts),
            sum(count["output_tokens"] for count in counts),
            sum(n for kind, n in details if kind.endswith("cache_read") and isinstance(n, int)),
        )


@dataclass(frozen=True)
class Call:
    """One call that the model made, and what became of it."""

    id: str
    tool: str
    args: dict[str, Any]
    """The final arguments, after any edit."""
    status: CallStatus
    result: str | None
    """What the model was told."""
    risk: str
    repairs: list[str]
    edited: bool
    by: str | None
    """Who made the latest decision on it."""
    waiver: str | None
    """What let a write run unasked: `allow`, `ask_if` or `permission ID`."""
    seconds: float | None
    approvals: list[Approval] = field(repr=False)
    """Every question about it, with its decision."""


@dataclass(frozen=True)
class Step:
    """One request to the model."""

    tools: list[str]
    reply: dict[str, Any]
    """Its `text` and `calls`, as the model wrote them."""
    usage: Usage
    seconds: float
    system: str = field(repr=False)
    position: int = field(repr=False)
    """The index of the reply in `Run.messages`. The request held the messages before it."""
    _messages: Sequence[AnyMessage] = field(repr=False, compare=False)
    _cut: Cut = field(repr=False)

    @property
    def shortened(self) -> bool:
        """Whether the history had to be shortened for this request."""
        return any(self._cut)

    @property
    def prompt(self) -> list[AnyMessage]:
        """The messages that were sent."""
        system = [SystemMessage(self.system)] if self.system else []
        return build_prompt(system, self._messages[: self.position], self._cut)

    def to_dict(self) -> dict[str, Any]:
        # The messages themselves stand once, in the run.
        prompt = {"system": self.system, "messages": self.position, "shortened": self.shortened}
        details = {"tools": self.tools, "reply": self.reply, "usage": asdict(self.usage), "seconds": self.seconds}
        return {"prompt": prompt, **details}


@dataclass(frozen=True)
class Run(Displayed):
    """Where a thread stands. `calls`, `steps` and `usage` count from the user's latest message."""

    status: RunStatus
    text: str
    thread: str
    error: str | None
    pending: list[Approval]
    calls: list[Call]
    usage: Usage
    steps: list[Step] = field(repr=False)
    messages: list[AnyMessage] = field(repr=False)
    output: Any = field(default=None, repr=False)
    """The answer as an instance of the `output` class, whose JSON is `text`."""

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for `json.dumps`."""
        return vars(self) | {
            "pending": [approval.to_dict() for approval in self.pending],
            "calls": [asdict(call) for call in self.calls],
            "usage": asdict(self.usage),
            "steps": [step.to_dict() for step in self.steps],
            "output": None if self.output is None else json.loads(self.text),
            "messages": [as_data(message) for message in self.messages],
        }


def read_run(
    store: Store, thread: str, *, all_turns: bool = False, saved: tuple[dict[str, Any], bool] | None = None
) -> Run:
    """Read a thread from the store.

    With `all_turns`, calls, steps and usage cover the whole thread. `saved` is its state, if already loaded.
    """
    if not store.threads.find(thread):
        return read_hosted(store, thread, None)
    state, unfinished = saved or Checkpoints(store.database).state(thread)
    messages: list[AnyMessage] = state.get("messages", [])
    approvals = [approval for approval in store.approvals.of_thread(thread) if not approval.hosted]
    pending = [approval for approval in approvals if approval.status == "open"]

    status: RunStatus = state.get("status", "failed")
    error = state.get("error")
    if pending:
        status, error = "waiting", None
    elif unfinished:
        expired = any(a.status == "expired" and a.id in state.get("questions", ()) for a in approvals)
        stopped = "An approval has expired, so its call does not run." if expired else "The run was stopped."
        status = "failed"
        error = STILL_RUNNING if store.leases.is_held(thread) else f"{stopped} Resume the thread to go on."

    requests = (index for index in reversed(range(len(messages))) if is_request(messages[index]))
    first = 0 if all_turns else next(requests, 0)
    replies = {i: m for i, m in enumerate(messages) if i >= first and isinstance(m, AIMessage)}
    records = store.calls.of_thread(thread, None if all_turns or not messages else messages[first].id)
    schema = state["turn"]["output"] if status == "done" else None
    return Run(
        status=status,
        text=str(messages[-1].text) if status == "done" else "",
        thread=thread,
        error=error,
        pending=pending,
        calls=_calls([call for call in records if not call.hosted], approvals, messages[first:]),
        usage=Usage.of(list(replies.values())),
        steps=_steps(store, replies, messages),
        messages=messages,
        output=OutputTool(schema).value(messages[-1].text) if schema else None,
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
    return [
        Call(
            id=call.id,
            tool=call.tool,
            args=call.args,
            status="unknown" if call.status == "waiting" and call.doubtful else call.status,
            result=results.get(call.id, call.result),
            risk=call.risk,
            repairs=call.repairs,
            edited=call.edited,
            by=next((a.by for a in reversed(asked.get(call.id, ())) if a.decided), None),
            waiver=call.waiver if call.started else None,
            seconds=call.seconds,
            approvals=asked.get(call.id, []),
        )
        for call in records
    ]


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
