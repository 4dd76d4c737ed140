"""The tools of a request, prepared once: their parts of the prompts, and their grammars."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from handrail.base.text import clip
from handrail.models.local import grammar, markup

_DESCRIPTION = 300
"""Characters of a description by which a tool is chosen. Its arguments are written with the whole."""


class Toolbox:
    def __init__(self, definitions: Sequence[Mapping[str, Any]]) -> None:
        """`definitions` are in OpenAI Chat form."""
        self._definitions = {definition["function"]["name"]: definition for definition in definitions}
        self._grammars: dict[str, list[str]] = {}
        self.names = list(self._definitions)
        self.reply = "reply"
        """The model hardly ever writes an empty list of calls, so a plain answer is offered as one more tool."""
        while self.reply in self.names:
            self.reply += "_directly"

    @cached_property
    def menu(self) -> str:
        described = {name: d["function"].get("description") or "" for name, d in self._definitions.items()}
        return "\n".join(f"- {name}: {clip(' '.join(text.split()), _DESCRIPTION)}" for name, text in described.items())

    def definition(self, name: str) -> str:
        return markup.dump([self._definitions[name]])

    def grammars(self, name: str) -> list[str]:
        if name not in self._grammars:
            self._grammars[name] = grammar.arguments(self._definitions[name]["function"].get("parameters") or {})
        return self._grammars[name]
