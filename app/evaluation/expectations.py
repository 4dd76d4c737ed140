"""Refuses an expectation that no valid call could meet, which would fail every model."""

from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from handrail.base.errors import choices
from handrail.base.schema.walk import Schema, map_subschemas
from handrail.base.text import clip
from handrail.evaluation.json_lines import CaseError, require_regex, short_json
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
    """Raise `CaseError` unless the tool's schema allows each wanted argument."""
    schema = _forbid_extra_keys(tool.arguments.schema)
    properties = schema.get("properties", {})
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    for name, rule in wanted.items():
        if name not in properties and not schema.get("additionalProperties"):
            raise CaseError(
                f"{tool.name} has no argument {short_json(name)}. Choose from: {choices(name, properties)}."
            )
        require_well_formed(rule)
        own = validator.evolve(schema=properties.get(name, {}))
        for option in options(rule):
            if option is None and name not in schema.get("required", ()):
                continue
            alone, listed = (list(filter(_is_relevant, own.iter_errors(form))) for form in (option, as_list(option)))
            if alone and listed:
                problem = _with_hint(option, best_match(alone).message)
                raise CaseError(f"{name} of {tool.name} can never be {short_json(option)}: {problem}")


def _is_relevant(error: ValidationError) -> bool:
    """Whether a schema error applies to an expectation, which may omit keys and hold rules or nulls."""
    if error.validator == "required" or rule_of(error.instance) or (error.instance is None and error.absolute_path):
        return False
    if error.validator in ("anyOf", "oneOf"):
        branches = {part.relative_schema_path[0] for part in error.context if _is_relevant(part)}
        return len(branches) == len(as_list(error.validator_value))
    return error.validator in ("type", "additionalProperties") or not any(rules_in(error.instance))


def _forbid_extra_keys(schema: Schema) -> Schema:
    """Add `additionalProperties: false` to each object, so that a misspelt key is refused."""
    if "allOf" in schema:  # each branch would refuse the keys of the others
        return schema
    nested = {key: schema[key] for key in schema.keys() & {"items", "anyOf", "oneOf", "properties", "$defs"}}
    closed = {**schema, **map_subschemas(nested, _forbid_extra_keys)}
    return {"additionalProperties": False} | closed if schema.get("properties") else closed


def _with_hint(option: Any, problem: str) -> str:
    if option is None:
        return 'it is required. To accept any value, leave it out of "args".'
    if isinstance(option, list) and problem.startswith(repr(option)):
        return f'{clip(problem, 200)}. For alternatives, write {{"$one_of": {short_json(option)}}}.'
    if isinstance(option, dict) and problem.startswith(repr(option)):
        return f"{clip(problem, 200)}. The rules are: {', '.join(_RULES)}."
    return f"{clip(problem, 200)}."


def require_well_formed(expectation: Any) -> None:
    for rule in rules_in(expectation):
        _check_rule(rule)


def _check_rule(written: dict[str, Any]) -> None:
    rule = str(rule_of(written))
    value = written[rule]
    if rule not in _RULES:
        raise CaseError(f"there is no rule {short_json(rule)}. Choose from: {choices(rule, _RULES)}.")
    if len(written) > 1:
        raise CaseError(f"{rule} must stand alone in its object.")
    is_good = {
        "$one_of": isinstance(value, list) and bool(value),
        "$contains": bool(value) and all(isinstance(part, str) for part in as_list(value)),
        "$regex": isinstance(value, str),
        "$exact": value is not None,
        "$any_order": isinstance(value, list),
        "$any": value is True,
    }
    if not is_good[rule]:
        raise CaseError(f"{rule} takes {_RULES[rule]}.")
    if rule == "$regex":
        require_regex(value)
