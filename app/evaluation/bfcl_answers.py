"""Compares arguments with an answer of BFCL, by the rules of its AST checker for Python.

An answer lists the accepted values of each argument, and "" among them lets the argument be left out.
The rules' oddities are kept, so that a score can be compared with published ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from handrail.evaluation.matching import as_list

OMITTED = ""
_TYPES = {"integer": int, "float": float, "boolean": bool, "array": list, "tuple": list, "dict": dict}
_IGNORED = str.maketrans("'", '"', " ,./-_*^")


def wrong_arguments(args: Mapping[str, Any], answer: Mapping[str, list[Any]], schema: Mapping[str, Any]) -> list[str]:
    """Return the names of missing, unwanted and wrong arguments. `schema` is in BFCL's dialect."""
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
    kind = _python_type(schema)
    if kind is float and type(value) is int and abs(value) < 1e308:
        value = float(value)
    if type(value) is not kind:
        return type(value) is _answer_type(accepted) and value in accepted
    item = _python_type(schema.get("items", {}))
    if kind is list and not any(_items_typed(value, item, option) for option in accepted):
        return False
    if _answer_type(accepted) not in (kind, None):  # the answer names a variable, which must stand as it is
        return value in accepted
    if kind is dict:
        return any(_same_object(value, option) for option in accepted)
    if kind is list:
        lists = [option for option in accepted if isinstance(option, list | str)]
        same = _same_object if item is dict else lambda given, wanted: _normalize(given) == _normalize(wanted)
        return any(len(value) == len(option) and all(map(same, value, option, strict=False)) for option in lists)
    return _normalize(value) in map(_normalize, accepted)


def _python_type(schema: Mapping[str, Any]) -> Any:
    return _TYPES.get(schema.get("type", ""), str)


def _answer_type(accepted: Sequence[Any]) -> type | None:
    return next((type(option) for option in accepted if option != OMITTED), None)


def _items_typed(values: list[Any], kind: type, option: Any) -> bool:
    return not isinstance(option, list) or all(type(value) in (kind, _answer_type(option)) for value in values)


def _same_object(given: Any, option: Any) -> bool:
    return (
        isinstance(given, dict)
        and isinstance(option, dict)
        and all(_normalize(value) in map(_normalize, as_list(option.get(key, []))) for key, value in given.items())
        and all(key in given or OMITTED in as_list(accepted) for key, accepted in option.items())
    )


def _normalize(value: Any) -> Any:
    return value.translate(_IGNORED).lower() if isinstance(value, str) else value
