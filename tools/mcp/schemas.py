"""Mends the schema of an MCP tool. A provider that refuses one schema refuses the whole request.

What cannot be kept is left out, which only makes the schema wider: the server checks its arguments too.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from handrail.base.schema.references import target_of
from handrail.base.secrets import hide_known
from handrail.tools.definition.arguments import Arguments, InvalidArguments, Valid

_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_COMBINED = ("allOf", "anyOf", "oneOf")
_SINGLE = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_LEFT_OUT = ("$schema", "$id", "$comment", "$dynamicRef", "title")


class AsGiven:
    """Passes on only what a person saw. The server knows its own defaults, and some would refuse them."""

    def __init__(self, arguments: Arguments) -> None:
        self.schema, self._arguments = arguments.schema, arguments

    def validate(self, given: Mapping[str, Any]) -> Valid:
        try:
            valid = self._arguments.validate(given)
        except RecursionError as error:  # a reference that leads to itself
            raise InvalidArguments([((), str(error))]) from None
        return Valid(valid.shown, valid.values, passed=valid.shown)


def mended(schema: Any) -> dict[str, Any]:
    """Raises `ValueError` for a schema that does not describe named arguments."""
    root = schema if isinstance(schema, dict) else {}
    top = _flat(_part(root, root), root, 8)
    if "object" not in _kinds(top.get("type", "object")):
        raise ValueError('its schema does not have "type": "object"')
    top = {key: value for key, value in top.items() if key not in ("type", "not", "enum", "const")}
    top = {"type": "object", "properties": {}} | top
    return _part(top, top)  # a reference may have led into what is gone now


def _flat(part: dict[str, Any], root: dict[str, Any], depth: int) -> dict[str, Any]:
    """OpenAI and Anthropic take no reference or union at the top, so the branches' arguments are merged."""
    branches = [(key, branch) for key in _COMBINED for branch in part.pop(key, ())]
    if reference := part.pop("$ref", None):
        branches.append(("allOf", _part(target_of(reference, root), root)))
    for key, branch in branches if depth else ():
        branch = _flat(branch, root, depth - 1)
        properties = part.setdefault("properties", {})
        for name, one in branch.get("properties", {}).items():
            if (other := properties.setdefault(name, one)) != one and key != "allOf":
                properties[name] = {"anyOf": [other, one]}
        if key == "allOf" and "required" in branch:
            part["required"] = list(dict.fromkeys([*part.get("required", ()), *branch["required"]]))
    return part


def _part(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {"not": {}} if schema is False else {}
    part: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            names = [name for name in value if key != "patternProperties" or _is_valid("pattern", name)]
            part[key] = {name: _part(value[name], root) for name in names}
        elif key in (*_COMBINED, "prefixItems") and isinstance(value, list) and value:
            part[key] = [_part(branch, root) for branch in value]
        elif key in _SINGLE and isinstance(value, dict):
            part[key] = _part(value, root)
        elif key == "$ref":
            if isinstance(target_of(str(value), root), dict):
                part[key] = value
        elif key not in _LEFT_OUT and _is_valid(key, value):
            part[key] = hide_known(value) if isinstance(value, str) else value
    if schema.get("nullable") is True and isinstance(part.get("type"), str) and part["type"] != "null":  # OpenAPI's way
        part["type"] = [part["type"], "null"]
    if "array" in _kinds(part.get("type")):
        part.setdefault("items", {})  # OpenAI refuses an array without
    if "oneOf" in part and "anyOf" not in part:  # branches that were made wider may overlap
        part["anyOf"] = part.pop("oneOf")
    return part


def _kinds(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _is_valid(key: str, value: Any) -> bool:
    if key == "default" or (key == "description" and isinstance(value, str)) or (key == "type" and value in _TYPES):
        return True  # the common ones, since a check is slow
    return _is_schema(json.dumps({key: value}))


@lru_cache(maxsize=1024)
def _is_schema(text: str) -> bool:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(json.loads(text))
    except SchemaError:
        return False
    return True
