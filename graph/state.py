"""What the graph keeps between steps. Calls and approvals are in the store, where no client can edit them."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages

Status = Literal["running", "waiting", "done", "limit", "failed"]


class Turn(TypedDict):
    """The work on one message from the user."""

    id: str
    """The id of that message."""
    root: str
    """The id of the conversation's first message. Two checkpointers may each have a thread "1"."""
    user: str | None
    context: Any
    choice: str | None
    """What `tool_choice` or `output` still requires: see `request/reply_requirements.py`."""
    output: dict[str, Any] | None
    """The schema of the answer."""
    steps: int
    failures: int
    """Replies in a row that achieved nothing."""
    repeats: int
    """Replies in a row whose calls and results had all been seen before."""
    seen: list[str]
    last: str | None
    """The id of the last message that the graph has processed. Any after it is new input."""
    futile: NotRequired[bool]
    """Whether its latest request has failed, and would fail again."""
    budget_from: NotRequired[str]
    """The id of the message after which the budget counts, where that is not `id`."""
    outer: NotRequired[list[dict[str, Any]]]
    """The accounts of the runs within whose tool it began, for a decision that continues it outside that tool."""


class Input(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]
    user: NotRequired[str | None]
    context: NotRequired[Any]
    tool_choice: NotRequired[str | dict[str, Any] | None]
    output_schema: NotRequired[dict[str, Any] | None]
    """Like `tool_choice`, it applies to one turn, and is cleared when that turn begins."""


class Output(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]
    status: NotRequired[Status]
    error: NotRequired[str | None]


class State(Input, Output, total=False):
    turn: Turn
    questions: list[str]
    """The ids of the approvals now shown."""
    hint: str | None
    """Why the last answer to an interrupt could not be read."""
