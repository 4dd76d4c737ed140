"""The form in which the model writes calls: `<tool_call>[{"name": …, "arguments": {…}}, …]</tool_call>`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

TAG = "<tool_call>"
OPEN = f"{TAG}["
CLOSE = "</tool_call>"
FENCE = "```"


def dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def call(name: str, arguments: Mapping[str, Any]) -> str:
    return dump({"name": name, "arguments": arguments})


def head(name: str) -> str:
    """A call up to its arguments."""
    return f'{{"name": {dump(name)}, "arguments":'


def before_any_call(pieces: Iterable[str], ends: Sequence[str] = ()) -> Iterator[str]:
    """An answer's text, up to call markup or one of `ends`. Only blanks and what might become these are held back."""
    held, stops = "", (TAG, *ends)
    for piece in pieces:
        held += piece
        if found := [held.index(stop) for stop in stops if stop in held]:
            held = held[: min(found)]
            break
        begun = (size for stop in stops for size in range(len(stop)) if held.endswith(stop[:size]))
        if text := held[: len(held) - max(begun)].rstrip():
            held = held[len(text) :]
            yield text
    if text := held.rstrip():
        yield text
