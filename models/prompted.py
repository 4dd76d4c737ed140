"""Tools for a model whose server has none: they stand in the prompt, and its calls are read from its text."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from handrail.base.schema.references import rebase_references
from handrail.base.schema.walk import Schema
from handrail.base.text import to_json
from handrail.models.offer import Definition
from handrail.models.portable import merge_user_messages
from handrail.prompts import render


def in_prose(messages: Sequence[AnyMessage], definitions: Sequence[Definition]) -> list[AnyMessage]:
    """Return the history with only system, user and assistant messages, and no tool-call fields."""
    instructions = [str(message.text) for message in messages if message.type == "system"]
    if definitions:
        instructions.append(render("prompted/tools", tools="\n".join(to_json(d["function"]) for d in definitions)))
    system = [SystemMessage("\n\n".join(instructions))] if instructions else []
    return [*system, *merge_user_messages([_as_text(message) for message in messages if message.type != "system"])]


def call_schema(arguments: Mapping[str, Schema]) -> dict[str, Any]:
    """Return the schema of `{"name": …, "arguments": …}`, given the schema of each tool's arguments by its name."""
    calls = [{"name": {"enum": [name]}, "arguments": schema} for name, schema in arguments.items()]
    closed = {"type": "object", "required": ["name", "arguments"], "additionalProperties": False}
    return {"anyOf": [closed | {"properties": properties} for properties in calls]}


def call_schema_with_definitions(definitions: Sequence[Definition]) -> dict[str, Any]:
    """Return `call_schema` with each tool's parameters under `$defs`, where their own references still work."""
    parameters = {each["function"]["name"]: each["function"]["parameters"] for each in definitions}
    moved = {name: rebase_references(schema, f"#/$defs/{name}") for name, schema in parameters.items()}
    return call_schema({name: {"$ref": f"#/$defs/{name}"} for name in moved}) | {"$defs": moved}


def _as_text(message: AnyMessage) -> AnyMessage:
    if isinstance(message, ToolMessage):
        # In the user's role, a result that closed its own frame would pass for the user's words.
        result = message.text.replace("</tool_response", "<\\/tool_response")
        return HumanMessage(render("prompted/result", tool=message.name, result=result))
    if isinstance(message, AIMessage) and message.tool_calls:
        calls = [to_json({"name": call["name"], "arguments": call["args"]}) for call in message.tool_calls]
        return AIMessage("\n".join([message.text, *(render("prompted/call", call=call) for call in calls)]).strip())
    return message
