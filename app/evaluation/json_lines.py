"""Reads a file of JSON values in UTF-8, -16 or -32, and explains syntax errors."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handrail.base.errors import UsageError
from handrail.base.text import clip, to_json, well_formed

MAX_FILE_BYTES = 50_000_000
_SEPARATORS = re.compile(r"(?:[\s,\[\]\ufeff]+|(?:#|//|```)[^\n]*)*+")
_NEXT_OBJECT = re.compile(r"^\{|\Z", re.MULTILINE)
_MAX_DEPTH = 40


class CaseError(ValueError):
    """A mistake in one case, with its fix. The caller adds the file and line."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{path} is larger than {MAX_FILE_BYTES // 1_000_000} MB. Split it.")
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each value with its line number, or a `CaseError` for one that cannot be parsed.

    A value may span several lines. Comments, code fences, commas and a list's brackets may stand between them.
    """
    decoder = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys)
    line, counted, end = 1, 0, 0
    while (gap := _SEPARATORS.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            following = _NEXT_OBJECT.search(text, start + 1)
            end = following.start() if following else len(text)
            value = error if isinstance(error, CaseError) else CaseError(_explain_json_error(error, text, end))
        yield line, value


def json_copy(value: Any) -> Any:
    """Return a copy made of plain JSON values, which every provider accepts. Raises `CaseError`."""
    level = [value]
    for _ in range(_MAX_DEPTH):
        parts = (part.values() if isinstance(part, dict) else part for part in level if isinstance(part, dict | list))
        level = [inner for part in parts for inner in part]
    if level:
        raise CaseError(f"it is nested more than {_MAX_DEPTH} levels deep.")
    try:
        return json.loads(well_formed(json.dumps(value, ensure_ascii=False, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise CaseError(f"it holds a value that is not JSON ({error}).") from None


def require_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise CaseError(f"{short_json(pattern)} is not a regular expression: {error}.") from None
    return pattern


def short_json(value: Any) -> str:
    return clip(to_json(value), 80)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for key, item in pairs:
        if key in value:
            raise CaseError(f"{short_json(key)} stands twice in one object. For several calls, write a list.")
        value[key] = item
    return value


def _explain_json_error(error: Exception, text: str, end: int) -> str:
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
