"""Expected arguments as users write them: plain values, and rules such as `$one_of`."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from handrail.base.errors import choices
from handrail.base.text import clip, to_json
from handrail.evaluation.case import Expected, Made
from handrail.evaluation.lines import Mistake, shown
from handrail.evaluation.scoring import pair
from handrail.graph.planning import checked
from handrail.graph.policy import with_defaults
from handrail.tools.arguments import InvalidArguments
from handrail.tools.core import AnyTool

_RULES = {
    "$one_of": 'a list of values: {"$one_of": ["Rome", "Roma"]}',
    "$contains": 'text, or a list of texts: {"$contains": ["late", "A-1"]}',
    "$regex": 'a regular expression: {"$regex": "^A-[0-9]+$"}',
    "$exact": 'a value: {"$exact": "Readme.MD"}',
    "$any_order": 'a list: {"$any_order": ["ann", "bob"]}',
    "$any": 'true: {"$any": true}',
}


def wrong_arguments(args: Mapping[str, Any], wanted: Mapping[str, Any], tool: AnyTool) -> list[str]:
    """Those of the wanted arguments that a valid call gets wrong. One that it leaves out has its default."""
    given, defaults = with_defaults(tool, args), with_defaults(tool, {})

    def fits(name: str, option: Any) -> bool:
        value = given.get(name)
        if option is None:
            return value is None or value == defaults.get(name)
        if matches(option, value):
            return True
        # The call's values have been converted, a time gaining its seconds, so the wanted one has to be too.
        if not any(_rules_in(option)):
            with suppress(InvalidArguments):
                return matches(checked(tool, {**args, name: option})[0].get(name, option), value)
        return False

    return [name for name, rule in wanted.items() if not any(fits(name, option) for option in _options(rule))]


def matches(wanted: Any, value: Any) -> bool:
    if rule := _rule(wanted):
        return _obeys(rule, wanted[rule], value)
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(matches(part, value.get(key)) for key, part in wanted.items())
    if isinstance(wanted, list) or isinstance(value, list):  # one recipient is the same as a list of one
        wanted, value = _listed(wanted), _listed(value)
        return len(wanted) == len(value) and all(map(matches, wanted, value))
    if isinstance(wanted, str):
        return isinstance(value, str) and _plain(wanted) == _plain(value)
    return bool(wanted == value) and isinstance(wanted, bool) == isinstance(value, bool)


def require_possible(wanted: Mapping[str, Any], tool: AnyTool) -> None:
    """Raises `Mistake` for an expectation that no valid call could meet."""
    schema = tool.arguments.schema
    properties = schema.get("properties", {})
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    for name, rule in wanted.items():
        if name not in properties and not schema.get("additionalProperties"):
            raise Mistake(f"{tool.name} has no argument {shown(name)}. Choose from: {choices(name, properties)}.")
        for inner in _rules_in(rule):
            _require_well_formed(inner)
        required = name in schema.get("required", ())
        for option in _options(rule):
            if any(_rules_in(option)) or (option is None and not required):
                continue
            errors = validator.evolve(schema=properties.get(name, {})).iter_errors(option)
            # An object need only list the keys that matter.
            error = best_match(e for e in errors if "required" not in {part.validator for part in (e, *e.context)})
            if error:
                raise Mistake(f"{name} of {tool.name} can never be {shown(option)}: {_fix(option, error.message)}")


def _fix(option: Any, problem: str) -> str:
    if option is None:
        return 'it is required. To accept any value, leave it out of "args".'
    if isinstance(option, list):
        return f'{clip(problem, 200)}. For alternatives, write {{"$one_of": {shown(option)}}}.'
    if isinstance(option, dict):
        return f"{clip(problem, 200)}. The rules are: {', '.join(_RULES)}."
    return f"{clip(problem, 200)}."


def _obeys(rule: str, wanted: Any, value: Any) -> bool:
    if rule == "$one_of":
        return any(matches(option, value) for option in wanted)
    if value is None:
        return False
    text = value if isinstance(value, str) else to_json(value)
    if rule == "$contains":
        return all(_plain(part) in _plain(text) for part in _listed(wanted))
    if rule == "$regex":
        return bool(re.search(wanted, text))
    if rule == "$exact":
        return bool(wanted == value)
    if rule == "$any_order":
        expected = [Expected("", {}, partial(_wrong_item, item)) for item in wanted]
        items = [Made("", {"item": item}) for item in _listed(value)]
        return len(items) == len(expected) == len(pair(expected, items))
    return True


def _wrong_item(wanted: Any, args: Mapping[str, Any]) -> list[str]:
    return [] if matches(wanted, args["item"]) else ["item"]


def _require_well_formed(written: dict[str, Any]) -> None:
    rule = str(_rule(written))
    value = written[rule]
    if rule not in _RULES:
        raise Mistake(f"there is no rule {shown(rule)}. Choose from: {choices(rule, _RULES)}.")
    if len(written) > 1:
        raise Mistake(f"{rule} must stand alone in its object.")
    is_good = {
        "$one_of": isinstance(value, list) and bool(value),
        "$contains": bool(value) and all(isinstance(part, str) for part in _listed(value)),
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


def _rule(wanted: Any) -> str | None:
    return next((key for key in wanted if key.startswith("$")), None) if isinstance(wanted, dict) else None


def _rules_in(wanted: Any) -> Iterator[dict[str, Any]]:
    if rule := _rule(wanted):
        yield wanted
    if isinstance(wanted, dict | list) and rule != "$exact":
        for part in wanted.values() if isinstance(wanted, dict) else wanted:
            yield from _rules_in(part)


def _options(wanted: Any) -> list[Any]:
    return wanted["$one_of"] if _rule(wanted) == "$one_of" else [wanted]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())
