"""The tools of a request, prepared once: their parts of the prompts, and their schemas."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from handrail.base.schema.repair import Repair
from handrail.base.text import clip
from handrail.models.providers.tool_choice import offered
from handrail.models.steering import markup, words
from handrail.models.steering.engine import Schema

_DESCRIPTION = 300
"""Characters of a description by which a tool is chosen."""
_MOST_TO_DRAFT, _LONGEST_TO_DRAFT = 5, 12_000
"""Tools, and characters of their definitions. Beyond that, a menu is read faster and chosen from better."""
_OF_ANY_OBJECT = ("type", "title", "properties", "required", "additionalProperties", "$schema")
_TEXTS = ({"type": "string"}, {"type": "null"}, {"type": "array", "items": {"type": "string"}})


class Toolbox:
    def __init__(self, definitions: Sequence[Mapping[str, Any]] = (), choice: Any = None) -> None:
        """`choice` is a `tool_choice`. All tools stay in view whatever it is, so that the prompt begins as before."""
        self._definitions = {each["function"]["name"]: each for each in offered(definitions, None)[0]}
        callable_now, self.must_call = offered(definitions, choice)
        self.names: list[str] = [each["function"]["name"] for each in callable_now]
        """Of the tools that may be called."""
        self.reply = "reply"
        """The model hardly ever writes an empty list of calls, so a plain answer is offered as one more tool."""
        while self.reply in self._definitions:
            self.reply += "_directly"

    @property
    def are_few(self) -> bool:
        return 0 < len(self._definitions) <= _MOST_TO_DRAFT and len(self.definitions) <= _LONGEST_TO_DRAFT

    @cached_property
    def menu(self) -> str:
        described = {name: each["function"].get("description") or "" for name, each in self._definitions.items()}
        return "\n".join(f"- {name}: {clip(' '.join(text.split()), _DESCRIPTION)}" for name, text in described.items())

    @cached_property
    def definitions(self) -> str:
        return markup.dump(list(self._definitions.values()))

    @cached_property
    def stems(self) -> dict[str, set[str]]:
        lines = zip(self._definitions, self.menu.splitlines(), strict=True)
        return {name: words.stems(line) for name, line in lines}

    @cached_property
    def verbs(self) -> dict[str, set[str]]:
        """Of a tool's name and of the first words of its description."""
        lines = zip(self._definitions, self.menu.splitlines(), strict=True)
        return {name: words.stems(" ".join(line.split()[:5])) for name, line in lines}

    def sources(self, name: str) -> dict[str, str]:
        """By argument, the tool that its description says it comes "from"."""
        properties = self.schema(name).get("properties", {}).items()
        return {
            key: source
            for key, about in properties
            if isinstance(about, Mapping)
            for source in re.findall(r"\bfrom `?([\w-]+)", str(about.get("description", "")))
            if source in self.names and source != name
        }

    def takes_sql(self, name: str) -> bool:
        return self.schema(name).get("required") == ["sql"]

    def is_overview(self, name: str) -> bool:
        """It is a source for another tool, and explains none of its options. Called without any, it shows all."""
        schema = self.schema(name)
        is_bare = not schema.get("required") and '"description"' not in markup.dump(schema.get("properties"))
        return is_bare and any(name in self.sources(other).values() for other in self.names)

    def takes(self, name: str, optional: str) -> str:
        """A tool's arguments in few tokens, and what the menu leaves out of its description."""
        if name not in self._definitions:
            return ""
        schema, about = self.schema(name), self._definitions[name]["function"].get("description") or ""
        parts = [
            _argument(key, part, "" if key in schema.get("required", ()) else optional)
            for key, part in schema.get("properties", {}).items()
        ]
        if rest := {key: value for key, value in schema.items() if key not in _OF_ANY_OBJECT}:
            parts.append(markup.dump(rest))
        return "; ".join(parts + [about] * (len(about) > _DESCRIPTION))

    def schema(self, name: str) -> Schema:
        return self._definitions[name]["function"].get("parameters") or {}

    def accepts(self, name: str, values: Mapping[str, Any]) -> bool:
        """Whether the graph will take these arguments, after the repairs that it makes."""
        from jsonschema import Draft202012Validator, validators  # takes seconds where Jupyter is installed
        from referencing import Registry

        schema = self.schema(name)
        repair = Repair(schema)
        fitted = repair.fit(dict(values), schema, [])
        dialect = validators.validator_for(schema, Draft202012Validator)
        validator = dialect(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)
        return not repair.problems and validator.is_valid(fitted)


def _argument(name: str, schema: Any, optional: str) -> str:
    rest = dict(schema) if isinstance(schema, Mapping) else {}
    kind, description = rest.pop("type", "string"), rest.pop("description", "")
    rest = {key: value for key, value in rest.items() if key not in ("title", "default")}
    if all(form in _TEXTS for form in rest.get("anyOf", [None])) and _TEXTS[0] in rest["anyOf"]:
        del rest["anyOf"]
    facts = ", ".join(
        filter(None, ["" if kind == "string" else str(kind), markup.dump(rest) if rest else "", optional])
    )
    return name + (f" ({facts})" if facts else "") + (f": {description}" if description else "")
