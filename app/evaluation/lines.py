"""Reads a file of JSON objects, however an editor or a shell saved it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handrail.base.errors import UsageError
from handrail.base.text import clip, to_json, well_formed

LARGEST_FILE = 50_000_000
_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]+|(?:#|//|```)[^\n]*)*+")
_NEXT_OBJECT = re.compile(r"^\{|\Z", re.MULTILINE)
_DEEPEST = 40


class Mistake(ValueError):
    """What is wrong with one case, and the fix. Whoever catches it adds the line."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise UsageError(f"{path} is larger than {LARGEST_FILE // 1_000_000} MB. Split it.")
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def objects(text: str) -> Iterator[tuple[int, Any]]:
    """Each value with its first line, or a `Mistake` in its place.

    One may span several lines. Comments, code fences, commas and a list's brackets may stand between them.
    """
    decoder = json.JSONDecoder(object_pairs_hook=_without_twins)
    line, counted, end = 1, 0, 0
    while (start := _end_of(_BETWEEN.match(text, end))) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            following = _NEXT_OBJECT.search(text, start + 1)
            end = following.start() if following else len(text)
            value = error if isinstance(error, Mistake) else Mistake(_why_not_json(error, text, end))
        yield line, value


def as_json(value: Any) -> Any:
    """A copy that holds only what every provider can be sent."""
    level = [value]
    for _ in range(_DEEPEST):
        parts = (part.values() if isinstance(part, dict) else part for part in level if isinstance(part, dict | list))
        level = [inner for part in parts for inner in part]
    if level:
        raise Mistake(f"it is nested more than {_DEEPEST} levels deep.")
    try:
        return json.loads(well_formed(json.dumps(value, ensure_ascii=False, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise Mistake(f"it holds a value that is not JSON ({error}).") from None


def shown(value: Any) -> str:
    return clip(to_json(value), 80)


def _end_of(match: re.Match[str] | None) -> int:
    return match.end() if match else 0


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for key, item in pairs:
        if key in value:
            raise Mistake(f"{shown(key)} stands twice in one object. For several calls, write a list.")
        value[key] = item
    return value


def _why_not_json(error: Exception, text: str, end: int) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "a value is too long or too deeply nested."
    if error.pos >= end:
        return "this is not valid JSON: it is never closed. Add the missing } or ]."
    there = text[error.pos : error.pos + 20].partition("\n")[0]
    if there.startswith(("'", "“", "”", "„")):
        fix = 'Use straight double quotes: "'
    elif there.startswith(("True", "False", "None")):
        fix = "Write true, false or null."
    elif "escape" in error.msg:
        fix = "Write a backslash twice: \\\\"
    elif "control character" in error.msg:
        fix = "Close the quote, or write a line break as \\n."
    elif (there.startswith(("}", "]")) and "delimiter" not in error.msg) or "trailing comma" in error.msg:
        fix = "Remove the last comma."
    else:
        fix = "Check its quotes, commas and brackets."
    where = f"line {error.lineno}, column {error.colno}"
    return f"this is not valid JSON ({error.msg.removesuffix(' at')} at {where}). {fix}"
