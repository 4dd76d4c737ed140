"""Reads a call's argument text, and repairs only what the tool's schema makes certain."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from handrail.base.errors import choices
from handrail.base.schema.forms import Schema, forms_of, has_type, is_typed
from handrail.base.schema.literals import MAX_NESTING, TOO_DEEP, finite, literal, unique
from handrail.prompts import render

DROPPED = "dropped "
"""How the note on an unknown argument that was empty begins. The argument's name follows."""
BESIDE_PROSE = "read from text beside prose"
"""The note on a call whose reply also has prose, which may decline or only describe it."""
EMPTY: tuple[Any, ...] = (None, "", [], {})

_NULLS = ("null", "None")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|true|false", re.ASCII)


def parse_arguments(text: str) -> dict[str, Any]:
    """Parse one whole JSON object, or raise `ValueError`. Nothing is ever completed."""
    try:
        value = _loads(text.strip() or "{}")
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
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
    _trials: dict[tuple[int, str], "tuple[Any, Any, Repair]"] = field(default_factory=dict)
    """Each value's result under each branch of a union. Without it, nested unions take exponential time."""

    def fit(self, value: Any, schema: Any, path: list[object]) -> Any:
        if len(path) > MAX_NESTING:
            return value
        forms = forms_of(schema, self.root)
        fitted = _converted(value, forms)
        if fitted is not value:
            self.changes.append(f"converted {_name(path)}")
        matching = [form for form in forms if has_type(fitted, form)]
        if isinstance(fitted, bool) and not matching:  # pydantic would take it for 0 or 1
            self.problems.append((path, render("feedback/not_boolean")))
        if not (matching and isinstance(fitted, dict | list)):
            return fitted
        return (
            self._fit_form(fitted, matching[0], path) if len(matching) == 1 else self._fit_union(fitted, matching, path)
        )

    def fits(self, value: Any, schema: Any) -> bool:
        """Whether a value has a type that the schema allows, or is a string that converts to one."""
        forms = forms_of(schema, self.root)
        value = _converted(value, forms)
        return any(has_type(value, form) and value in form.get("enum", [value]) for form in forms)

    def from_unquoted(self, text: str, schema: Any) -> Any:
        """Parse an argument of a format that has no quotes, where only the schema tells 7 from "7"."""
        forms = forms_of(schema, self.root)
        if all(map(is_typed, forms)):
            return None if text.strip() in _NULLS and self.fits(None, schema) else _converted(text, forms)
        with suppress(ValueError, RecursionError):
            return _loads(text)
        return text

    def _fit_form(self, value: dict[str, Any] | list[Any], form: Schema, path: list[object]) -> Any:
        if isinstance(value, dict):
            return self._fit_object(value, form, path)
        first, others = form.get("prefixItems", ()), form.get("items")
        if isinstance(others, list):  # a tuple before draft 2020
            first, others = others, form.get("additionalItems")
        return [self.fit(item, first[i] if i < len(first) else others, [*path, i]) for i, item in enumerate(value)]

    def _fit_object(self, value: dict[str, Any], form: Schema, path: list[object]) -> dict[str, Any]:
        fitted: dict[str, Any] = {}
        for name, item in value.items():
            where, schema = [*path, name], _schema_of(name, form, nested=bool(path))
            if schema is False and item in EMPTY:
                self.changes.append(f"{DROPPED}{_name(where)}")
            elif schema is False:
                known = choices(name[:100], form["properties"]) if form.get("properties") else "none"
                self.problems.append((where, render("feedback/unexpected_argument", known=known)))
            elif item in _NULLS and not self.fits(item, schema) and self.fits(None, schema):
                self.changes.append(f"converted {_name(where)}")
                fitted[name] = None
            elif item in (None, "", *_NULLS) and name not in form.get("required", ()) and not self.fits(item, schema):
                self.changes.append(f"left out the null {_name(where)}")
            else:
                fitted[name] = self.fit(item, schema, where)
        return fitted

    def _fit_union(self, value: dict[str, Any] | list[Any], forms: list[Schema], path: list[object]) -> Any:
        """Fit the value to the branch that needs the fewest changes."""
        forms = [form for form in forms if self._may_be(value, form)] or forms
        trials = [(form, *self._try(value, form, path)) for form in forms]
        form, fitted, best = min(trials, key=lambda trial: (len(trial[2].problems), len(trial[2].changes)))
        self.changes += best.changes
        self.problems += best.problems
        if not best.problems and any(repair.problems for _, _, repair in trials):
            # If this branch is invalid, pydantic takes another, and ignores the fields that the other lacks.
            self.problems += _violations(fitted, form, self.root, path)
        return fitted

    def _may_be(self, value: dict[str, Any] | list[Any], form: Schema) -> bool:
        """Whether an object has the branch's required names, and its discriminator."""
        if isinstance(value, list):
            return True
        fixed = {name: part for name, part in form.get("properties", {}).items() if value.get(name) not in EMPTY}
        fixed = {name: part for name, part in fixed.items() if all("enum" in f for f in forms_of(part, self.root))}
        return value.keys() >= set(form.get("required", ())) and all(self.fits(value[n], p) for n, p in fixed.items())

    def _try(self, value: dict[str, Any] | list[Any], form: Schema, path: list[object]) -> "tuple[Any, Repair]":
        if (key := (id(value), repr(form))) not in self._trials:
            repair = Repair(self.root, _trials=self._trials)
            self._trials[key] = value, repair._fit_form(value, form, path), repair  # holding `value` keeps its id
        return self._trials[key][1:]


