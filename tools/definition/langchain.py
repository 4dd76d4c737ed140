"""Adapts a LangChain tool."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from handrail.base.errors import SetupError, ToolError
from handrail.tools.definition.arguments import Arguments, DefinedArguments, HintedArguments, Valid


def adapt(tool: BaseTool) -> tuple[Callable[..., Any], Arguments]:
    """A function that invokes the tool, and the tool's arguments."""
    # With these set, a failed write would come back looking like a result.
    if tool.handle_tool_error or tool.handle_validation_error:
        tool = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})

    def run(**arguments: Any) -> Any:
        with _as_tool_error():
            return tool.invoke(arguments)

    async def arun(**arguments: Any) -> Any:
        with _as_tool_error():
            return await tool.ainvoke(arguments)

    # A subclass that brings an async form may have no sync one that works.
    is_async = not tool.func if isinstance(tool, StructuredTool | Tool) else type(tool)._arun is not BaseTool._arun
    return arun if is_async else run, _arguments(tool)


def _arguments(tool: BaseTool) -> Arguments:
    model = tool.args_schema
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return DefinedArguments(convert_to_openai_tool(tool)["function"].get("parameters", {}), tool.name)
    if injected := model.model_fields.keys() - tool.args.keys():
        raise SetupError(
            f"{tool.name} has injected arguments ({', '.join(sorted(injected))}), which Handrail does not fill. "
            "Declare it with handrail.tool and a Context parameter."
        )
    return _Unconverted(model)


class _Unconverted(HintedArguments):
    """The tool runs its validators itself, so it must not get values that have been through them."""

    def validate(self, given: Any) -> Valid:
        valid = super().validate(given)
        return Valid(valid.shown, valid.values, passed=dict(given))


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except ToolException as error:
        raise ToolError(str(error)) from error
