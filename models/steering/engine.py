"""What the steering needs from whatever runs the model."""

import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from handrail.base.schema.walk import Schema


class Abandoned(Exception):
    """The caller no longer waits for the reply."""


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Piece:
    """A part of a streamed reply."""

    text: str = ""
    finish: str | None = None
    """On the last piece: `stop` or `length`."""
    input_tokens: int = 0
    """The length of the prompt, once it is known."""


Pieces = Generator[Piece]


class Engine(Protocol):
    def generate(
        self, turns: Sequence[Turn], schema: Schema | None, max_tokens: int, abandoned: threading.Event
    ) -> Pieces:
        """Stream the model's next turn, under its own chat template. With a schema, that is JSON at temperature 0.

        Closing the iterator stops the model. A prompt that does not fit raises `ContextOverflowError`.
        """
