"""Handrail's notes on a message. They stand in its `response_metadata`, which no provider is sent."""

from typing import Any, Literal, TypedDict, Unpack
from uuid import uuid4

from langchain_core.messages import BaseMessage

KEY = "handrail"
Origin = Literal["user", "piped", "delegated", "model", "tool", "handrail"]
_ORIGIN_BY_TYPE: dict[str, Origin] = {"ai": "model", "tool": "tool"}


class Details(TypedDict, total=False):
    """Stores hold these keys, so none can be renamed without a migration."""

    # On a message from the user.
    joined: bool
    """It came together with the message before, and the two are one request."""

    # On a reply.
    model: str
    self_hosted: bool
    """It came from the user's own server, so no list price applies."""
    offer: str
    """The id under which the store keeps the request's system prompt and tool names."""
    tools: list[str]
    """The tools that were chosen for the request, where they differ from those of the request before."""
    raw: dict[str, Any]
    """Its `calls` and `text` as the model wrote them."""
    repairs: dict[str, list[str]]
    """What it took to read each call, by the call's id. Only `chat_model` notes this."""
    seconds: float
    cut: list[int]
    window: int | None
    room: int | None
    """With `cut` and `window`: how the request's history was shortened, and for how many tokens."""
    earlier_replies: Literal["plain", "prose"]
    """The simpler form in which the provider had to be sent the earlier replies."""
    feedback: str
    """Why it is no answer, for the model."""
    owner: list[str | None]
    """In a subgraph: the thread and its user."""
    after: str
    after_private: str
    """With `after`: the first private data, and the first untrusted text, that the model had read."""

    # On a result.
    status: str
    untrusted: bool
    private: bool
    """It is private data, though its tool is public."""
    vouches: list[int]
    """The start and end of the text that can vouch for a value."""


class Notes(Details, total=False):
    origin: Origin
    """Absent from a reply of `chat_model`, which cannot know what its thread has held."""


def stamp(origin: Origin, **details: Unpack[Details]) -> dict[str, Any]:
    """Return the `response_metadata` that holds these notes."""
    return {KEY: {"origin": origin, **details}}


def notes_on(message: BaseMessage) -> Notes:
    notes: Notes = message.response_metadata.get(KEY, {})
    return notes


def origin_of(message: BaseMessage) -> Origin:
    return notes_on(message).get("origin") or _ORIGIN_BY_TYPE.get(message.type, "user")


def is_request(message: BaseMessage) -> bool:
    """Whether it came from outside, as opposed to our feedback in the user's role."""
    return message.type == "human" and origin_of(message) != "handrail"


def hidden_id() -> str:
    """An id for a message that is meant for the model alone. Agent Chat UI does not show one with this prefix."""
    return f"do-not-render-{uuid4().hex}"
