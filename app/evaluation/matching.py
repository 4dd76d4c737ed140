"""Matches values against users' expectations: plain values, and rules such as `$one_of`."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from handrail.base.text import to_json
from handrail.evaluation.scoring import pair
from handrail.gate.validation import check_arguments
from handrail.tools.definition.arguments import InvalidArguments
from handrail.tools.definition.tool import AnyTool


def wrong_arguments(args: Mapping[str, Any], wanted: Mapping[str, Any], tool: AnyTool) -> list[str]:
    """Return the names of the wanted arguments that a valid call gets wrong. An omitted one has its default."""
    given, defaults = tool.with_defaults(args), tool.with_defaults({})

    def fits(name: str, option: Any) -> bool:
        value = given.get(name)
        if option is None:
            return value is None or value == defaults.get(name)
        if matches(option, value):
            return True
        # Validation converted the call's values (10:00 became 10:00:00), so convert the wanted value too.
        if not any(rules_in(option)):
            with suppress(InvalidArguments):
                return matches(check_arguments(tool, {**args, name: option})[0].get(name, option), value)
        return False

    return [name for name, rule in wanted.items() if not any(fits(name, option) for option in options(rule))]


def matches(wanted: Any, value: Any) -> bool:
    if rule := rule_of(wanted):
        return _matches_rule(rule, wanted[rule], value)
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(matches(part, value.get(key)) for key, part in wanted.items())
    if isinstance(wanted, list) or isinstance(value, list):  # one recipient is the same as a list of one
        wanted, value = as_list(wanted), as_list(value)
        return len(wanted) == len(value) and all(map(matches, wanted, value, strict=False))
    if isinstance(wanted, str):
        return isinstance(value, str) and _normalize(wanted) == _normalize(value)
    return bool(wanted == value) and isinstance(wanted, bool) == isinstance(value, bool)


def _matches_rule(rule: str, wanted: Any, value: Any) -> bool:
    if rule == "$one_of":
        return any(matches(option, value) for option in wanted)
    if value is None:
        return False
    text = value if isinstance(value, str) else to_json(value)
    if rule == "$contains":
        return all(_normalize(part) in _normalize(text) for part in as_list(wanted))
    if rule == "$regex":
        return bool(re.search(wanted, text))
    if rule == "$exact":
        return bool(wanted == value)
    if rule == "$any_order":
        return len(as_list(value)) == len(wanted) == len(pair(wanted, as_list(value), matches))
    return True


def rule_of(wanted: Any) -> str | None:
    return next((key for key in wanted if key.startswith("$")), None) if isinstance(wanted, dict) else None


def rules_in(wanted: Any) -> Iterator[dict[str, Any]]:
    if rule := rule_of(wanted):
        yield wanted
    if isinstance(wanted, dict | list) and rule != "$exact":
        for part in wanted.values() if isinstance(wanted, dict) else wanted:
            yield from rules_in(part)


def options(wanted: Any) -> list[Any]:
    return wanted["$one_of"] if rule_of(wanted) == "$one_of" else [wanted]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _normalize(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())
