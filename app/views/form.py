"""A call's arguments as text that a person can change, and the values that the changed text stands for."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from handrail.base.schema.forms import Schema, forms_of, has_type, is_typed, types_of
from handrail.base.secrets import hide_known
from handrail.base.text import escaped, revealed
from handrail.tools.definition.arguments import InvalidArguments
from handrail.views.diff import Span, difference

_LINE_END = re.compile(r"(\r\n|\r|\n)")
_SHORT = 80
"""Characters of a value that is shown on one line."""
_EXPECTED = {
    "integer": "a whole number, such as 20",
    "number": "a number, such as 20 or 12.5",
    "boolean": "true or false",
    "array": 'a list in JSON, such as ["a", "b"]',
    "object": 'an object in JSON, such as {"name": "a"}',
    "string": "a text",
    "null": "null for none",
}
_MISSING: Any = object()


class InvalidFields(ValueError):
    def __init__(self, problems: dict[str, str]) -> None:
        self.problems = problems
        """A message for each faulty argument, by its name."""


@dataclass(frozen=True)
class Field:
    name: str
    value: Any
    forms: list[Schema]
    """What the value may be. Empty if it may be anything."""

    @property
    def is_text(self) -> bool:
        """Whether what is typed is the value itself, as opposed to JSON."""
        if self.value is None or self.value is _MISSING:
            return set(self._types) - {"null"} == {"string"}
        return isinstance(self.value, str)

    @property
    def text(self) -> str:
        """What the field holds at first. A browser's field has no other line end than LF."""
        if self.value is _MISSING or (self.is_text and self.value is None):
            return ""
        return _LINE_END.sub("\n", self.value) if self.is_text else _as_json(self.value)

    @property
    def rows(self) -> int:
        return min(self.text.count("\n") + len(self.text) // 80 + 1, 15)

    @property
    def has_controls(self) -> bool:
        return escaped(self.text) != self.text

    def read(self, typed: str) -> Any:
        """Return the value of a changed text. Raises `ValueError` with what to enter instead."""
        if self.is_text:
            return _with_line_ends(typed, self.value) if isinstance(self.value, str) else typed
        where = ""
        is_structure = typed.lstrip().startswith(("[", "{", '"'))
        try:
            value = json.loads(typed)
            json.dumps(value, allow_nan=False)  # NaN, Infinity and 1e999 are no JSON
            if not self.forms or any(has_type(value, form) for form in self.forms):
                return value
        except (ValueError, RecursionError) as error:
            if "string" in self._types and typed.strip() and not is_structure:
                return typed
            if is_structure and isinstance(error, json.JSONDecodeError):
                where = f" It cannot be read from line {error.lineno}, column {error.colno}."
        expected = ", or ".join(_EXPECTED.get(type, type) for type in self._types)
        raise ValueError(f"Enter {expected or 'JSON, such as 20, true or null, or a text in double quotes'}.{where}")

    def change(self, value: Any) -> "Change":
        was, now = "not given" if self.value is _MISSING else _as_json(self.value), _as_json(value)
        if self.value is _MISSING or max(len(was), len(now)) <= _SHORT:
            return Change(self.name, was, now, [])
        both_text = isinstance(self.value, str) and isinstance(value, str)
        return Change(self.name, was, now, difference(self.value, value) if both_text else difference(was, now))

    @property
    def _types(self) -> list[str]:
        return list(dict.fromkeys(type for form in self.forms for type in types_of(form)))


@dataclass(frozen=True)
class Change:
    name: str
    was: str
    now: str
    spans: list[Span]
    """The difference, where the values are too long to compare by eye."""


class Form:
    def __init__(self, args: Mapping[str, Any], schema: Schema, check: Callable[[dict[str, Any]], object]) -> None:
        """Make a field for each argument, and an empty one for each in the tool's `schema` that the model left out.

        `check` gets the changed arguments, and raises `InvalidArguments` if the tool would refuse them.
        """
        properties, self._check = schema.get("properties", {}), check
        values = {**args, **{name: _MISSING for name in properties if name not in args}}
        self.fields = {
            f"argument-{index}": Field(name, value, _forms(properties.get(name), schema, value))
            for index, (name, value) in enumerate(values.items())
        }
        """By their ids in the page, since an argument's name may be any text."""

    def changes(self, typed: Mapping[str, str]) -> dict[str, Any]:
        """Return the changed arguments only, so that the others stay exactly as they are.

        Raises `InvalidFields`, or `InvalidArguments` where no one field is at fault.
        """
        changes, problems = {}, {}
        for id, field in self.fields.items():
            try:
                if typed.get(id, field.text) != field.text and not _same(value := field.read(typed[id]), field.value):
                    changes[field.name] = value
            except ValueError as error:
                problems[field.name] = str(error)
        if problems:
            raise InvalidFields(problems)
        try:
            self._check(changes)
        except InvalidArguments as error:
            if not (problems := self._by_field(error)):
                raise
            raise InvalidFields(problems) from None
        return changes

    def review(self, changes: Mapping[str, Any]) -> list[Change]:
        return [field.change(changes[field.name]) for field in self.fields.values() if field.name in changes]

    def _by_field(self, error: InvalidArguments) -> dict[str, str]:
        names, problems = {field.name for field in self.fields.values()}, dict[str, str]()
        for path, text in error.problems:
            if path and path[0] in names:
                within = f"At {'.'.join(map(str, path[1:]))}: " if path[1:] else ""
                problems.setdefault(str(path[0]), hide_known(within + text))
        return problems


def _forms(schema: Any, root: Schema, value: Any) -> list[Schema]:
    if schema is None:  # the tool is not known in this process, so a value keeps its type
        return [] if value is None else [{"type": "number"} if type(value) is int else {"enum": [value]}]
    forms = forms_of(schema, root)
    return forms if all(map(is_typed, forms)) else []


def _same(one: Any, other: Any) -> bool:
    """Compare as JSON, since in Python `True` equals 1."""
    return bool(one == other) and json.dumps(one) == json.dumps(other)


def _as_json(value: Any) -> str:
    """Return the value as JSON, with an escape for each character that would be invisible."""
    text = json.dumps(value, ensure_ascii=False)
    text = text if len(text) <= _SHORT else json.dumps(value, ensure_ascii=False, indent=2)
    return re.sub(r"[^\n -~]", lambda c: c[0] if revealed(c[0]) == c[0] else json.dumps(c[0])[1:-1], text)


def _with_line_ends(typed: str, original: str) -> str:
    """Undo the browser's change of line ends: an unchanged line gets its own back, and any other the commonest."""
    parts = _LINE_END.split(original)
    old, ends = parts[::2], parts[1::2]
    if len(counts := Counter(ends)) < 2:
        return typed.replace("\n", ends[0]) if ends else typed
    *lines, last = typed.split("\n")
    blocks = SequenceMatcher(None, old[:-1], lines).get_matching_blocks()
    own, commonest = {j + n: ends[i + n] for i, j, size in blocks for n in range(size)}, counts.most_common(1)[0][0]
    return "".join(line + own.get(index, commonest) for index, line in enumerate(lines)) + last
