"""`output=`: the answer as an object. The model gives it through one more tool, which never runs."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from pydantic import BaseModel, ValidationError

from handrail.base.errors import UsageError
from handrail.base.schema.references import target_of
from handrail.base.schema.repair import Repair, parse_arguments
from handrail.base.text import clip, to_json
from handrail.prompts import render
from handrail.tools.definition.arguments import InvalidArguments, JsonSchemaArguments

_WRAPPED, _TOKEN = "value", "$comment"
_classes: WeakValueDictionary[str, type[BaseModel]] = WeakValueDictionary()


@lru_cache(maxsize=256)
def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    """What a thread keeps of the class. Its answer may come days later, in another process."""
    token = uuid4().hex  # two classes may have one name and one schema, and still validate differently
    _classes[token] = model
    return model.model_json_schema() | {_TOKEN: token}


def check_schema(schema: object) -> None:
    if not isinstance(schema, dict) or not schema or not isinstance(schema.get("$ref", ""), str):
        raise UsageError("output_schema takes a JSON schema.")
    if str(schema.get(_TOKEN)) not in _classes:
        JsonSchemaArguments({"properties": {_WRAPPED: schema}, "$defs": schema.get("$defs", {})}, "the output")


@dataclass(frozen=True)
class OutputTool:
    schema: dict[str, Any]
    tool: str = "final_result"

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Arguments are always an object, so anything else is wrapped in one."""
        root = {key: value for key, value in self._root.items() if key not in ("title", "description", "$defs", _TOKEN)}
        if self._is_wrapped:
            root = {"type": "object", "properties": {_WRAPPED: root}, "required": [_WRAPPED]}
        return root | ({"$defs": self.schema["$defs"]} if "$defs" in self.schema else {})

    @property
    def definition(self) -> dict[str, Any]:
        description = render("output/tool", about=self._root.get("description", "")).strip()
        function = {"name": self.tool, "description": description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    def checked(self, arguments: str) -> str:
        """The answer as JSON text. Raises `ValueError`, whose message is for the model."""
        repair = Repair(self.parameters)
        given = repair.fit(parse_arguments(arguments), self.parameters, [])
        if repair.problems:
            raise InvalidArguments(repair.problems)
        model = self._class()
        if model is None or (self._is_wrapped and _WRAPPED not in given):
            JsonSchemaArguments(self.parameters, self.tool).validate(given)
        text = to_json(given[_WRAPPED] if self._is_wrapped else given)
        try:
            if model:
                model.model_validate_json(text)
        except ValidationError as error:
            raise InvalidArguments((e["loc"], e["msg"]) for e in error.errors()) from None
        except Exception as error:  # pydantic passes on whatever else a user's validator raises
            raise ValueError(f"{type(error).__name__}: {clip(str(error), 300)}") from error
        return text

    def in_text(self, text: str) -> str | None:
        """The arguments, where a reply is nothing but JSON."""
        text = re.sub(r"\A```(?:json)?|```\Z", "", text.strip()).strip()
        if not text.startswith(("{", "[")):
            return None
        return f'{{"{_WRAPPED}": {text}}}' if self._is_wrapped else text

    def value(self, text: str) -> Any:
        """An instance of the class. Plain data where the process has no such class, or one that now refuses it."""
        with suppress(ValidationError):
            if model := self._class():
                return model.model_validate_json(text)
        return json.loads(text)

    @property
    def _root(self) -> dict[str, Any]:
        """The schema of a class that refers to itself is only a reference."""
        root: dict[str, Any] = target_of(self.schema.get("$ref", ""), self.schema)
        return root or self.schema

    @property
    def _is_wrapped(self) -> bool:
        return "properties" not in self._root

    def _class(self) -> type[BaseModel] | None:
        """Found among the classes that are loaded. Nothing is imported on the word of a store."""
        if model := _classes.get(str(self.schema.get(_TOKEN))):
            return model
        found = [BaseModel]
        for model in found:
            found += model.__subclasses__()
        title = self._root.get("title")
        named = [m for m in found[1:] if (m.model_config.get("title") or m.__name__) == title]
        return next((m for m in reversed(named) if _has_schema(m, self.schema)), None)


def _has_schema(model: type[BaseModel], schema: dict[str, Any]) -> bool:
    try:
        return model.model_json_schema() | {_TOKEN: schema[_TOKEN]} == schema
    except Exception:  # a stranger of the same name need not have a schema
        return False
