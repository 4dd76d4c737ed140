"""Converts a tool's schema to the cloud providers' strict form, where that does not change its meaning."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from handrail.base.schema.references import dereference
from handrail.base.schema.walk import Schema
from handrail.base.text import to_json
from handrail.models.offer import Definition

_COMMON_KEYWORDS = {"type", "description", "title", "default", "enum", "const", "anyOf", "$ref", "$defs", "format"}
_COMMON_KEYWORDS |= {"properties", "required", "additionalProperties", "items"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_TOP_LEVEL_CONDITIONS = ("anyOf", "oneOf", "allOf", "not", "enum")
_MAX_NESTING = 10


class _NoStrictForm(Exception):
    pass


@dataclass
class StrictConverter:
    """Makes one schema strict, and counts what providers put a limit on."""

    keywords: Collection[str] = ()
    """What the provider enforces, beyond what all do."""
    optional: Literal["kept", "nullable", "refused"] = "kept"
    """What becomes of an optional argument."""
    optionals: int = 0
    unions: int = 0

    def convert(self, schema: Schema) -> dict[str, Any] | None:
        """Return the strict form, or None if it would forbid a valid call or make two different calls look alike."""
        try:
            return self._part(schema, schema, 0)
        except _NoStrictForm:
            return None

    def _part(self, schema: Any, root: Schema, depth: int) -> dict[str, Any]:
        if not isinstance(schema, Mapping) or depth > _MAX_NESTING:
            raise _NoStrictForm
        if schema.keys() - _COMMON_KEYWORDS - set(self.keywords) or schema.get("format", "date") not in _FORMATS:
            raise _NoStrictForm
        if "(?" in schema.get("pattern", ""):  # no provider's grammar looks ahead or behind
            raise _NoStrictForm
        if "$ref" in schema:  # written out, since a reference may have no keywords beside it
            return self._part(dereference(schema, root), root, depth + 1)

        part = {key: value for key, value in schema.items() if key not in ("$defs", "default")}
        if schema.get("default") is not None:
            part["description"] = f"{part.get('description', '')} Default: {to_json(schema['default'])}".strip()
        kinds = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type", [])
        self.unions += "anyOf" in schema or len(kinds) > 1
        if "anyOf" in schema and not kinds:
            return part | {"anyOf": [self._part(branch, root, depth + 1) for branch in schema["anyOf"]]}
        if not kinds or "anyOf" in schema:
            raise _NoStrictForm
        if "array" in kinds:
            part["items"] = self._part(schema.get("items"), root, depth + 1)
        return part | self._object(schema, root, depth) if "object" in kinds else part

    def _object(self, schema: Schema, root: Schema, depth: int) -> dict[str, Any]:
        given, required = schema.get("properties"), schema.get("required", [])
        is_free = given is None or (depth and not given) or schema.get("additionalProperties", False) is not False
        if is_free or not set(required) <= set(given or ()):
            raise _NoStrictForm
        properties = {name: self._part(part, root, depth + 1) for name, part in schema["properties"].items()}
        for name in [name for name in properties if name not in required]:
            self.optionals += 1
            if self.optional == "refused":
                raise _NoStrictForm
            if self.optional == "nullable" and not _takes_null(properties[name]):
                properties[name] = {"anyOf": [properties[name], {"type": "null"}]}  # null is read as left out
            elif self.optional == "nullable" and (depth or schema["properties"][name].get("default", 0) is not None):
                raise _NoStrictForm  # here null and leaving it out may differ, as in a patch
        required = required if self.optional == "kept" else list(properties)
        return {"properties": properties, "required": required, "additionalProperties": False}


def without_top_level_conditions(definition: Definition) -> dict[str, Any]:
    """Return the function with top-level conditions moved into its description, since providers refuse them."""
    function = dict(definition["function"])
    schema = function.get("parameters") or {"type": "object", "properties": {}}
    if conditions := {key: schema[key] for key in _TOP_LEVEL_CONDITIONS if key in schema}:
        function["description"] = f"{function.get('description', '')}\n{to_json(conditions)}"
    return function | {"parameters": {key: value for key, value in schema.items() if key not in conditions}}


def _takes_null(schema: Schema) -> bool:
    return "null" in schema.get("type", ()) or any(map(_takes_null, schema.get("anyOf", ())))
