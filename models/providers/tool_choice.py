"""The arguments of `bind_tools`, for the providers whose server knows no `tool_choice`."""

from collections.abc import Sequence
from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_tool


def offered(tools: Sequence[Any], choice: Any) -> tuple[list[dict[str, Any]], bool]:
    """Return the definitions of the tools that may be called, and whether one has to be."""
    definitions = [convert_to_openai_tool(tool) for tool in tools]
    if choice in (None, False, "auto"):
        return definitions, False
    if choice == "none":
        return [], False
    name = choice.get("function", choice).get("name") if isinstance(choice, dict) else choice
    named = [definition for definition in definitions if definition["function"]["name"] == name]
    if choice in (True, "any") or (choice == "required" and not named):
        return definitions, True
    if not named:
        raise ValueError(f"tool_choice is {choice!r}, which is none of the tools.")
    return named, True
