"""What the steering needs of whatever runs the model: it continues a prompt, within a bound, a token at a time."""

import threading
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Schema = Mapping[str, Any]


class Refused(Exception):
    """The engine would not load a model or take a request. The message is its own."""


class Abandoned(Exception):
    """Nobody waits for the reply any more."""


@dataclass(frozen=True)
class Piece:
    text: str = ""
    finish: str | None = None
    """On the last piece: `stop` or `length`."""
    read: int = 0
    """The tokens of the prompt, as far as they are known by now."""
    doubt: float = 0.0
    """Minus the logarithm of its probability: 0 is certain, and 0.7 a toss of a coin."""
    rivals: Mapping[str, float] = field(default_factory=dict)
    """The likeliest tokens in its place, each with its doubt. Empty if the engine does not tell."""
    tokens: int = 1


@dataclass(frozen=True)
class Held:
    """A call from its arguments on, held to a schema. An engine refuses a `grip` that it cannot give."""

    schema: Schema
    grip: Literal["limits", "types", "object"]


Bound = Held | Literal["answer", "anything", "from letter"]
"""Only an answer has to end by itself. `from letter` begins with a character beyond ASCII."""


class Engine(Protocol):
    def generate(
        self, prompt: str, bound: Bound, max_tokens: int, abandoned: threading.Event
    ) -> Generator[Piece, None, None]:
        """Closing the iterator stops the model. A prompt that does not fit raises `ContextOverflowError`."""
