"""Resolves a function's annotations, including names that its module imports only under `TYPE_CHECKING`."""

import ast
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, get_type_hints


class _Placeholder(type):
    """Stands for a name that is not defined at run time. `Name[…]` and `Name.attribute` give it back."""

    def __getitem__(cls, item: object) -> type:
        return cls

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):  # `typing` asks for these to learn what kind of type it has
            raise AttributeError(name)
        return cls


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature, with its annotations as text if one of them names something that is not defined.

    `Format.FORWARDREF` would hide such a name in `Annotated` from `resolve`, and the constraint would be lost.
    """
    try:
        return inspect.signature(function)
    except NameError:
        return inspect.signature(function, annotation_format=Format.STRING)


def resolve(
    annotation: Any, function: Any, scope: Mapping[str, Any], is_enough: Callable[[Any], bool]
) -> tuple[Any, list[str]]:
    """Return the annotation as an object, and the names in it that could not be found.

    A deferred import may be slow or circular. So it is only made if the annotation without it is not `is_enough`.
    """
    module_names = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    names, holder = dict(scope), SimpleNamespace(__annotations__={"it": annotation})
    untried: list[str] = []
    missing: list[str] = []
    while True:
        try:
            hint = get_type_hints(holder, module_names, names, include_extras=True)["it"]
        except NameError as error:
            if not error.name or error.name in names:
                raise
            names[error.name] = _Placeholder(error.name, (), {})
            untried.append(error.name)
            continue
        except TypeError:  # the name may be a function, as in `Annotated[int, Field(gt=0)]`
            if not untried:
                raise
        else:
            if not untried or is_enough(hint):
                return hint, missing + untried
        name = untried.pop(0)
        imported = _import(name, function, module_names)
        names |= imported
        missing += [] if imported else [name]


def _import(name: str, function: Any, module_names: Mapping[str, Any]) -> dict[str, Any]:
    """Run the module's own deferred imports of this name, without changing the module."""
    names = {key: module_names.get(key) for key in ("__name__", "__package__", "__spec__")}
    with suppress(ImportError, OSError, TypeError, SyntaxError):  # the last three: there is no source to read
        for statement in _deferred_imports("".join(inspect.findsource(function)[0])):
            statement.names = [each for each in statement.names if (each.asname or each.name.split(".")[0]) == name]
            if statement.names:
                exec(compile(ast.Module([statement], []), "<TYPE_CHECKING>", "exec"), names)
    return {name: names[name]} if name in names else {}


def _deferred_imports(source: str) -> Iterator[ast.Import | ast.ImportFrom]:
    for block in ast.parse(source).body:
        if isinstance(block, ast.If) and ast.unparse(block.test).rpartition(".")[2] == "TYPE_CHECKING":
            yield from (each for each in block.body if isinstance(each, ast.Import | ast.ImportFrom))
