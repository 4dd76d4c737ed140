"""Refuses an expectation that no valid call could meet, which would fail every model."""

import re
from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from handrail.base.errors import choices
from handrail.base.text import clip
from handrail.evaluation.lines import Mistake, shown
from handrail.evaluation.matching import as_list, options, rule_of, rules_in
from handrail.tools.definition.tool import AnyTool

_RULES = {
    "$one_of": 'a list of values: {"$one_of": ["Rome", "Roma"]}',
    "$contains": 'text, or a list of texts: {"$contains": ["late", "A-1"]}',
    "$regex": 'a regular expression: {"$regex": "^A-[0-9]+$"}',
    "$exact": 'a value: {"$exact": "Readme.MD"}',
    "$any_order": 'a list: {"$any_order": ["ann", "bob"]}',
    "$any": 'true: {"$any": true}',
}


def require_possible(wanted: Mapping[str, Any], tool: AnyTool) -> None:
    """Raises `Mistake`."""
    schema = _closed(tool.arguments.schema)
    properties = schema.get("properties", {})
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    for name, rule in wanted.items():
        if name not in properties and not schema.get("additionalProperties"):
            raise Mistake(f"{tool.name} has no argument {shown(name)}. Choose from: {choices(name, properties)}.")
        for inner in rules_in(rule):
            require_well_formed(inner)
        own = validator.evolve(schema=properties.get(name, {}))
        for option in options(rule):
            if option is None and name not in schema.get("required", ()):
                continue
            alone, listed = (list(filter(_counts, own.iter_errors(form))) for form in (option, as_list(option)))
            if alone and listed:
                problem = _fix(option, best_match(alone).message)
                raise Mistake(f"{name} of {tool.name} can never be {shown(option)}: {problem}")


def _counts(error: ValidationError) -> bool:
    """An expectation need not list every key, and a rule or a null inside it is no value."""
    if error.validator == "required" or rule_of(error.instance) or (error.instance is None and error.absolute_path):
        return False
    if error.validator in ("anyOf", "oneOf"):
        branches = {part.relative_schema_path[0] for part in error.context if _counts(part)}
        return len(branches) == len(as_list(error.validator_value))
    return error.validator in ("type", "additionalProperties") or not any(rules_in(error.instance))


def _closed(schema: Any) -> Any:
    """With no room for a misspelt key."""
    if isinstance(schema, list):
        return list(map(_closed, schema))
    if not isinstance(schema, dict) or "allOf" in schema:
        return schema
    closed = {key: _closed(part) if key in ("items", "anyOf", "oneOf") else part for key, part in schema.items()}
    for key in schema.keys() & {"properties", "$defs"}:
        closed[key] = {name: _closed(part) for name, part in schema[key].items()}
    return {"additionalProperties": False} | closed if schema.get("properties") else closed


def _fix(option: Any, problem: str) -> str:
    if option is None:
        return 'it is required. To accept any value, leave it out of "args".'
    if isinstance(option, list) and problem.startswith(repr(option)):
        return f'{clip(problem, 200)}. For alternatives, write {{"$one_of": {shown(option)}}}.'
    if isinstance(option, dict) and problem.startswith(repr(option)):
        return f"{clip(problem, 200)}. The rules are: {', '.join(_RULES)}."
    return f"{clip(problem, 200)}."


def require_well_formed(written: dict[str, Any]) -> None:
    rule = str(rule_of(written))
    value = written[rule]
    if rule not in _RULES:
        raise Mistake(f"there is no rule {shown(rule)}. Choose from: {choices(rule, _RULES)}.")
    if len(written) > 1:
        raise Mistake(f"{rule} must stand alone in its object.")
    is_good = {
        "$one_of": isinstance(value, list) and bool(value),
        "$contains": bool(value) and all(isinstance(part, str) for part in as_list(value)),
        "$regex": isinstance(value, str),
        "$exact": value is not None,
        "$any_order": isinstance(value, list),
        "$any": value is True,
    }
    if not is_good[rule]:
        raise Mistake(f"{rule} takes {_RULES[rule]}.")
    if rule == "$regex":
        try:
            re.compile(value)
        except (re.error, OverflowError, RecursionError) as error:
            raise Mistake(f"{shown(value)} is not a regular expression: {error}.") from None
