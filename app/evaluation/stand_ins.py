"""Tools with the same definitions as the user's, which run none of their code."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from handrail.evaluation.case import Definition, ToolCall
from handrail.tools.definition.arguments import Arguments, ValidatedArguments
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import AnyTool


def from_definition(definition: Definition) -> AnyTool:
    """A tool that does nothing. Raises `SetupError` for a definition that an agent would refuse."""
    return tool(lambda **_: None, schema=definition)


def stand_in(original: AnyTool, result: Callable[[ToolCall], str | None]) -> AnyTool:
    """Return a tool that answers with `result`. It is built anew, so that no hook of the original is copied."""
    fresh = tool(
        lambda **args: result(ToolCall(original.name, args)),
        name=original.name,
        description=original.description,
        risk="read",
        trusted=original.trusted,
        neutral=original.neutral,
        pinned=original.pinned,
    )
    # Its source marks a built-in tool, which is always offered.
    return replace(
        fresh, arguments=_JsonArguments(original.arguments), source=original.source, shown_risk=original.risk
    )


class _JsonArguments:
    """Validates as the original does, but passes on the arguments in the form in which they are scored."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self.schema = arguments.schema

    def validate(self, given: Mapping[str, Any]) -> ValidatedArguments:
        valid = self._arguments.validate(given)
        return replace(valid, passed=valid.shown)