def _schema_of(name: str, form: Schema, *, nested: bool) -> Any:
    """Return the schema of an object's member, or False if the object has no such member.

    An object that lists its members has no others unless it says so, since a validator would ignore them.
    """
    properties, patterns = form.get("properties", {}), form.get("patternProperties", {})
    if name in properties:
        return properties[name]
    if matching := [schema for pattern, schema in patterns.items() if re.search(pattern, name)]:
        return {"allOf": matching}
    is_free = not (properties or patterns) and (nested or "properties" not in form)
    others = form.get("additionalProperties", form.get("unevaluatedProperties", is_free))
    return True if others is False and name in form.get("required", ()) else others


def _violations(value: Any, form: Schema, root: Schema, path: list[object]) -> list[tuple[list[object], str]]:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    dialect = validators.validator_for(root, Draft202012Validator)
    validator = dialect(root, registry=Registry(), format_checker=dialect.FORMAT_CHECKER).evolve(schema=form)
    return [([*path, *error.absolute_path], error.message) for error in validator.iter_errors(value)]


def _converted(value: Any, forms: list[Schema]) -> Any:
    """Convert a string to an allowed type, if exactly one reading fits. Otherwise return the value itself."""
    if not isinstance(value, str):
        return value
    if textual := [form for form in forms if has_type(value, form)]:
        if any(value in form.get("enum", [value]) for form in textual):
            return value
        alike = {e for o in textual for e in o["enum"] if isinstance(e, str) and e.lower() == value.strip().lower()}
        return alike.pop() if len(alike) == 1 else value
    text = value.strip()
    with suppress(ValueError, RecursionError):
        if text.startswith(("[", "{")):
            parsed = literal(text)
        else:
            parsed = _loads(text.lower()) if _NUMBER.fullmatch(text.lower()) else value
        if any(has_type(parsed, form) for form in forms):
            return parsed
    return value


def _loads(text: str) -> Any:
    # Not strict, because a line break inside a string can only mean a line break.
    return json.loads(text, strict=False, object_pairs_hook=unique, parse_float=finite, parse_constant=finite)


def _name(path: list[object]) -> str:
    return ".".join(map(str, path))
