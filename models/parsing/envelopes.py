"""Calls written as JSON, such as `{"name": …, "arguments": …}`, and how they differ from data."""

import re
from typing import Any

from handrail.base.schema.literals import Cursor, ParseError, unique
from handrail.base.schema.repair import EMPTY
from handrail.models.parsing.calls import Toolset

ParsedCalls = list[tuple[str, Any]]
"""Each call's name and arguments, as written."""

NAMES = ("tool", "tool_name", "toolName", "function", "function_name", "recipient_name", "action", "name")
ARGUMENTS = (
    *("arguments", "parameters", "args", "params", "input", "inputs", "kwargs"),
    *("tool_input", "tool_args", "tool_arguments", "action_input", "function_args"),
)
_IDS = ("id", "call_id", "tool_call_id", "index")
_CONSTANTS = {"type": ("function", "function_call", "tool", "tool_call", "tool_use", "object"), "role": ("assistant",)}
_HOLDERS = ("tool_calls", "tool_call", "function_calls", "function_call", "functionCall", "tool_uses", "function")
_KEYS = {*NAMES, *ARGUMENTS, *_HOLDERS, *_IDS, *_CONSTANTS, "content"}

_KEY = r"""\s{0,40}["']?([\w.-]{1,64})["']?\s{0,4}:"""
BEGINNING = re.compile(rf"""(?:\[\s{{0,40}})?\{{{_KEY}""")
_SECOND_KEY = re.compile(rf"""\s{{0,4}}(?:["']([^"'\n]{{0,64}})["']|\d{{1,20}}),{_KEY}""")
NAME = re.compile(rf"""\b(?:{"|".join(NAMES)})["']?\s{{0,4}}:\s{{0,4}}["']([\w.:-]{{1,100}})["']""")


def may_begin(text: str, position: int, tools: Toolset) -> bool:
    """Whether a call may begin here, judging by the first two keys. Other JSON need not be held back in a stream."""
    if not (first := BEGINNING.match(text, position)):
        return False
    if first[1] not in _KEYS:
        return first[1] in tools.schemas
    second = _SECOND_KEY.match(text, first.end())
    return not second or second[2] in _KEYS or bool(tools.resolve(second[1] or ""))


def is_label(key: str, value: Any) -> bool:
    """Whether this is a field that the providers' own formats put beside a call's arguments."""
    return key in _IDS or value in _CONSTANTS.get(key, ())


def name_in(text: str) -> str:
    """Return the tool's name in a call that cannot be parsed, or an empty string."""
    return found[1] if (found := NAME.search(text)) else ""


def read(cursor: Cursor, head: re.Match[str], tools: Toolset, marked: bool) -> ParsedCalls | None:
    cursor.position = head.start()
    if not marked and not may_begin(cursor.text, cursor.position, tools):
        return None
    found = _calls(cursor.value(), tools, marked)
    if found is None and marked:
        raise ParseError("it needs a name and arguments")
    return found


def _calls(value: Any, tools: Toolset, marked: bool) -> ParsedCalls | None:
    if isinstance(value, list):
        parts = [_calls(item, tools, marked) for item in value]
        return None if None in parts else [call for part in parts for call in part or ()]
    if not isinstance(value, dict):
        return None
    keys = [key for key, item in value.items() if not is_label(key, item) and (key != "content" or item not in EMPTY)]
    if len(keys) == 1 and isinstance(inner := value[keys[0]], dict | list):
        if keys[0] in _HOLDERS:
            return _labelled(_calls(inner, tools, marked) or [], value, tools) or None
        if isinstance(inner, dict) and (tools.takes(keys[0], inner) or (marked and tools.resolve(keys[0]))):
            return _labelled([(keys[0], inner)], value, tools)
    named = [key for key in NAMES if isinstance(value.get(key), str)]
    if not named:
        return None
    key = next((key for key in named if tools.resolve(value[key])), named[0])
    name, rest = value[key], {other: item for other, item in value.items() if other != key}
    wrapper = next((other for other in ARGUMENTS if other in rest), None)
    parameters = tools.parameters(name)
    if wrapper is None or (wrapper in parameters and not isinstance(rest[wrapper], dict)):
        # Among the arguments, an id is one of them.
        rest = {k: item for k, item in rest.items() if k in parameters or item not in _CONSTANTS.get(k, ())}
        return [(name, rest)] if marked or tools.takes(name, rest) else None
    arguments = rest.pop(wrapper)
    rest = {k: item for k, item in rest.items() if not is_label(k, item)}
    if not marked and not (rest.keys() <= parameters.keys() and _is_call(name, key, wrapper, arguments, tools)):
        return None
    required = tools.schema(name).get("required", ())
    if wrapper.endswith("input") and isinstance(arguments, str) and len(required) == 1 and "{" not in arguments:
        arguments = {required[0]: arguments}  # as LangChain's ReAct prompts teach
    if rest and not isinstance(arguments, dict):
        raise ParseError("its arguments stand in two places")
    return _labelled([(name, unique([*arguments.items(), *rest.items()]) if rest else arguments)], value, tools)


def _labelled(found: ParsedCalls, envelope: dict[str, Any], tools: Toolset) -> ParsedCalls:
    """Refuse an id in the envelope that could as well be an argument that the call lacks."""
    for name, arguments in found:
        for key in envelope.keys() & set(_IDS) & tools.parameters(name).keys():
            if not isinstance(arguments, dict | str) or key not in arguments:
                raise ParseError(f"{key!r} stands outside its arguments")
    return found


def _is_call(name: str, key: str, wrapper: str, arguments: Any, tools: Toolset) -> bool:
    if not tools.resolve(name):  # many things have a name and parameters
        telling = wrapper == "arguments" or (key.startswith("tool") and "_" in name)
        return telling and isinstance(arguments, dict) and bool(re.fullmatch(r"[a-z][\w.-]*", name))
    is_definition = isinstance(arguments, dict) and arguments.get("type") == "object" and "properties" in arguments
    return not is_definition or "properties" in tools.parameters(name)
