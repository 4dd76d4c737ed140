"""A tool's schema as the cloud providers take it: strict where that leaves its meaning as it is."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from handrail.base.schema.references import target_of
from handrail.base.text import to_json
from handrail.models.offer import Definition

_EVERYWHERE = {"type", "description", "title", "default", "enum", "const", "anyOf", "$ref", "$defs", "format"}
_EVERYWHERE |= {"properties", "required", "additionalProperties", "items"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum")
_MOST_NESTING = 10


class _Inexpressible(Exception):
    pass


@dataclass
class Tightening:
    """Makes one schema strict, and counts what providers put a limit on."""

    keywords: Collection[str] = ()
    """What the provider enforces, beyond what all do."""
    optional: str = "kept"
    """What becomes of an optional argument: "kept", "nullable", or "refused"."""
    optionals: int = 0
    unions: int = 0

    def of(self, schema: Mapping[str, Any]) -> dict[str, Any] | None:
        """None where a strict form would forbid a valid call, or could not be told from another."""
        try:
            return self._part(schema, schema, 0)
        except _Inexpressible:
            return None

    def _part(self, schema: Any, root: Mapping[str, Any], depth: int) -> dict[str, Any]:
        if not isinstance(schema, Mapping) or depth > _MOST_NESTING:
            raise _Inexpressible
        if schema.keys() - _EVERYWHERE - set(self.keywords) or schema.get("format", "date") not in _FORMATS:
            raise _Inexpressible
        if "(?" in schema.get("pattern", ""):  # no provider's grammar looks ahead or behind
            raise _Inexpressible
        if "$ref" in schema:  # written out, since a reference may have no keywords beside it
            target = target_of(schema["$ref"], root)
            beside = {key: value for key, value in schema.items() if key != "$ref"}
            return self._part(target | beside if isinstance(target, dict) else None, root, depth + 1)

        part = {key: value for key, value in schema.items() if key not in ("$defs", "default")}
        if schema.get("default") is not None:
            part["description"] = f"{part.get('description', '')} Default: {to_json(schema['default'])}".strip()
        kinds = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type", [])
        self.unions += "anyOf" in schema or len(kinds) > 1
        if "anyOf" in schema and not kinds:
            return part | {"anyOf": [self._part(branch, root, depth + 1) for branch in schema["anyOf"]]}
        if not kinds or "anyOf" in schema:
            raise _Inexpressible
        if "array" in kinds:
            part["items"] = self._part(schema.get("items"), root, depth + 1)
        return part | self._object(schema, root, depth) if "object" in kinds else part

    def _object(self, schema: Mapping[str, Any], root: Mapping[str, Any], depth: int) -> dict[str, Any]:
        given, required = schema.get("properties"), schema.get("required", [])
        is_free = given is None or (depth and not given) or schema.get("additionalProperties", False) is not False
        if is_free or not set(required) <= set(given or ()):
            raise _Inexpressible
        properties = {name: self._part(part, root, depth + 1) for name, part in schema["properties"].items()}
        for name in [name for name in properties if name not in required]:
            self.optionals += 1
            if self.optional == "refused":
                raise _Inexpressible
            if self.optional == "nullable" and not _takes_null(properties[name]):
                properties[name] = {"anyOf": [properties[name], {"type": "null"}]}  # null is read as left out
            elif self.optional == "nullable" and (depth or schema["properties"][name].get("default", 0) is not None):
                raise _Inexpressible  # here null and leaving it out may differ, as in a patch
        required = required if self.optional == "kept" else list(properties)
        return {"properties": properties, "required": required, "additionalProperties": False}


def plain_at_the_top(definition: Definition) -> dict[str, Any]:
    """The function, with any condition on its arguments as a whole put in words. Providers refuse those."""
    function = dict(definition["function"])
    schema = function.get("parameters") or {"type": "object", "properties": {}}
    if conditions := {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema}:
        function["description"] = f"{function.get('description', '')}\n{to_json(conditions)}"
    return function | {"parameters": {key: value for key, value in schema.items() if key not in conditions}}


def _takes_null(schema: Mapping[str, Any]) -> bool:
    return "null" in schema.get("type", ()) or any(map(_takes_null, schema.get("anyOf", ())))
