"""What an agent can be asked to do with a thread."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypedDict

from handrail.tools.definition.context import Deps

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from handrail.graph.state import Input


class RunOptions(TypedDict, Generic[Deps], total=False):  # noqa: UP046 (`Deps` is declared covariant)
    """What every method that runs the graph takes. Both hold until it returns, and neither is stored."""

    deps: Deps | None
    """In place of the agent's."""
    config: "RunnableConfig | None"
    """LangChain's callbacks, tags, metadata, run name, run id and configurable values."""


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
