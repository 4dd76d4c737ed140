"""`@tool`: makes a `Tool` of a function or a LangChain tool, and refuses what cannot work."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, get_args, overload

import docstring_parser

from handrail.base.errors import SetupError, choices
from handrail.base.settings import Settings
from handrail.tools.definition.arguments import Arguments, JsonSchemaArguments, PydanticArguments
from handrail.tools.definition.binding import Binding
from handrail.tools.definition.controls import Approvers, Cap
from handrail.tools.definition.identity import source_of
from handrail.tools.definition.injection import unfilled
from handrail.tools.definition.tool import AnyTool, Effect, Outbound, Risk, Tool

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ToolOptions(TypedDict, total=False):
    risk: Risk
    ask_if: Callable[..., object]
    approvers: Approvers | Callable[..., Approvers | None]
    cap: Cap
    independent: bool
    timeout: float
    preview: Callable[..., object]
    idempotent: bool
    targets: Sequence[str]
    trusted: bool
    schema: Mapping[str, Any]
    name: str
    description: str
    effect: Callable[..., Effect]
    neutral: bool
    outbound: Outbound
    public: bool
    pinned: bool
    needs: Callable[[Settings], str | None]


@overload
def tool(function: "BaseTool", /, **options: Unpack[ToolOptions]) -> AnyTool: ...
@overload
def tool[**P, R](function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool[**P, R](**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Declare a tool, as a decorator or as `tool(function, ...)`. The function may be a LangChain tool.

    Args:
        risk: `read`, `write` (the default) or `destructive`.
        ask_if: A function of the arguments. If it returns False, a write runs unasked. Anything else asks, even for a
            read, and text is shown as the reason.
        approvers: `Approvers`, or a function of the arguments that returns `Approvers` or None.
        cap: A `Cap` on how much of a write may run unasked.
        independent: Its calls may run in any order, so they need not wait for each other's approvals.
        timeout: The seconds that a call may take, 60 by default.
        preview: A function of the arguments that returns the text to approve.
        idempotent: Running the write twice does no harm, so it is retried after a transient error.
        targets: The arguments that say whom or what a write reaches. By default, all of them.
        trusted: No outsider can put text into its results.
        schema: A JSON tool definition in OpenAI Chat, OpenAI Responses or Anthropic form, which is enforced.
        name: Replaces the function's name.
        description: Replaces its docstring.
        effect: A function of the arguments that returns an `Effect`, or raises `ToolError`.
        neutral: Its results follow from its arguments alone, as with a calculator.
        outbound: `address` if it opens the URLs in its targets, or `query` if it sends its arguments to one service.
        public: Its results hold no private data.
        pinned: It is offered in every request, even above `max_tools`.
        needs: A function of the `Settings` that says what is missing from them, or returns None.
    """
    # With postponed annotations, a type declared inside the caller is only found among its locals.
    scope = dict(sys._getframe(1).f_locals) if sys._getframe(1).f_code.co_flags & inspect.CO_NEWLOCALS else {}
    if function is None:
        return partial(_declare, options=options, scope=scope)
    return _declare(function, options, scope)


def _declare(function: Any, options: ToolOptions, scope: Mapping[str, Any]) -> AnyTool:
    known = ToolOptions.__annotations__.keys()
    for option in options.keys() - known:
        raise SetupError(f"tool() has no option {option!r}. Choose from: {choices(option, known)}.")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if not isinstance(function, Tool):
        return _apply_options(_with_default_options(function, given, scope), given, scope)
    if "schema" in given:
        raise SetupError(f"{function.name} is a tool already. Give `schema` where it is first declared.")
    return _apply_options(function, given, scope)


def _with_default_options(function: Any, given: Mapping[str, Any], scope: Mapping[str, Any]) -> AnyTool:
    # Avoid a slow import: if LangChain's tools module is not loaded, this cannot be a LangChain tool.
    if (module := sys.modules.get("langchain_core.tools.base")) and isinstance(function, module.BaseTool):
        from handrail.tools.definition.langchain import from_langchain, unfilled_parameters

        _refuse_unfilled(function.name, unfilled_parameters(function))
        plain = from_langchain(function)
        if "schema" not in given:
            return plain
        name, description, arguments = _parse_definition(given["schema"], plain.run, plain.name, plain.description)
        return replace(plain, name=name, description=description, arguments=arguments)
    if not callable(function):
        raise SetupError(f"A tool is a function or a LangChain tool, not {function!r:.80}. Name options: risk=…")

    inner = function.func if isinstance(function, partial) else function
    name, doc = getattr(inner, "__name__", type(inner).__name__), docstring_parser.parse(inspect.getdoc(inner) or "")
    description, run = (doc.description or "").strip(), Binding(function, name, scope)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise SetupError(f"{name} yields. A tool returns its result.")
    if "self" in run.visible:
        raise SetupError(f"{name} is a method without its object. Declare it as tool(instance.{name}, …).")
    _refuse_unfilled(
        name, [each for each, filler in run.injected.items() if filler is unfilled and each in run.required]
    )
    if "schema" in given:
        name, description, arguments = _parse_definition(given["schema"], run, name, description)
    else:
        for parameter, missing in run.unresolved.items():
            raise SetupError(
                f"The signature of {name} cannot be read: {missing[0]}, in the type of {parameter}, is not defined and "
                "cannot be imported. Import it before the tool is declared, or give the tool a `schema`."
            )
        described = {p.arg_name: " ".join(p.description.split()) for p in doc.params if p.description}
        arguments = PydanticArguments.of(run.visible, described, name, open_ended=run.takes_any)
    return Tool(name, description, arguments, run, source_of(function))


