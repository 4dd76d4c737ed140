"""Reads a conversation into exchanges: a request, the calls made for it, and the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

THOUGHT = "thought"
"""The key of `response_metadata` for the line that the model wrote first. Later prompts repeat it."""
THEN = "then"
"""The key for the tool that the model chose, if another has to be called before it."""


@dataclass(frozen=True)
class Step:
    """A call and its result."""

    tool: str
    args: dict[str, Any]
    result: str
    failed: bool = False
    status: str | None = None
    """The graph's word for the outcome, such as `rejected`."""
    thought: str = ""
    then: str = ""
    reply: int = 0
    """The calls of one reply have the same number."""


@dataclass
class Exchange:
    request: str
    steps: list[Step] = field(default_factory=list)
    answer: str = ""
    thought: str = ""
    feedback: str = ""
    """What the graph said about an answer that it could not use."""


@dataclass(frozen=True)
class History:
    system: str
    earlier: list[Exchange]
    current: Exchange

    @property
    def text(self) -> str:
        """All that a value in a call can have come from."""
        parts = [self.system]
        for exchange in (*self.earlier, self.current):
            parts += [exchange.request, *(f"{step.args} {step.result}" for step in exchange.steps), exchange.answer]
        return "\n".join(parts)


def read(messages: Sequence[BaseMessage]) -> History:
    system: list[str] = []
    exchanges: list[Exchange] = []
    calls: dict[str | None, tuple[str, dict[str, Any]]] = {}
    then, reply = "", 0
    for place, message in enumerate(messages):
        text, notes = str(message.text), message.response_metadata.get("handrail", {})
        if isinstance(message, SystemMessage):
            system.append(text)
            continue
        from_model = isinstance(message, AIMessage | ToolMessage)
        if exchanges and notes.get("origin") == "piped" and not (exchanges[-1].steps or exchanges[-1].answer):
            exchanges[-1].request += f"\n\n{text}"
        elif not exchanges or not (from_model or notes.get("origin") == "handrail"):
            exchanges.append(Exchange("" if from_model else text))
        elif not from_model:
            exchanges[-1].feedback = text
        if isinstance(message, AIMessage):
            calls |= {call["id"]: (call["name"] or "", {}) for call in message.invalid_tool_calls}
            calls |= {call["id"]: (call["name"], call["args"]) for call in message.tool_calls}
            exchanges[-1].answer = "" if message.tool_calls else text
            then, reply = str(message.response_metadata.get(THEN, "")), place
            exchanges[-1].thought = str(message.response_metadata.get(THOUGHT, ""))
        elif isinstance(message, ToolMessage):
            tool, args = calls.get(message.tool_call_id, (message.name or "", {}))
            step = Step(
                tool, args, text, message.status == "error", notes.get("status"), exchanges[-1].thought, then, reply
            )
            exchanges[-1].steps.append(step)
            exchanges[-1].thought = ""
    *earlier, current = exchanges or [Exchange("")]
    return History("\n\n".join(system), earlier, current)
