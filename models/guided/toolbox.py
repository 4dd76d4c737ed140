"""The tools of a request, prepared once: their parts of the prompts, and their schemas."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from jsonschema import Draft202012Validator, validators
from referencing import Registry

from handrail.base.text import clip
from handrail.models.guided import markup
from handrail.models.guided.engine import Schema
from handrail.models.repair import Repair

_DESCRIPTION = 300
"""Characters of a description by which a tool is chosen. Its arguments are written with the whole."""


class Toolbox:
    def __init__(self, definitions: Sequence[Mapping[str, Any]], *, must_call: bool = False) -> None:
        """`definitions` are in OpenAI Chat form."""
        self._definitions = {definition["function"]["name"]: definition for definition in definitions}
        self.must_call = must_call
        self.names: list[str] = list(self._definitions)
        self.reply = "reply"
        """The model hardly ever writes an empty list of calls, so a plain answer is offered as one more tool."""
        while self.reply in self.names:
            self.reply += "_directly"

    @cached_property
    def menu(self) -> str:
        described = {name: self._definitions[name]["function"].get("description") or "" for name in self.names}
        return "\n".join(f"- {name}: {clip(' '.join(text.split()), _DESCRIPTION)}" for name, text in described.items())

    @cached_property
    def definitions(self) -> str:
        return markup.dump(list(self._definitions.values()))

    def definition(self, name: str) -> str:
        return markup.dump([self._definitions[name]])

    def schema(self, name: str) -> Schema:
        return self._definitions[name]["function"].get("parameters") or {}

    def accepts(self, name: str, values: Mapping[str, Any]) -> bool:
        """Whether the graph will take these arguments, after the repairs that it makes."""
        schema = self.schema(name)
        repair = Repair(schema)
        fitted = repair.fit(dict(values), schema, [])
        dialect = validators.validator_for(schema, Draft202012Validator)
        validator = dialect(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)
        return not repair.problems and validator.is_valid(fitted)
