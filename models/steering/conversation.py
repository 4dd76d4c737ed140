"""Turns LangChain's messages into plain turns, and lists the calls made for the latest request.

Calls and results are written as text, because many small models' templates leave them out of the history.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from handrail.base.notes import is_request, notes_on, origin_of
from handrail.base.text import to_json
from handrail.models.steering.engine import Turn
from handrail.prompts import render

STEP_NOTES = "step_notes"
"""The key of `response_metadata` that keeps a step's notes, so that later prompts show the step as it was written."""
RETRY_NOTE = "another_way"
"""The note of a step that looks again for what was not found."""

Status = Literal["succeeded", "failed", "rejected"]

_RESULT_TAG = re.compile(r"<(?=/?(?:result|error)\b)")
# After these the model may not try another way: the call may have taken effect, or nobody is there to decide.
_FINAL = ("unknown", "expired", "not_happened")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Mapping[str, Any]

    def same_as(self, other: Self) -> bool:
        """An argument that is null counts as left out."""
        names = {*self.arguments, *other.arguments}
        return self.name == other.name and all(self.arguments.get(name) == other.arguments.get(name) for name in names)

    def error(self, text: str | None) -> str:
        return render("steering/result", kind="error", tool=self.name, text=text)


@dataclass(frozen=True)
class Step:
    """What the model writes in one turn: its notes, and then calls or a reply."""

    notes: Mapping[str, str | None] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    reply: str = ""

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        """`data` may be the beginning of a step that was cut off."""
        notes = dict(data)
        calls = [Call(call.get("name", ""), call.get("arguments") or {}) for call in notes.pop("calls", None) or ()]
        return cls(notes, calls, notes.pop("reply", ""))

    def as_json(self) -> str:
        """A step that another model wrote has no notes, so any text beside its calls stands in for them."""
        if self.calls:
            return to_json({**(self.notes or {"thought": self.reply}), "calls": [vars(call) for call in self.calls]})
        before = {name: note for name, note in self.notes.items() if not name.startswith("reply_")}
        return to_json({**before, "calls": [], **self.notes} | ({"reply": self.reply} if self.reply else {}))


@dataclass(frozen=True)
class Outcome:
    call: Call
    status: Status
    is_final: bool
    result: str


@dataclass
class Conversation:
    instructions: str = ""
    turns: list[Turn] = field(default_factory=list)
    request: str = ""
    outcomes: list[Outcome] = field(default_factory=list)
    """Of the calls since `request`."""
    has_retried: bool = False
    """Whether the model has been made to look again since `request`."""
    may_have_condition: bool = True
    """False once the model has said that a request has none. Otherwise a follow-up may inherit one."""
    called: set[str] = field(default_factory=set)
    """The tools that have a result anywhere in the conversation."""
    given: list[str] = field(default_factory=list)
    """The instructions and the user's messages. An id comes from these or from `results`, never from the model."""
    results: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, messages: Sequence[BaseMessage], *, has_tools: bool) -> Self:
        """Without tools the model writes plain text, so it is shown its earlier answers as such."""
        self = cls("\n\n".join(message.text for message in messages if isinstance(message, SystemMessage)))
        self.given.append(self.instructions)
        calls: dict[str | None, Call] = {}
        for message in messages:
            if isinstance(message, AIMessage):
                made = {call["id"]: Call(call["name"], call["args"]) for call in message.tool_calls}
                made |= {call["id"]: Call(call["name"] or "", {}) for call in message.invalid_tool_calls}
                calls |= made
                step = Step(message.response_metadata.get(STEP_NOTES, {}), list(made.values()), message.text)
                if not self.outcomes:
                    self.may_have_condition = bool(step.notes.get("only_if", not step.notes))
                self.has_retried |= RETRY_NOTE in step.notes
                self.turns.append(Turn("assistant", step.as_json() if made or has_tools else message.text))
            elif isinstance(message, ToolMessage):
                self._add_result(calls.get(message.tool_call_id, Call(message.name or "", {})), message)
            elif not isinstance(message, SystemMessage):
                if is_request(message) and origin_of(message) != "piped":
                    self.request, self.outcomes, self.has_retried = message.text, [], False
                self.turns.append(Turn("user", message.text))
                self.given.append(message.text)
        return self

    def _add_result(self, call: Call, message: ToolMessage) -> None:
        text, failed = str(message.text), message.status == "error"
        status = notes_on(message).get("status")
        ending: Status = "rejected" if status == "rejected" else "failed" if failed else "succeeded"
        self.outcomes.append(Outcome(call, ending, status in _FINAL, text))
        self.results.append(text)
        self.called.add(call.name)
        # A result that closed its own tag would pass for the user's words.
        framed = _RESULT_TAG.sub("< ", text)
        kind = "error" if failed else "result"
        self.turns.append(Turn("user", render("steering/result", kind=kind, tool=call.name, text=framed)))


def merged(turns: Sequence[Turn]) -> list[Turn]:
    """Join neighbours with the same role, since many templates insist that the roles alternate."""
    result: list[Turn] = []
    for role, content in turns:
        if result and result[-1].role == role:
            content = f"{result.pop().content}\n{content}"
        result.append(Turn(role, content))
    return result
