"""What an agent can be asked to do with a thread."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handrail.graph.state import Input


class Unset(Enum):
    UNSET = "the thread's user"


@dataclass(frozen=True)
class NewMessage:
    thread: str
    input: "Input"


@dataclass(frozen=True)
class Resume:
    thread: str


@dataclass(frozen=True)
class Decide:
    approval: str
    answer: Any
    """In any form that `read_decision` takes."""
    patch: Mapping[str, Any] | None = None
    """Arguments to change, which turn a yes into an edit."""
    from_callback: bool = False
    """Whether it came from `on_approval`. Then the run continues even if the approval has closed by itself."""


RunRequest = NewMessage | Resume | Decide
