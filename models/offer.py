"""Which tools a request offers, and whether the model has to use one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from handrail.base.errors import UsageError, choices
from handrail.prompts import render

Definition = Mapping[str, Any]
"""A tool in OpenAI Chat form."""
Choice = Literal["auto", "none", "required"]
_CHOICES: dict[str, Choice] = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


@dataclass(frozen=True)
class Offer:
    choice: Choice = "auto"
    name: str | None = None
    """The one tool that is required."""
    extra: Definition | None = None
    """A tool beside the agent's own."""
    narrow: bool = False
    """Leave out the tools that may not be called, at the cost of the provider's prompt cache."""
    names: tuple[str, ...] | None = None
    """Those of the agent's tools that are offered, in this order. None for all."""

    @classmethod
    def of(cls, tool_choice: Any, tools: Collection[str]) -> Self:
        """Read `tool_choice` as a word, a tool's name, or OpenAI's or Anthropic's object. Raises `UsageError`."""
        if tool_choice is None:
            return cls()
        if isinstance(tool_choice, str) and tool_choice in _CHOICES:
            if _CHOICES[tool_choice] == "required" and not tools:
                raise UsageError("tool_choice demands a call, but the agent has no tools.")
            return cls(_CHOICES[tool_choice])
        name = tool_choice
        if isinstance(tool_choice, Mapping) and tool_choice.get("type") in ("function", "tool"):
            inner = tool_choice.get("function", tool_choice)
            name = inner.get("name") if isinstance(inner, Mapping) else None
        if not isinstance(name, str) or name not in tools:
            raise UsageError(
                f"tool_choice is {tool_choice!r:.80}. Give auto, none, required or a tool: {choices(str(name), tools)}."
            )
        return cls("required", name)

    def objection(self, tool: str) -> str | None:
        """Return feedback if a call to this tool goes against the choice, which a server may have ignored."""
        if self.choice == "none":
            return render("choice/none")
        return None if self.name in (None, tool) else render("choice/other", tool=self.name)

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
