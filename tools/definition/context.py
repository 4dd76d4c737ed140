"""The information about a run that a tool can ask for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

Deps = TypeVar("Deps", default=Any, covariant=True)


@dataclass(frozen=True)
class Context(Generic[Deps]):
    """Facts about the current run. Handrail fills in a tool's parameter of this type, and hides it from the model."""

    user: str | None = None
    context: Any = field(default_factory=dict)
    thread: str | None = None
    idempotency_key: str | None = None
    """32 hex digits that stay the same in each attempt at this call. It is None in hooks such as `ask_if`."""
    basis: str | None = None
    """The `Effect.basis` that was approved, for a tool that checks it again under its own lock."""
    approved_by: tuple[str, ...] = ()
    """The names of those who approved this call."""
    deps: Deps = field(default=cast(Any, None), repr=False, compare=False)
    """The object that was passed as `deps`. It is never copied."""
    progress: Callable[[Any], None] = field(default=lambda data: None, repr=False, compare=False)
    """Call it with text or JSON to emit a `progress` event, which the model does not see."""
