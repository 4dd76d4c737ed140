"""The form in which the model writes calls: `<tool_call>[{"name": …, "arguments": {…}}, …]</tool_call>`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

TAG = "<tool_call>"
OPEN = f"{TAG}["
CLOSE = "</tool_call>"


def dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def call(name: str, arguments: Mapping[str, Any]) -> str:
    return dump({"name": name, "arguments": arguments})


def head(name: str) -> str:
    """A call up to its arguments."""
    return f'{{"name": {dump(name)}, "arguments":'


def before_any_call(pieces: Iterable[str]) -> Iterator[str]:
    """An answer's text, up to where call markup begins. Only what might become the tag is held back."""
    held = ""
    for piece in pieces:
        text, tag, _ = (held + piece).partition(TAG)
        start = text.rfind("<")
        held = text[start:] if not tag and start >= 0 and TAG.startswith(text[start:]) else ""
        if text := text.removesuffix(held):
            yield text
        if tag:
            return
    if held:
        yield held
