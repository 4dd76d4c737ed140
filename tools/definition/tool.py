"""What a tool is. `handrail.tools.definition.decorator` makes one from a function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, Self, TypeVar, get_args

from handrail.base.errors import SetupError, ToolError
from handrail.base.settings import Settings

if TYPE_CHECKING:
    from handrail.tools.definition.arguments import Arguments
    from handrail.tools.definition.binding import Binding

P = ParamSpec("P")
R = TypeVar("R")
Risk = Literal["read", "write", "destructive"]
Outbound = Literal["address", "query", False]

RESULT_LIMIT = 20_000
"""Characters of a tool's result that reach the model, unless the agent says otherwise."""


class QuotingError(ToolError):
    """It quotes an outsider, so it is untrusted text even where the tool's results are not."""


@dataclass(frozen=True)
class Context:
    """Who a run is for. A parameter of this type is filled in by Handrail and hidden from the model."""

    user: str | None = None
    context: Any = field(default_factory=dict)
    thread: str | None = None
    idempotency_key: str | None = None
    """Names this call to a service: 32 hex digits, the same in each attempt at it. None in `ask_if` and previews."""
    basis: str | None = None
    """The `Effect.basis` that this call was allowed on, for a tool that checks it again under a lock of its own."""


@dataclass(frozen=True)
class Effect:
    """What one call would do to the world as it is now. A tool's `effect` function returns it."""

    preview: str | None = None
    risk: Risk | None = None
    """This call's risk, where it is higher than the tool's."""
    reason: str | None = None
    """Why a person must be asked. With a reason even a read asks, and no waiver holds."""
    basis: str = ""
    """A fingerprint of what the preview rests on. If it differs just before the call, it asks again."""
    repeatable: bool = True
    """False where the same call would ask next time whatever is permitted, so "always" is not offered."""

    def __post_init__(self) -> None:
        if self.risk not in (None, *get_args(Risk)):
            raise ValueError(f"An Effect's risk is one of {', '.join(get_args(Risk))}, not {self.risk!r}.")
        if not (self.reason is None or (isinstance(self.reason, str) and self.reason.strip())):
            raise ValueError(f"An Effect's reason is a sentence or None, not {self.reason!r}.")
        if not isinstance(self.preview, str | None) or not isinstance(self.repeatable, bool):
            raise TypeError("An Effect's preview is text, and its repeatable is True or False.")


@dataclass(frozen=True, eq=False, repr=False)
class Tool(Generic[P, R]):
    """A function that a model may call, with its schema and its risk."""

    name: str
    description: str
    arguments: "Arguments"
    run: "Binding"
    risk: Risk
    risk_declared: bool
    timeout: float
    ask_if: "Binding | None"
    preview: "Binding | None"
    effect: "Binding | None"
    idempotent: bool
    targets: tuple[str, ...]
    trusted: bool
    neutral: bool
    needs: Callable[[Settings], str | None] | None
    source: str
    """The function's module and name. Two programs may each have a tool called `send_email`."""
    settings: Settings | None = None
    outbound: Outbound = False
    public: bool = False
    pinned: bool = False

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function itself, as in a unit test: no validation, no approval."""
        hidden = [name for name, kind in self.run.hidden.items() if kind is Settings]
        settings = dict.fromkeys(hidden, self.ready().settings) if hidden else {}
        result: R = self.run.function(*args, **settings | kwargs)
        return result

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.risk})>"

    @cached_property
    def definition(self) -> Mapping[str, Any]:
        """The tool as a model sees it, in OpenAI Chat form."""
        function = {"name": self.name, "description": self.description, "parameters": self.arguments.schema}
        return {"type": "function", "function": function}

    def using(self, settings: Settings | None = None, **values: Any) -> Self:
        """A copy with its own server or folder: `read_file.using(workspace="notes")`."""
        settings = settings or self.settings
        if values or not settings:
            settings = Settings.load(**dict(settings or {}) | values)
        if self.needs and (missing := self.needs(settings)) is not None:
            raise SetupError(f"{self.name} is off. {missing}")
        return replace(self, settings=settings)

    def ready(self) -> Self:
        """The tool with the current settings pinned, if it takes settings and was given none."""
        bindings = [binding for binding in (self.run, self.ask_if, self.preview, self.effect) if binding]
        wanted = any(Settings in binding.hidden.values() for binding in bindings)
        return self.using() if wanted and self.settings is None else self


AnyTool = Tool[..., Any]
