"""Rewrites an MCP tool's schema into one that providers accept. One bad schema would fail the whole request.

What cannot be kept is left out, which only makes the schema wider: the server checks its arguments too.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from handrail.base.schema.references import target_of
from handrail.base.secrets import hide_known
from handrail.tools.definition.arguments import Arguments, InvalidArguments, ValidatedArguments

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_SUBSCHEMAS = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_DROPPED = ("$schema", "$id", "$comment", "$dynamicRef", "title")


class PassthroughArguments:
    """Validates arguments but passes on only those given. The server knows its defaults, and may refuse ours."""

    def __init__(self, arguments: Arguments) -> None:
        self.schema, self._arguments = arguments.schema, arguments

    def validate(self, given: Mapping[str, Any]) -> ValidatedArguments:
        try:
            valid = self._arguments.validate(given)
        except RecursionError as error:  # a reference that leads to itself
            raise InvalidArguments([((), str(error))]) from None
        return ValidatedArguments(valid.shown, valid.values, passed=valid.shown)


def sanitize_schema(schema: Any) -> dict[str, Any]:
    """Raises `ValueError` for a schema that does not describe named arguments."""
    root = schema if isinstance(schema, dict) else {}
    top = _merge_branches(_sanitize(root, root), root, 8)
    if "object" not in _as_list(top.get("type", "object")):
        raise ValueError('its schema does not have "type": "object"')
    top = {key: value for key, value in top.items() if key not in ("type", "not", "enum", "const")}
    top = {"type": "object", "properties": {}} | top
    return _sanitize(top, top)  # a reference may have led into what is gone now


def _merge_branches(part: dict[str, Any], root: dict[str, Any], depth: int) -> dict[str, Any]:
    """Merge the properties of all branches, since OpenAI and Anthropic refuse a top-level reference or union."""
    branches = [(key, branch) for key in _COMBINATORS for branch in part.pop(key, ())]
    if reference := part.pop("$ref", None):
        branches.append(("allOf", _sanitize(target_of(reference, root), root)))
    for key, branch in branches if depth else ():
        branch = _merge_branches(branch, root, depth - 1)
        properties = part.setdefault("properties", {})
        for name, one in branch.get("properties", {}).items():
            if (other := properties.setdefault(name, one)) != one and key != "allOf":
                properties[name] = {"anyOf": [other, one]}
        if key == "allOf" and "required" in branch:
            part["required"] = list(dict.fromkeys([*part.get("required", ()), *branch["required"]]))
    return part


def _sanitize(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {"not": {}} if schema is False else {}
    part: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            names = [name for name in value if key != "patternProperties" or _is_valid("pattern", name)]
            part[key] = {name: _sanitize(value[name], root) for name in names}
        elif key in (*_COMBINATORS, "prefixItems") and isinstance(value, list) and value:
            part[key] = [_sanitize(branch, root) for branch in value]
        elif key in _SUBSCHEMAS and isinstance(value, dict):
            part[key] = _sanitize(value, root)
        elif key == "$ref":
            if isinstance(target_of(str(value), root), dict):
                part[key] = value
        elif key not in _DROPPED and _is_valid(key, value):
            part[key] = hide_known(value) if isinstance(value, str) else value
    if schema.get("nullable") is True and isinstance(part.get("type"), str) and part["type"] != "null":  # OpenAPI's way
        part["type"] = [part["type"], "null"]
    if "array" in _as_list(part.get("type")):
        part.setdefault("items", {})  # OpenAI refuses an array without
    if "oneOf" in part and "anyOf" not in part:  # branches that were made wider may overlap
        part["anyOf"] = part.pop("oneOf")
    return part


def _as_list(given: Any) -> list[Any]:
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
