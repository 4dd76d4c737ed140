"""Checks a call's arguments against its tool."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from handrail.base.errors import ToolError
from handrail.base.schema.repair import Repair
from handrail.base.secrets import describe, hide_known, redact
from handrail.base.text import well_formed
from handrail.prompts import render
from handrail.store.calls import CallRecord
from handrail.tools.definition.arguments import InvalidArguments, ValidatedArguments
from handrail.tools.definition.tool import AnyTool


class Checked(NamedTuple):
    """The fields of a `CallRecord` that follow from valid arguments."""

    args: dict[str, Any]
    given: dict[str, Any] | None
    signature: str
    repairs: list[str]


def check_arguments(tool: AnyTool, arguments: Mapping[str, Any]) -> Checked:
    """Repair what the schema makes certain, and validate the rest. Raises `InvalidArguments`."""
    repair = Repair(tool.arguments.schema)
    given = repair.fit(dict(arguments), tool.arguments.schema, [])
    if repair.problems:
        raise InvalidArguments(repair.problems)
    valid = tool.arguments.validate(given)
    # A validator that, say, doubles a number must not get its own output when the call runs.
    stable = valid.shown == given or _validates_to_itself(tool, valid)
    return Checked(valid.shown, None if stable else given, _signature(tool, valid.shown), repair.changes)


def arguments_of(tool: AnyTool, call: CallRecord) -> ValidatedArguments:
    """Validate a stored call again, for the values that its function gets. Raises `InvalidArguments`."""
    valid = tool.arguments.validate(call.args if call.given is None else call.given)
    if call.given is not None and valid.shown != call.args:
        raise InvalidArguments([((), render("feedback/unstable"))])
    return valid


def message_of(error: Exception) -> str:
    """Describe what a tool's validator or hook has raised. An expected error needs no type's name."""
    return redact(str(error)) if isinstance(error, InvalidArguments | ToolError) else describe(error)


def feedback_on(tool: AnyTool, error: InvalidArguments) -> str:
    """Tell the model what is wrong, and which arguments there are."""
    schema = tool.arguments.schema
    required = schema.get("required", ())
    names = ", ".join(name if name in required else f"{name} (optional)" for name in schema.get("properties", ()))
    problems = f"{error} {error.hint}".rstrip()
    feedback = render("feedback/invalid_arguments", tool=tool.name, problems=problems, arguments=names or "none")
    return well_formed(hide_known(feedback))


def _validates_to_itself(tool: AnyTool, valid: ValidatedArguments) -> bool:
    try:
        return tool.arguments.validate(valid.shown).values == valid.values
    except InvalidArguments:
        return False


def _signature(tool: AnyTool, args: Mapping[str, Any]) -> str:
    """Hash a call however it is spelt: with or without defaults, 20 or 20.0, one item or a list of one."""
    values = {n: v[0] if isinstance(v, list) and len(v) == 1 else v for n, v in tool.with_defaults(args).items()}
    plain = json.loads(
        json.dumps(values), parse_float=lambda text: int(text[:-2]) if text.endswith(".0") else float(text)
    )
    return hashlib.sha256(json.dumps([tool.name, plain], sort_keys=True).encode()).hexdigest()[:32]
