"""The data of a run: its calls, steps and usage."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Generic, Literal, TypeVar

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage

from handrail.graph.request.shortening import Cut, build_prompt
from handrail.models.charges import Charge
from handrail.store.approvals import Approval
from handrail.store.calls import CallStatus
from handrail.store.messages import as_data

Output = TypeVar("Output", default=Any, covariant=True)
RunStatus = Literal["done", "waiting", "limit", "failed", "cancelled", "hosted"]


@dataclass(frozen=True)
class Usage:
    """What the model requests used, those of sub-agents included."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Of the input tokens, those that the provider read from its cache."""
    reasoning_tokens: int = 0
    """Of the output tokens, those that the provider reports as reasoning."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """The list price in USD, or None if a request's price is unknown."""
        prices = [charge.usd for charge in vars(self)["_charges"]] if "_charges" in vars(self) else [None]
        known = [price for price in prices if price is not None]
        return math.fsum(known) if len(known) == len(prices) else None

    @classmethod
    def of(cls, replies: Sequence[AIMessage], inner: Sequence[Charge] = ()) -> "Usage":
        """`inner` are the charges of the runs inside tools."""
        charges = [*map(Charge.of, replies), *inner]
        usage = cls(
            len(charges),
            sum(charge.input_tokens for charge in charges),
            sum(charge.output_tokens for charge in charges),
            sum(charge.cached_tokens for charge in charges),
            sum(charge.reasoning_tokens for charge in charges),
        )
        object.__setattr__(usage, "_charges", charges)  # no field, since the fields are counts that callers add up
        return usage


@dataclass(frozen=True)
class Call:
    """One call that the model made, and what became of it."""

    id: str
    tool: str
    args: dict[str, Any]
    """The final arguments, after any edit."""
    status: CallStatus
    """First `ready`, `waiting`, `approved`, `running` or `paused`. In the end `done`, `error`, `invalid`, `rejected`,
    `answered`, `skipped`, `expired`, `unknown` or `not_happened`."""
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
    """Each approval for this call, with its decision."""
    parent: str | None = None
    """For a sub-agent's call, the id of the call that started the sub-agent."""


def calls_by_origin(calls: Sequence[Call]) -> dict[str, list[Call]]:
    """Map the id of each call of the outer agent to that call, followed by those of its sub-agents."""
    groups: dict[str, list[Call]] = {}
    origins: dict[str | None, str] = {}
    for call in calls:
        origins[call.id] = origins.get(call.parent, call.id)
        groups.setdefault(origins[call.id], []).append(call)
    return groups


@dataclass(frozen=True)
class Step:
    """One request to the model."""

    tools: list[str]
    reply: dict[str, Any]
    """The `text` and `calls`, as the model wrote them."""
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
class RunData(Generic[Output]):
    """The fields of a `Run`. The views read this class, and `Run` uses the views."""

    status: RunStatus
    """`done`, `waiting`, `limit`, `failed`, `cancelled`, or `hosted` if another checkpointer keeps the thread."""
    text: str
    """The answer. It is empty until the run is done."""
    thread: str
    error: str | None
    """Why the status is `limit`, `failed` or `cancelled`."""
    pending: list[Approval]
    calls: list[Call]
    usage: Usage
    steps: list[Step] = field(repr=False)
    messages: list[AnyMessage] = field(repr=False)
    output: Output | None = field(default=None, repr=False)
    """The answer as a value of the `output` type. It is None until the run is done."""
    resumable: bool = field(default=False, repr=False)
    """Whether it has an `error`, and `resume` may get past that. False where the same request would fail again."""

    @property
    def changes(self) -> list[Call]:
        """The writes that ran and succeeded, from the record and whatever `text` says."""
        return [call for call in self.calls if call.risk != "read" and call.status == "done"]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON data. They include the system prompt."""
        return vars(self) | {
            "pending": [approval.to_dict() for approval in self.pending],
            "calls": [asdict(call) for call in self.calls],
            "usage": asdict(self.usage),
            "steps": [step.to_dict() for step in self.steps],
            "output": None if self.output is None else json.loads(self.text),
            "messages": [as_data(message) for message in self.messages],
        }
