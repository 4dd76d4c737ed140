"""Structured output. The model gives its answer as the arguments of an extra tool, which never runs."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from handrail.base.errors import UsageError
from handrail.base.schema.references import target_of
from handrail.base.schema.repair import Repair, parse_arguments
from handrail.base.text import clip, to_json
from handrail.graph.request.output_types import TOKEN_KEY, TYPE_KEY, adapter_of, is_known
from handrail.prompts import render
from handrail.tools.definition.arguments import InvalidArguments, JsonSchemaArguments

_WRAPPER_KEY = "value"


def check_schema(schema: object) -> None:
    if not isinstance(schema, dict) or not schema or not isinstance(schema.get("$ref", ""), str):
        raise UsageError("output_schema takes a JSON schema.")
    if not is_known(schema):
        JsonSchemaArguments({"properties": {_WRAPPER_KEY: schema}, "$defs": schema.get("$defs", {})}, "the output")


@dataclass(frozen=True)
class OutputTool:
    schema: dict[str, Any]
    tool: str = "final_result"

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The tool's parameters. They have to be an object, so any other schema is wrapped in one."""
        root = {
            key: value
            for key, value in self._root.items()
            if key not in ("title", "description", "$defs", TOKEN_KEY, TYPE_KEY)
        }
        if self._is_wrapped:
            root = {"type": "object", "properties": {_WRAPPER_KEY: root}, "required": [_WRAPPER_KEY]}
        return root | ({"$defs": self.schema["$defs"]} if "$defs" in self.schema else {})

    @property
    def definition(self) -> dict[str, Any]:
        description = render("output/tool", about=self._root.get("description", "")).strip()
        function = {"name": self.tool, "description": description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    def validate(self, arguments: str) -> str:
        """Repair and validate the answer, and return it as JSON. Raises `ValueError` with a message for the model."""
        repair = Repair(self.parameters)
        given = repair.fit(parse_arguments(arguments), self.parameters, [])
        if repair.problems:
            raise InvalidArguments(repair.problems)
        adapter = adapter_of(self.schema)
        if adapter is None or (self._is_wrapped and _WRAPPER_KEY not in given):
            JsonSchemaArguments(self.parameters, self.tool).validate(given)
        text = to_json(given[_WRAPPER_KEY] if self._is_wrapped else given)
        try:
            if adapter:
                adapter.validate_json(text)
        except ValidationError as error:
            raise InvalidArguments.of(error) from None
        except Exception as error:  # pydantic passes on whatever else a user's validator raises
            raise ValueError(f"{type(error).__name__}: {clip(str(error), 300)}") from error
        return text

    def arguments_in(self, text: str) -> str | None:
        """Return a reply that is nothing but JSON as the tool's arguments, and None for any other."""
        text = re.sub(r"\A```(?:json)?|```\Z", "", text.strip()).strip()
        if not text.startswith(("{", "[")):
            return None
        return f'{{"{_WRAPPER_KEY}": {text}}}' if self._is_wrapped else text

    def value(self, text: str) -> Any:
        """Parse the answer into its type, or into plain data if that is not loaded or now rejects it."""
        with suppress(ValidationError):
            if adapter := adapter_of(self.schema):
                return adapter.validate_json(text)
        return json.loads(text)

    @property
    def _root(self) -> dict[str, Any]:
        """The schema with a top-level `$ref` resolved, as a recursive class has one."""
        root: dict[str, Any] = target_of(self.schema.get("$ref", ""), self.schema)
        return root or self.schema

    @property
    def _is_wrapped(self) -> bool:
        return "properties" not in self._root
