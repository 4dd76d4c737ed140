"""What a run reports while it works. Each event is ready for `json.dumps`."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

WATCHER = "__handrail_watcher"
"""The key of `configurable` that holds a `Watcher`."""


class _OfThread(TypedDict):
    thread: str


class TextEvent(_OfThread):
    type: Literal["text"]
    text: str


class ReasoningEvent(_OfThread):
    type: Literal["reasoning"]
    reasoning: str
    """Under a key of its own, so that a client which joins every `text` does not take it for the answer."""


class CallEvent(_OfThread):
    type: Literal["call"]
    id: str
    tool: str
    args: dict[str, Any]


class ResultEvent(_OfThread):
    type: Literal["result"]
    id: str
    tool: str
    status: str
    result: str


class ProgressEvent(_OfThread):
    """What a running tool has given to `Context.progress` or to LangGraph's stream writer."""

    type: Literal["progress"]
    id: str
    tool: str
    data: Any


class RestartEvent(_OfThread):
    """The reply broke off, and the next attempt reads differently: discard the reply's text so far."""

    type: Literal["restart"]


Event = TextEvent | ReasoningEvent | CallEvent | ProgressEvent | ResultEvent | RestartEvent


@dataclass(frozen=True)
class Watcher:
    on_event: Callable[[Event], object] | None = None
    stop: threading.Event | None = None
    """Set it to end the run early. A write that has started still finishes."""
