"""Compares arguments with an answer of BFCL, by the rules of its AST checker for Python.

An answer lists the accepted values of each argument, and "" among them lets the argument be left out.
The rules' oddities are kept, so that a score can be compared with published ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any

OMITTED = ""
_TYPES = {"integer": int, "float": float, "boolean": bool, "array": list, "tuple": list, "dict": dict}
_IGNORED = str.maketrans("'", '"', " ,./-_*^")


def wrong_arguments(args: Mapping[str, Any], answer: Mapping[str, list[Any]], schema: Mapping[str, Any]) -> list[str]:
    """The names of those that are missing, unwanted or of a wrong value. `schema` is in BFCL's dialect."""
    properties = schema.get("properties", {})
    needed = [*schema.get("required", ()), *(name for name, accepted in answer.items() if OMITTED not in accepted)]
    return [
        *(
            name
            for name, value in args.items()
            if not (name in properties and name in answer and _accepted(value, answer[name], properties[name]))
        ),
        *(name for name in dict.fromkeys(needed) if name not in args),
    ]


def _accepted(value: Any, accepted: list[Any], schema: Mapping[str, Any]) -> bool:
    kind = _kind(schema)
    if kind is float and type(value) is int and abs(value) < 1e308:
        value = float(value)
    if type(value) is not kind:
        return type(value) is _written_kind(accepted) and value in accepted
    item = _kind(schema.get("items", {}))
    if kind is list and not any(_items_typed(value, item, option) for option in accepted):
        return False
    if _written_kind(accepted) not in (kind, None):  # the answer names a variable, which must stand as it is
        return value in accepted
    if kind is dict:
        return any(_same_object(value, option) for option in accepted)
    if kind is list:
        lists = [option for option in accepted if isinstance(option, list | str)]
        same = _same_object if item is dict else lambda given, wanted: _plain(given) == _plain(wanted)
        return any(len(value) == len(option) and all(map(same, value, option)) for option in lists)
    return _plain(value) in map(_plain, accepted)


def _kind(schema: Mapping[str, Any]) -> Any:
    return _TYPES.get(schema.get("type", ""), str)


def _written_kind(accepted: Sequence[Any]) -> type | None:
    return next((type(option) for option in accepted if option != OMITTED), None)


def _items_typed(values: list[Any], kind: type, option: Any) -> bool:
    return not isinstance(option, list) or all(type(value) in (kind, _written_kind(option)) for value in values)


def _same_object(given: Any, option: Any) -> bool:
    return (
        isinstance(given, dict)
        and isinstance(option, dict)
        and all(_plain(value) in map(_plain, _options(option.get(key, []))) for key, value in given.items())
        and all(key in given or OMITTED in _options(accepted) for key, accepted in option.items())
    )


def _options(accepted: Any) -> list[Any]:
    return accepted if isinstance(accepted, list) else [accepted]


def _plain(value: Any) -> Any:
    return value.translate(_IGNORED).lower() if isinstance(value, str) else value
