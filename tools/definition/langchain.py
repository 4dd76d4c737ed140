"""Makes a `Tool` of a LangChain tool, which then runs as it would in `ToolNode`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.tools import Tool as SimpleTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from handrail.base.errors import ToolError
from handrail.base.langchain_internals import function_of, overrides_arun, recorded_returns, recording_copy
from handrail.tools.definition.annotations import signature_of
from handrail.tools.definition.arguments import Arguments, JsonSchemaArguments, PydanticArguments, ValidatedArguments
from handrail.tools.definition.binding import Binding
from handrail.tools.definition.identity import source_of
from handrail.tools.definition.injection import Filler, Injected, fill, filler_for, unfilled
from handrail.tools.definition.tool import AnyTool, Tool


def from_langchain(original: BaseTool) -> AnyTool:
    """Wrap a LangChain tool, with every option at its default.

    In a run, its function returns LangChain's output together with the raw result. The gate needs both, since
    LangChain turns a generator or a database row into a `repr` with a memory address.
    """
    # Its error handlers would make a failed write look like a result.
    tool = recording_copy(original, handle_tool_error=False, handle_validation_error=False)
    fillers = injected_parameters(original)
    optional = _optional(original)

    def as_call(injected: Injected, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments |= fill(fillers, injected, lambda name: name not in optional)
        return {"type": "tool_call", "id": injected.call_id or "", "name": tool.name, "args": arguments}

    def run(_injected: Injected | None = None, /, **arguments: Any) -> Any:
        with _running(original) as returned:
            if _injected is None:
                return tool.invoke(arguments)
            return _pair(tool, tool.invoke(as_call(_injected, arguments), _injected.config), returned)

    async def arun(_injected: Injected | None = None, /, **arguments: Any) -> Any:
        with _running(original) as returned:
            if _injected is None:
                return await tool.ainvoke(arguments)
            return _pair(tool, await tool.ainvoke(as_call(_injected, arguments), _injected.config), returned)

    function, coroutine = getattr(tool, "func", None), getattr(tool, "coroutine", None)
    from_functions = isinstance(tool, StructuredTool | SimpleTool)
    # A subclass that brings an async form may have no sync one that works.
    only_async = not function if from_functions else overrides_arun(tool)
    return Tool(
        name=tool.name,
        description=tool.description,
        arguments=_arguments(original, fillers),
        run=Binding(arun if only_async else run, tool.name, {}),
        arun=Binding(arun, tool.name, {}) if from_functions and coroutine else None,
        source=source_of(function or coroutine or original),
        langchain=original,
        injected=frozenset(fillers),
        return_direct=tool.return_direct,
    )


def injected_parameters(tool: BaseTool) -> dict[str, Filler]:
    """Return the parameters that the graph has to fill. LangChain itself passes the config."""
    hints = {name: field.rebuild_annotation() for name, field in _fields(tool).items()}
    hints |= {name: hint for name, hint in _hints(tool).items() if filler_for(hint)}
    fillers = {
        name: filler_for(hint) for name, hint in hints.items() if hint is not RunnableConfig and name != "return"
    }
    if fillers.get("runtime") is unfilled:  # `ToolNode` fills this one by its name, as langchain-mcp-adapters expects
        fillers["runtime"] = Injected.runtime
    return {name: filler for name, filler in fillers.items() if filler}


def unfilled_parameters(tool: BaseTool) -> list[str]:
    """Return the required `InjectedToolArg`s for which no graph has a value."""
    required = {name for name, field in _fields(tool).items() if field.is_required()}
    return [name for name, filler in injected_parameters(tool).items() if filler is unfilled and name in required]


def _optional(tool: BaseTool) -> set[str]:
    """The parameters that have a default: in the schema, or else in the function."""
    required = {name: field.is_required() for name, field in _fields(tool).items()}
    with suppress(ValueError):  # some built-in functions have no signature
        parameters = signature_of(function_of(tool)).parameters
        required = {name: each.default is each.empty for name, each in parameters.items()} | required
    return {name for name in required if not required[name]}


def _hints(tool: BaseTool) -> dict[str, Any]:
    try:
        return get_type_hints(function_of(tool), include_extras=True)
    except NameError, TypeError:  # an annotation that cannot be resolved at run time is none of LangGraph's
        return {}


def _fields(tool: BaseTool) -> Mapping[str, Any]:
    model = tool.args_schema
    return model.model_fields if isinstance(model, type) and issubclass(model, BaseModel) else {}


def _pair(tool: BaseTool, output: Any, returned: list[Any]) -> tuple[Any, Any]:
    if not returned:  # a subclass with an `invoke` of its own
        return output, output
    return output, returned[-1][0] if tool.response_format == "content_and_artifact" else returned[-1]


@contextmanager
def _running(tool: BaseTool) -> Iterator[list[Any]]:
    try:
        with recorded_returns() as returned:
            yield returned
    except ToolException as error:
        handler = tool.handle_tool_error
        said: Any = handler(error) if callable(handler) else (isinstance(handler, str) and handler) or str(error)
        raise ToolError(ToolMessage(said, tool_call_id="").text) from error


def _arguments(tool: BaseTool, injected: Mapping[str, Filler]) -> Arguments:
    model = tool.tool_call_schema if injected else tool.args_schema
    if isinstance(model, type) and issubclass(model, BaseModel):
        return _Unconverted(model)
    schema = convert_to_openai_tool(tool)["function"].get("parameters", {})
    # LangChain lists the config of a subclass's `_run` among its arguments, though it passes that itself.
    config = next((name for name, hint in _hints(tool).items() if hint is RunnableConfig), None)
    if config in schema.get("properties", ()):
        properties = {name: each for name, each in schema["properties"].items() if name != config}
        schema = schema | {"properties": properties, "required": [n for n in schema.get("required", ()) if n != config]}
    return JsonSchemaArguments(schema, tool.name)


class _Unconverted(PydanticArguments):
    """Passes on the original arguments, since a LangChain tool runs its validators itself."""

    def validate(self, given: Any) -> ValidatedArguments:
        valid = super().validate(given)
        return ValidatedArguments(valid.shown, valid.values, passed=dict(given))
