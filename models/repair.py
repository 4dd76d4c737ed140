"""Reads a call's argument text, and repairs only what the tool's schema makes certain."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from handrail.base.references import target_of
from handrail.models.reading.cursor import MOST_NESTING, TOO_DEEP, finite, literal, unique
from handrail.models.reading.envelopes import COMMENTARY
from handrail.prompts import render

DROPPED = "dropped "
Schema = Mapping[str, Any]

_NOTHING = (None, "", "null", "None")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|true|false", re.ASCII)
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


def parse_arguments(text: str) -> dict[str, Any]:
    """Raises `ValueError` for anything but one whole JSON object. Nothing is ever completed."""
    try:
        value = _loads(text.strip() or "{}")
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    level: list[Any] = [value]
    for _ in range(MOST_NESTING):
        level = [v for x in level for v in (x.values() if type(x) is dict else x) if type(v) in (dict, list)]
        if not level:
            break
    else:
        raise ValueError(TOO_DEEP)
    json.dumps(value, ensure_ascii=False).encode()  # refuses half of a surrogate pair
    return value


@dataclass
class Repair:
    """Fits one call's arguments to a schema, and notes what it changed and what it could not."""

    root: Schema
    changes: list[str] = field(default_factory=list)
    problems: list[tuple[list[object], str]] = field(default_factory=list)

    def fit(self, value: Any, schema: Any, path: list[object]) -> Any:
        options = self._options(schema)
        if not options or len(path) > MOST_NESTING:
            return value
        fitted = _converted(value, options)
        if fitted is not value:
            self.changes.append(f"converted {_name(path)}")
        matching = [option for option in options if _has_type(fitted, option)]
        if isinstance(fitted, bool) and not matching:  # pydantic would take it for 0 or 1
            self.problems.append((path, render("feedback/not_boolean")))
        if len(matching) == 1 and isinstance(fitted, dict):
            return self._fit_object(fitted, matching[0], path)
        if len(matching) == 1 and isinstance(fitted, list) and "prefixItems" not in matching[0]:
            return [self.fit(item, matching[0].get("items"), [*path, i]) for i, item in enumerate(fitted)]
        return fitted

    def _fit_object(self, value: dict[str, Any], schema: Schema, path: list[object]) -> dict[str, Any]:
        properties = schema.get("properties", {})
        required = schema.get("required", ())
        others = schema.get("additionalProperties", "properties" not in schema)
        is_open = others is not False or not schema.keys().isdisjoint(("patternProperties", "allOf", "if"))
        unfilled = {name: part for name, part in properties.items() if value.get(name) is None}
        fitted = {}
        for name, item in value.items():
            if name not in properties and name not in required and not is_open:
                given = [other for other in properties if other not in unfilled and value[other] != item]
                self._unexpected([*path, name], item, unfilled, given)
            elif item in _NOTHING and name not in required and not self.fits(item, properties.get(name)):
                self.changes.append(f"left out the null {_name([*path, name])}")
            else:
                fitted[name] = self.fit(item, properties.get(name, others), [*path, name])
        return fitted

    def _unexpected(self, path: list[object], value: Any, unfilled: Schema, given: list[str]) -> None:
        """An invented argument is dropped, unless it may be meant for one that was left out, or contradict one."""
        name = str(path[-1]).lower()
        alike = [other for other in unfilled if other.lower() in name or name in other.lower()]
        alike += get_close_matches(name[:100], unfilled, cutoff=0.75)
        alike += get_close_matches(name[:100], given, cutoff=0.85)
        if name not in COMMENTARY:
            alike += [other for other, schema in unfilled.items() if self.fits(value, schema)]
            alike += [other for other, schema in unfilled.items() if self._hints_at_choice(name, value, schema)]
        if alike and value not in (None, "", [], {}):
            candidates = " or ".join(dict.fromkeys(alike))
            self.problems.append((path, render("feedback/unexpected_argument", candidates=candidates)))
        else:
            self.changes.append(f"{DROPPED}{_name(path)}")

    def _hints_at_choice(self, name: str, value: Any, schema: Any) -> bool:
        """As `scale="F"` and `fahrenheit=true` both do for a unit."""
        choices = [str(choice).lower() for option in self._options(schema) for choice in option.get("enum", ())]
        said = value.lower() if isinstance(value, str) else None
        return any(choice in name.split("_") or (said and choice.startswith(said)) for choice in choices)

    def fits(self, value: Any, schema: Any) -> bool:
        """Whether a value has, or spells, a type that the schema allows."""
        options = self._options(schema)
        value = _converted(value, options)
        return not options or any(_has_type(value, o) and value in o.get("enum", [value]) for o in options)

    def spelt(self, text: str, schema: Any) -> Any:
        """The value of an argument in a format that has no quotes, so that only the schema tells 7 from "7"."""
        options = self._options(schema)
        if text.strip() in ("null", "None") and any(_has_type(None, option) for option in options):
            return None
        if options:
            return _converted(text, options)
        with suppress(ValueError, RecursionError):
            return _loads(text)
        return text

    def _options(self, schema: Any, depth: int = 0) -> list[Schema]:
        """The forms that a value may take, with references followed. Empty where anything goes."""
        if not isinstance(schema, Mapping) or depth > 8:
            return []
        if str(reference := schema.get("$ref", "")).startswith("#"):
            return self._options(target_of(reference, self.root), depth + 1)
        if branches := schema.get("anyOf") or schema.get("oneOf") or _alone(schema.get("allOf")):
            options = [self._options(branch, depth + 1) for branch in branches]
            whole = all(options) and "properties" not in schema
            return [option for branch in options for option in branch] if whole else []
        if "const" in schema:
            return [{**schema, "enum": [schema["const"]]}]
        return [schema] if "type" in schema or "enum" in schema else []


def _alone(parts: Any) -> Any:
    return parts if isinstance(parts, list) and len(parts) == 1 else None


def _converted(value: Any, options: list[Schema]) -> Any:
    """The one value of an allowed type that a string spells, or the value itself."""
    if not isinstance(value, str):
        return value
    if textual := [option for option in options if _has_type(value, option)]:
        if any(value in option.get("enum", [value]) for option in textual):
            return value
        alike = {e for o in textual for e in o["enum"] if isinstance(e, str) and e.lower() == value.strip().lower()}
        return alike.pop() if len(alike) == 1 else value
    text = value.strip()
    with suppress(ValueError, RecursionError):
        if text.startswith(("[", "{")):
            parsed = literal(text)
        else:
            parsed = _loads(text.lower()) if _NUMBER.fullmatch(text.lower()) else value
        if any(_has_type(parsed, option) for option in options):
            return parsed
    return value


def _has_type(value: Any, schema: Schema) -> bool:
    kind = _TYPES.get(type(value), "null")
    allowed = schema.get("type") or [_TYPES.get(type(choice), "null") for choice in schema["enum"]]
    allowed = [allowed] if isinstance(allowed, str) else allowed
    return kind in allowed or (kind == "integer" and "number" in allowed)


def _loads(text: str) -> Any:
    # Not strict, because a line break inside a string can only mean a line break.
    return json.loads(text, strict=False, object_pairs_hook=unique, parse_float=finite, parse_constant=finite)


def _name(path: list[object]) -> str:
    return ".".join(map(str, path))
