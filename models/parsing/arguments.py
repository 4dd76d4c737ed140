"""Brings a call's name and argument text into the plain form, wherever only one reading is possible."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from handrail.base.schema.literals import SURPLUS, Cursor, ParseError, literal, unique
from handrail.base.schema.repair import parse_arguments
from handrail.base.text import clip
from handrail.models.parsing.calls import RawCall, Toolset
from handrail.models.parsing.envelopes import ARGUMENTS, NAMES, is_label
from handrail.models.parsing.formats import CONTROL
from handrail.models.parsing.markup import CLOSER, OPENER

_BEFORE = re.compile(rf"```(?:json)?|{OPENER.pattern}")
_BETWEEN = re.compile("|".join(["```|[,;]", SURPLUS.pattern, CLOSER.pattern, *CONTROL]))
_WRAPPERS = (*ARGUMENTS, "properties")
_MAX_LAYERS = 4


def resolve_name(call: RawCall, tools: Toolset) -> RawCall:
    name = tools.resolve(call.name)
    if name in (None, call.name):
        return call
    return replace(call, name=name or "", repairs=(*call.repairs, f"read the name {clip(call.name, 100)!r} as {name}"))


def normalize_call(call: RawCall, tools: Toolset) -> list[RawCall]:
    """Return the repaired call, or several if a server joined their arguments. An ambiguous one is not repaired."""
    call = resolve_name(call, tools)
    if call.fault or call.name not in tools.schemas:
        return [call]
    repairs: list[str] = []
    try:
        written = [parse_arguments(call.arguments)]
    except ValueError:
        try:
            written = _parse_objects(call.arguments, repairs)
        except ParseError:
            return [call]
    try:
        objects = [_unwrapped(one, call.name, tools, repairs) for one in written]
        if len(objects) > 1:
            objects = _separate(objects, call.name, tools, repairs)
    except ParseError as error:
        return [replace(call, fault=str(error))]
    if not repairs:
        return [call]
    call = replace(call, repairs=(*call.repairs, *dict.fromkeys(repairs)))
    return [replace(call, arguments=json.dumps(one)) for one in objects]


def _parse_objects(text: str, repairs: list[str]) -> list[dict[str, Any]]:
    cursor = Cursor(text)
    values: list[Any] = []
    cursor.accept(_BEFORE)
    while not values or not cursor.at_end:
        value = cursor.value()
        for _ in range(_MAX_LAYERS):
            if isinstance(value, str):
                repairs.append("decoded the arguments from a string")
                value = literal(value.strip() or "{}")
        values += (value or [{}]) if isinstance(value, list) else [{} if value is None else value]
        while cursor.accept(_BETWEEN):
            pass
    if not all(isinstance(value, dict) for value in values):
        raise ParseError("it is not an object")
    if len(values) == 1 and not repairs:
        repairs.append("read arguments that were not a plain JSON object")
    return values


def _unwrapped(arguments: dict[str, Any], name: str, tools: Toolset, repairs: list[str]) -> dict[str, Any]:
    """Take the arguments out of `{"arguments": …}` and the like, unless the tool may have such a parameter."""
    schema, parameters = tools.schema(name), tools.parameters(name)
    is_open = schema.get("additionalProperties", "properties" not in schema) is not False
    for _ in range(_MAX_LAYERS):
        if is_open and set(schema.get("required", ())) <= arguments.keys():
            break
        wrappers = (key for key in (*_WRAPPERS, "function", name) if key in arguments and key not in parameters)
        if not (found := next(((k, inner) for k in wrappers if (inner := _object(arguments[k])) is not None), None)):
            break
        key, inner = found
        beside = {k: v for k, v in arguments.items() if k != key and not _is_label(k, v, name, tools)}
        arguments = unique([*inner.items(), *beside.items()])
        repairs.append(f"took the arguments out of {key!r}")
    return arguments


def _object(value: Any) -> Mapping[str, Any] | None:
    try:
        value = literal(value) if isinstance(value, str) else value
    except ParseError:
        return None
    return value if isinstance(value, dict) else None


def _is_label(key: str, value: Any, name: str, tools: Toolset) -> bool:
    """Whether something beside the wrapped arguments only describes the call."""
    names_it = key in NAMES and isinstance(value, str)
    if names_it and tools.resolve(value) == name:
        return True
    if key in tools.parameters(name):
        return False
    if names_it:
        raise ParseError(f"it names two tools, {name} and {clip(value, 64)}")
    return is_label(key, value)


def _separate(objects: list[dict[str, Any]], name: str, tools: Toolset, repairs: list[str]) -> list[dict[str, Any]]:
    """Return one object for each call. Raise if one of them could be a piece or a draft of another."""
    distinct = list({json.dumps(one, sort_keys=True): one for one in objects if one}.values()) or [{}]
    if len(distinct) == 1:
        repairs.append("left out an empty or repeated copy of the arguments")
        return distinct
    shared = set(distinct[0]).intersection(*distinct)
    differ = len({json.dumps([one[key] for key in shared], sort_keys=True) for one in distinct}) == len(distinct)
    if not (differ and all(tools.takes(name, one) for one in distinct)):
        raise ParseError("it holds several objects of arguments, and each call takes one")
    repairs.append("split calls that were written as one")
    return distinct
