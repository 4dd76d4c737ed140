"""What a run reports while it works. Each event is ready for `json.dumps`."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from langchain_core.messages import ToolMessage

from handrail.gate.messages import status_of

WATCHER = "__handrail_watcher"
"""The key of `configurable` that holds a `Watcher`."""


class TextEvent(TypedDict):
    type: Literal["text"]
    text: str


class CallEvent(TypedDict):
    type: Literal["call"]
    id: str
    tool: str
    args: dict[str, Any]


class ResultEvent(TypedDict):
    type: Literal["result"]
    id: str
    tool: str
    status: str
    result: str


class RestartEvent(TypedDict):
    """The reply broke off, and the next attempt reads differently: discard the reply's text so far."""

    type: Literal["restart"]


Event = TextEvent | CallEvent | ResultEvent | RestartEvent


@dataclass(frozen=True)
class Watcher:
    on_event: Callable[[Event], object] | None = None
    stop: threading.Event | None = None
    """Set it to end the run early. A write that has started still finishes."""


def result_event(message: ToolMessage) -> ResultEvent:
    id, tool = message.tool_call_id, message.name or ""
    return {"type": "result", "id": id, "tool": tool, "status": status_of(message), "result": str(message.text)}
