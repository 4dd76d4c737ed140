"""A made-up conversation for a server to render, which shows what the model's chat template leaves out."""

import json
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class TemplateSupport:
    """Which parts of a request with tools get through a model's template."""

    system: bool = True
    tools: bool = True
    nested: bool = True
    """The schema of an argument that is a list or an object."""
    calls: bool = True
    """The calls since the user's latest message."""
    earlier_calls: bool = True
    beside_text: bool = True
    """A call in a message that also has text."""
    results: bool = True
    names: bool = True
    """Which tool a result is from."""

    @classmethod
    def in_prompt(cls, prompt: str) -> Self:
        return cls(**{part.name: f"mark_{part.name}" in prompt for part in fields(cls)})


def probe_request(*, arguments_as_text: bool) -> dict[str, Any]:
    """Return `messages` and `tools` with a marker for each field of `TemplateSupport`."""

    def step(id: str, mark: str, text: str = "") -> list[dict[str, Any]]:
        arguments = {"b": {"a": mark}}
        function = {"name": "f", "arguments": json.dumps(arguments) if arguments_as_text else arguments}
        return [
            {
                "role": "assistant",
                "content": text,
                "tool_calls": [{"id": id, "type": "function", "function": function}],
            },
            {"role": "tool", "content": "mark_results", "tool_call_id": id, "tool_name": "mark_names"},
        ]

    nested = {"type": "object", "properties": {"a": {"type": "string", "description": "mark_nested"}}}
    parameters = {"type": "object", "properties": {"b": nested}}
    messages = [
        {"role": "system", "content": "mark_system"},
        {"role": "user", "content": "?"},
        *step("call00001", "mark_earlier_calls"),  # Mistral's templates insist on nine letters or digits
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": "?"},
        *step("call00002", "mark_beside_text", "One moment."),
        *step("call00003", "mark_calls"),
    ]
    function = {"name": "f", "description": "mark_tools", "parameters": parameters}
    return {"messages": messages, "tools": [{"type": "function", "function": function}]}
