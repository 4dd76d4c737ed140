"""The tools of a request, prepared once: their part of the prompt, and their grammars."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from handrail.models.local import grammar, markup
from handrail.prompts import render


class Toolbox:
    def __init__(self, definitions: Sequence[Mapping[str, Any]]) -> None:
        """`definitions` are in OpenAI Chat form."""
        self._functions = {definition["function"]["name"]: definition["function"] for definition in definitions}
        self.reply = "reply"
        """The model hardly ever writes an empty list of calls, so a plain answer is offered as one more tool."""
        while self.reply in self._functions:
            self.reply += "_directly"

    @property
    def names(self) -> list[str]:
        return list(self._functions)

    @cached_property
    def listing(self) -> str:
        nothing = {"type": "object", "properties": {}}
        reply = {"name": self.reply, "description": render("local/reply_tool"), "parameters": nothing}
        return markup.dump([{"type": "function", "function": f} for f in (*self._functions.values(), reply)])

    @cached_property
    def grammars(self) -> dict[str, list[str]]:
        return {name: grammar.arguments(f.get("parameters") or {}) for name, f in self._functions.items()}
