"""What a tool is. `decorator.py` makes one from a function."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from handrail.base.errors import SetupError, ToolError
from handrail.base.settings import Settings
from handrail.tools.definition.arguments import Arguments
from handrail.tools.definition.binding import Binding
from handrail.tools.definition.controls import Approvers, Cap
from handrail.tools.definition.identity import shape_of

Risk = Literal["read", "write", "destructive"]
Outbound = Literal["address", "query", False]

DEFAULT_TIMEOUT = 60.0
RESULT_LIMIT = 20_000
"""Characters of a tool's result that reach the model, unless the agent says otherwise."""


class QuotingError(ToolError):
    """An error that quotes outside text, and so is untrusted even if the tool's results are trusted."""


class PrivateText(str):
    """A result that is private data even if the tool's results are public."""


@dataclass(frozen=True)
class Effect:
    """What one call would do right now. A tool's `effect` function returns it."""

    preview: str | None = None
    """The text to approve."""
    risk: Risk | None = None
    """This call's risk, where it is higher than the tool's."""
    reason: str | None = None
    """Why a person must decide. With a reason the call always asks, even if it is a read."""
    basis: str = ""
    """A fingerprint of the state behind the preview. If it changes before the call runs, the call asks again."""
    repeatable: bool = True
    """Set it to False to stop "always" from being offered."""

    def __post_init__(self) -> None:
        if self.risk not in (None, *get_args(Risk)):
            raise ValueError(f"An Effect's risk is one of {', '.join(get_args(Risk))}, not {self.risk!r}.")
        if not (self.reason is None or (isinstance(self.reason, str) and self.reason.strip())):
            raise ValueError(f"An Effect's reason is a sentence or None, not {self.reason!r}.")
        if not isinstance(self.preview, str | None) or not isinstance(self.repeatable, bool):
            raise TypeError("An Effect's preview is text, and its repeatable is True or False.")
        if not isinstance(self.basis, str):  # anything else would differ from its stored form, and ask for ever
            raise TypeError(f"An Effect's basis is text, such as str(row.version), not {self.basis!r:.60}.")


@dataclass(frozen=True, eq=False, repr=False)
class Tool[**P, R]:
    """A function that a model may call, with its schema and its risk."""

    name: str
    description: str
    arguments: Arguments
    run: Binding
    source: str
    """The function's module and name. Two programs may each have a tool called `send_email`."""
    risk: Risk = "write"
    shown_risk: Risk | None = None
    """What a steered model is told instead of `risk`. A stand-in for a write runs as a read, so nobody is asked."""
    risk_declared: bool = False
    timeout: float = DEFAULT_TIMEOUT
    ask_if: Binding | None = None
    preview: Binding | None = None
    effect: Binding | None = None
    approvers: Approvers | Binding | None = None
    cap: Cap | None = None
    idempotent: bool = False
    independent: bool = False
    targets: tuple[str, ...] = ()
    trusted: bool = False
    neutral: bool = False
    outbound: Outbound = False
    public: bool = False
    pinned: bool = False
    needs: Callable[[Settings], str | None] | None = None
    settings: Settings | None = None
    langchain: Any = None
    """The LangChain tool that it was made from."""
    arun: Binding | None = None
    """That tool's async form, for async runs."""
    injected: frozenset[str] = frozenset()
    """That tool's arguments which the graph fills."""
    return_direct: bool = False
    subagent: Callable[[Any], Any] | None = None
    """For an agent as a tool: takes the config of the gate that calls it, and returns that of its own."""
    from_host_agent: bool = False
    """Whether a gate's middleware found it among an agent's own tools."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # LangChain asks a callable for its name before it wraps it in a tool of its own, which would run unasked.
            if name == "__name__" and sys._getframe(1).f_globals.get("__name__", "").startswith("langchain"):
                raise needs_gate(self.name)
            raise AttributeError(f"A Tool has no attribute {name!r}.")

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

    @cached_property
    def shape(self) -> str:
        """A hash of the tool's schema and risk. An approval holds only while it is unchanged."""
        return shape_of(self.run.function, self.arguments.schema, self.risk)

    @property
    def bindings(self) -> list[Binding]:
        """Its function and its hooks."""
        return [b for b in (self.run, self.ask_if, self.preview, self.effect, self.approvers) if isinstance(b, Binding)]

    def with_defaults(self, args: Mapping[str, Any]) -> dict[str, Any]:
        properties = self.arguments.schema.get("properties", {})
        return {name: p.get("default") if isinstance(p, dict) else None for name, p in properties.items()} | dict(args)

    def using(self, settings: Settings | None = None, **values: Any) -> Self:
        """Return a copy with its own settings, as in `read_file.using(workspace="notes")`."""
        settings = settings or self.settings
        if values or not settings:
            settings = Settings.load(**dict(settings or {}) | values)
        if self.needs and (missing := self.needs(settings)) is not None:
            raise SetupError(f"{self.name} is off. {missing}")
        return replace(self, settings=settings)

    def ready(self) -> Self:
        """Return the tool with the current settings, if it takes settings and was given none."""
        wanted = any(Settings in binding.hidden.values() for binding in self.bindings)
        return self.using() if wanted and self.settings is None else self


AnyTool = Tool[..., Any]


def needs_gate(name: str) -> SetupError:
    return SetupError(
        f"{name} is a Handrail tool, which only runs through a gate. Make one with gate = handrail.Gate([{name}]). "
        "Then give create_agent middleware=[gate.middleware()], or in your own graph use gate.tools and gate.node()."
    )
