"""What a person is shown of a call."""

import re
from typing import Any

from handrail.base.secrets import describe
from handrail.base.text import to_json
from handrail.gate.context import GateContext
from handrail.gate.hooks import call_hook
from handrail.gate.outcome import as_text
from handrail.gate.taint.occurrence import Text
from handrail.gate.taint.values import chosen_values, matcher_for
from handrail.store.calls import CallRecord
from handrail.tools.definition.arguments import ValidatedArguments
from handrail.tools.definition.tool import AnyTool, Effect

_MAX_INLINE_LENGTH = 80
_MAX_SEARCHED = 1_000
"""The most values and lines to search for in a tool's own preview. An argument with more is listed anyway."""


def preview_of(context: GateContext, tool: AnyTool, call: CallRecord, valid: ValidatedArguments, effect: Effect) -> str:
    try:
        own: Any = call_hook(context, tool, tool.preview, valid) if tool.preview else None
    except Exception as error:
        return f"{listed(call, tool)}\n\nThe tool's own preview failed: {describe(error)}"
    if own:
        return _with_missing_arguments(as_text(own), tool, call)
    if not effect.preview:
        return listed(call, tool)
    # A built-in effect shows all that changes, which for a file is less than its whole new content.
    built_in = tool.effect and getattr(tool.effect.function, "__module__", "").startswith("handrail.tools.")
    return effect.preview if built_in else _with_missing_arguments(effect.preview, tool, call)


def listed(call: CallRecord, tool: AnyTool | None) -> str:
    lines = [
        _format_argument(name, value, "" if name in call.args else " (default)")
        for name, value in (tool.with_defaults(call.args) if tool else call.args).items()
        if name in call.args or value not in (None, "", [], {})
    ]
    return "\n".join([call.tool, *lines])


def _format_argument(name: str, value: Any, note: str = "") -> str:
    """Format an argument as JSON, or a long text with a bar before each line, so that it cannot pose as two."""
    head = f"  {to_json(name)[1:-1]}:"
    if isinstance(value, str) and (len(value) > _MAX_INLINE_LENGTH or "\n" in value):
        return "\n    | ".join([head + note, *value.split("\n")])
    return f"{head} {to_json(value)}{note}"


def _with_missing_arguments(preview: str, tool: AnyTool, call: CallRecord) -> str:
    """Append each argument that the preview leaves out or shortens."""
    text = Text(preview)

    def shows(value: Any) -> bool:
        if matcher_for(value)(text):
            return True
        if not isinstance(value, str) or ("@" in value and " " not in value):  # not as a part of another address
            return False
        if len(value) > 200 or " " in value or not value:
            return value in preview
        return bool(re.search(rf"{re.escape(value)}(?!\w)(?<!\w{re.escape(value)})", preview))

    def shows_all(name: str, value: Any) -> bool:
        values = chosen_values(tool.arguments.schema, name, value)
        parts = [part for v in values for part in (map(str.strip, v.split("\n")) if type(v) is str else [v])]
        return len(parts) <= _MAX_SEARCHED and all(map(shows, parts))

    missing = [_format_argument(name, value) for name, value in call.args.items() if not shows_all(name, value)]
    return "\n".join([preview, "", "Also in this call:", *missing]) if missing else preview
