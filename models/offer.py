"""Which tools a request offers, and whether the model has to use one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Definition = Mapping[str, Any]
"""A tool in OpenAI Chat form."""


@dataclass(frozen=True)
class Offer:
    choice: Literal["auto", "none", "required"] = "auto"
    name: str | None = None
    """The one tool that is required."""
    extra: Definition | None = None
    """A tool beside the agent's own."""
    narrow: bool = False
    """Leave out the tools that may not be called, at the cost of the provider's prompt cache."""
    names: tuple[str, ...] | None = None
    """Those of the agent's tools that are offered, in this order. None for all."""

    def among(self, definitions: Sequence[Definition]) -> list[Definition]:
        if self.names is not None:
            by_name = {definition["function"]["name"]: definition for definition in definitions}
            definitions = [by_name[name] for name in self.names]
        offered = [*definitions, *([self.extra] if self.extra else [])]
        if self.narrow and (self.name or self.choice == "none"):
            return [definition for definition in offered if definition["function"]["name"] == self.name]
        return offered

    @property
    def tool_choice(self) -> str | None:
        """The `tool_choice` argument for LangChain's `bind_tools`."""
        # A name adds nothing where there is one tool, and llama.cpp heeds only "any".
        return (not self.narrow and self.name) or {"auto": None, "none": "none", "required": "any"}[self.choice]
