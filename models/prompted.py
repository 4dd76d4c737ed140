"""Tools for a model whose server has none: they stand in the prompt, and its calls are read from its text."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from handrail.base.text import to_json
from handrail.models.offer import Definition
from handrail.models.portable import merged
from handrail.prompts import render


def in_prose(messages: Sequence[AnyMessage], definitions: Sequence[Definition]) -> list[AnyMessage]:
    """The history with only system, user and assistant messages, and no tool-call fields."""
    instructions = [str(message.text) for message in messages if message.type == "system"]
    if definitions:
        instructions.append(render("prompted/tools", tools="\n".join(to_json(d["function"]) for d in definitions)))
    system = [SystemMessage("\n\n".join(instructions))] if instructions else []
    return [*system, *merged([_written_out(message) for message in messages if message.type != "system"])]


def schema_of_a_call(definitions: Sequence[Definition]) -> dict[str, Any]:
    calls, parts = [], {}
    for function in (definition["function"] for definition in definitions):
        # Each tool's references must point at its own parts, once all stand in one schema.
        name, home = function["name"], f'"$ref": "#/$defs/{function["name"]}'
        arguments = json.loads(json.dumps(function["parameters"]).replace('"$ref": "#', home))
        parts[name] = arguments
        properties = {"name": {"const": name}, "arguments": {"$ref": f"#/$defs/{name}"}}
        calls.append(
            {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
        )
    return {"anyOf": calls, "$defs": parts}


def _written_out(message: AnyMessage) -> AnyMessage:
    if isinstance(message, ToolMessage):
        # In the user's role, a result that closed its own frame would pass for the user's words.
        result = message.text.replace("</tool_response", "<\\/tool_response")
        return HumanMessage(render("prompted/result", tool=message.name, result=result))
    if isinstance(message, AIMessage) and message.tool_calls:
        calls = [to_json({"name": call["name"], "arguments": call["args"]}) for call in message.tool_calls]
        return AIMessage("\n".join([message.text, *(render("prompted/call", call=call) for call in calls)]).strip())
    return message