def _refuse_unfilled(name: str, parameters: Sequence[str]) -> None:
    if parameters:
        raise SetupError(
            f"{name} marks {', '.join(parameters)} as InjectedToolArg, so the model must not give it, "
            "and nothing else does. Take it from a Context or ToolRuntime parameter, fix it with functools.partial, "
            "or give it a default."
        )


def _parse_definition(definition: Any, run: Binding, name: str, description: str) -> tuple[str, str, Arguments]:
    if isinstance(definition, Mapping):
        definition = definition.get("function", definition)
    if not isinstance(definition, Mapping) or "name" not in definition or "properties" in definition:
        raise SetupError(
            f'The schema of {name} must be a whole definition: {{"name": …, "description": …, "parameters": …}}.'
        )
    name = definition["name"]
    for key in definition.keys() - {"parameters", "input_schema"}:
        if isinstance(definition[key], Mapping) and "properties" in definition[key]:
            raise SetupError(f'The definition of {name} has its arguments under "{key}". Use "parameters".')
    parameters = definition.get("parameters") or definition.get("input_schema") or {}
    arguments = JsonSchemaArguments(parameters, name, PydanticArguments.for_definition(run, name))
    properties = arguments.schema["properties"]
    for argument in properties.keys() - run.visible.keys():
        if argument in run.hidden or argument in run.injected or not run.takes_any:
            raise SetupError(f"The schema of {name} has {argument!r}, but its function takes no such argument.")
    _check_parameters(run, properties, f"The function of {name}")
    return name, definition.get("description") or description, arguments


def _apply_options(base: AnyTool, given: dict[str, Any], scope: Mapping[str, Any]) -> AnyTool:
    given.pop("schema", None)
    name = given.get("name", base.name)
    properties = base.arguments.schema.get("properties", {})
    for hook in given.keys() & {"ask_if", "preview", "effect", "approvers"}:
        if hook == "approvers" and isinstance(given[hook], Approvers):
            continue
        if not callable(given[hook]):
            value = "Approvers(…) or " if hook == "approvers" else ""
            raise SetupError(f"{hook} of {name} must be {value}a function of the tool's arguments.")
        given[hook] = Binding(given[hook], f"{hook} of {name}", scope)
        for parameter in given[hook].injected:
            raise SetupError(
                f"{hook} of {name} cannot be given {parameter}, as it also runs outside the graph. Use a Context."
            )
        _check_parameters(given[hook], properties, f"{hook} of {name}")
    if "targets" in given:
        given["targets"] = (given["targets"],) if isinstance(given["targets"], str) else (*given["targets"],)
    result = replace(base, **given, risk_declared=base.risk_declared or "risk" in given)

    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise SetupError(f"{name!r} cannot name a tool. Give name= up to 64 letters, digits, _ and -.")
    if not isinstance(result.description, str) or not result.description.strip():
        raise SetupError(f"{name} has no description. Write a docstring: the model chooses tools by it.")
    if result.risk not in get_args(Risk):
        raise SetupError(f"The risk of {name} is {result.risk!r}. Choose from: {', '.join(get_args(Risk))}.")
    for flag in ("idempotent", "independent", "trusted", "neutral", "public", "pinned"):
        if not isinstance(getattr(result, flag), bool):  # "no", or a function, would count as true
            raise SetupError(f"{flag} of {name} takes True or False, not {getattr(result, flag)!r:.60}.")
    if result.outbound not in get_args(Outbound):
        raise SetupError(f'outbound of {name} is {result.outbound!r}. Choose from: "address", "query".')
    if result.outbound == "address" and not result.targets:
        raise SetupError(f'{name} opens addresses. Name the arguments that hold them, as in targets=["url"].')
    if "timeout" in given and not (isinstance(result.timeout, int | float) and 0 < result.timeout < math.inf):
        raise SetupError(f"The timeout of {name} must be a number of seconds above 0.")
    if result.cap is not None:
        _check_cap(result, properties)
    for target in set(result.targets) - properties.keys():
        raise SetupError(f"{name} has no argument {target!r}. Choose targets from: {choices(target, properties)}.")
    return result


def _check_cap(declared: AnyTool, properties: Mapping[str, Any]) -> None:
    cap, name = declared.cap, declared.name
    if not isinstance(cap, Cap):
        raise SetupError(f'cap of {name} takes a Cap, as in Cap("eur", 500, per="1d").')
    if declared.risk == "read":
        raise SetupError(f"{name} is a read, and a cap counts writes. Make it a write, and name it in `allow`.")
    if cap.argument is not None and cap.argument not in properties:
        raise SetupError(f"{name} has no argument {cap.argument!r}. Cap one of: {choices(cap.argument, properties)}.")


def _check_parameters(binding: Binding, properties: Mapping[str, Any], owner: str) -> None:
    unused = properties.keys() - binding.visible.keys()
    takes_none = unused == properties.keys() and not (binding.hidden or binding.takes_any)
    for name, parameter in binding.visible.items():
        # A default would hide a misspelt name, and `ask_if=lambda euro=0: euro > 20` would waive every call.
        misspelled = bool(unused) and (takes_none or get_close_matches(name, unused, cutoff=0.75))
        if name not in properties and (parameter.default is parameter.empty or misspelled):
            raise SetupError(
                f"{owner} takes {name!r}, which is not an argument of the tool. "
                f"Choose from: {choices(name, properties)}; or annotate it as Context."
            )
