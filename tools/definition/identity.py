"""Identifies a tool across processes, so that a stored approval or permission holds for that tool alone."""

import hashlib
import json
import re
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePath
from typing import Any


def shape_of(function: Any, schema: Mapping[str, Any], risk: str) -> str:
    """Hash the schema, the risk, and any address or path that a partial fixes."""
    fixed = [*enumerate(function.args), *sorted(function.keywords.items())] if isinstance(function, partial) else []
    # Other objects, such as a client or a list, do not look the same in the next process.
    plain = [(key, str(value)) for key, value in fixed if isinstance(value, str | int | float | PurePath)]
    return hashlib.sha256(json.dumps([schema, risk, plain], sort_keys=True, default=str).encode()).hexdigest()[:12]


def source_of(function: Any) -> str:
    """Return `module:name`. A partial's arguments are part of its identity, hashed since they may be secret."""
    if isinstance(function, partial):
        fixed = hashlib.sha256(repr(_stable((function.args, function.keywords))).encode()).hexdigest()[:12]
        return f"{source_of(function.func)} {fixed}"
    named = function if hasattr(function, "__qualname__") else type(function)
    module = named.__module__
    if module.startswith("handrail.tools.builtin."):  # stored permissions name it, so it must not follow the layout
        module = f"handrail.tools.{module.rpartition('.')[2]}"
    # A script is the same program whether Python runs it or `handrail -a` imports it.
    if module == "__main__" and (file := getattr(main := sys.modules[module], "__file__", None)):
        module = main.__spec__.name if main.__spec__ else Path(file).stem
    return f"{module}:{named.__qualname__}"


class _Repr(str):
    __repr__ = str.__str__


def _stable(value: Any) -> Any:
    """Return a stand-in whose `repr` is the same in every process: without memory addresses, and with sets sorted."""
    if type(value) in (list, tuple):
        return type(value)(map(_stable, value))
    if type(value) is dict:
        return {key: _stable(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(repr(_stable(item)) for item in value)
    address = rf" at 0x[0-9a-fA-F]+(?=>)|{id(value):#x}|{id(value)}"
    return value if isinstance(value, str) else _Repr(re.sub(address, "", repr(value)))
