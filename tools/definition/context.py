"""The information about a run that a tool can ask for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, cast

from typing_extensions import TypeVar

Deps = TypeVar("Deps", default=Any, covariant=True)


@dataclass(frozen=True)
class Context(Generic[Deps]):
    """Who a run is for. A parameter of this type is filled in by Handrail and hidden from the model."""

    user: str | None = None
    context: Any = field(default_factory=dict)
    thread: str | None = None
    idempotency_key: str | None = None
    """Names this call to a service: 32 hex digits, the same in each attempt at it. None in `ask_if` and previews."""
    basis: str | None = None
    """The `Effect.basis` that this call was allowed on, for a tool that checks it again under a lock of its own."""
    approved_by: tuple[str, ...] = ()
    """The names that said yes to this call, in order. Empty if it ran unasked, or the decision had no `by`."""
    deps: Deps = field(default=cast(Any, None), repr=False, compare=False)
    """The `deps` of this call or of the agent: the very object, which is never copied or stored."""
    progress: Callable[[Any], None] = field(default=lambda data: None, repr=False, compare=False)
    """Tells whoever watches the run how the call is going. It takes text or JSON, which the model does not see."""
