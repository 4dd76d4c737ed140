"""Binds a call's arguments to the parameters of a tool, or of its `ask_if`, `preview` or `effect`."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_args, get_origin

from handrail.base.errors import SetupError
from handrail.base.settings import Settings
from handrail.tools.definition.annotations import resolve, signature_of
from handrail.tools.definition.context import Context
from handrail.tools.definition.injection import Injected, annotation_parts, fill, filler_for
from handrail.tools.definition.user_workspaces import settings_for

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Binding:
    """A function, and which of its parameters come from the model and which from Handrail."""

    def __init__(self, function: Callable[..., Any], owner: str, scope: Mapping[str, Any]) -> None:
        """`scope` holds the local names that string annotations may use, besides the function's globals."""
        self.function = function
        try:
            parameters, unresolved = _parameters(function, scope)
        except Exception as error:
            raise SetupError(
                f"The signature of {owner} cannot be read: {error}. "
                "Use a Python function whose types are imported when it is declared."
            ) from error
        parts = [(p.name, part) for p in parameters for part in annotation_parts(p.annotation)]
        self.hidden = {name: part for name, part in parts if part is Context or part is Settings}
        self.needs_deps = any(_needs_deps(p.annotation) for p in parameters)
        self.injected = {p.name: filler for p in parameters if (filler := filler_for(p.annotation))}
        ours = self.hidden.keys() | self.injected.keys()
        self.visible = {p.name: p for p in parameters if p.name not in ours and p.kind not in _VARIADIC}
        self.unresolved = {name: unresolved[name] for name in self.visible if unresolved.get(name)}
        """The model's parameters whose types name something that cannot be imported, with those names."""
        self.required = {p.name for p in parameters if p.default is p.empty}
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self._positional = [p for p in parameters if p.kind is p.POSITIONAL_ONLY]

    def bind(
        self, values: Mapping[str, Any], context: Context, settings: Settings | None, injected: Injected | None = None
    ) -> Callable[[], Any]:
        taken = (name for name in values if name in self.visible or (self.takes_any and name not in self.injected))
        given = {name: values[name] for name in taken}
        for name, parameter in self.visible.items():
            if name not in given and parameter.default is parameter.empty:
                given[name] = None  # optional in a JSON definition, and left out
        settings = settings_for(context.user, settings)
        given |= {name: context if kind is Context else settings for name, kind in self.hidden.items()}
        if injected and self.injected:
            given |= fill(self.injected, injected, self.required.__contains__)
        return partial(self.function, *[given.pop(p.name, p.default) for p in self._positional], **given)


def _needs_deps(annotation: Any) -> bool:
    """Whether it is `Context[X]` with an X that rules out None."""
    if get_origin(annotation) is not Context:
        return False
    return not any(part in (Any, object, type(None)) for part in annotation_parts(get_args(annotation)[0]))


def _parameters(
    function: Callable[..., Any], scope: Mapping[str, Any]
) -> tuple[list[inspect.Parameter], dict[str, list[str]]]:
    """Return the parameters with resolved annotations, and for each the names that could not be resolved.

    The return type is skipped, as are the arguments that a partial fixes: those are not the model's to change.
    """
    fixed = function.keywords if isinstance(function, partial) else {}
    inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
    parameters, unresolved = [], {}
    for name, parameter in signature_of(function).parameters.items():
        if name in fixed:
            continue
        if parameter.annotation is not parameter.empty:
            hint, unresolved[name] = resolve(parameter.annotation, inner, scope, _is_filled_in)
            usable = _is_filled_in(hint) or not unresolved[name]
            parameter = parameter.replace(annotation=hint if usable else parameter.empty)
        parameters.append(parameter)
    return parameters, unresolved


def _is_filled_in(annotation: Any) -> bool:
    return bool(filler_for(annotation)) or any(part in (Context, Settings) for part in annotation_parts(annotation))
