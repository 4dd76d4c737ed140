"""A call's arguments as fields that a person can change."""

import json
from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets

from handrail.base.errors import InvalidDecision
from handrail.base.schema.forms import forms_of
from handrail.base.text import revealed, to_json
from handrail.views.markup import macros


class Form:
    def __init__(self, args: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
        """Make a field for each argument, and an empty one for each in the tool's `schema` that the model left out."""
        self._args, properties = args, schema.get("properties", {})
        self._plain = {name for name, value in args.items() if isinstance(value, str) and revealed(value) == value}
        self._plain |= {name for name in properties if name not in args and _takes_text(properties[name], schema)}
        self._shown = {name: value if name in self._plain else _as_json(value) for name, value in args.items()}
        self._shown |= {name: "" for name in properties if name not in args}
        self.fields = {name: _field(text) for name, text in self._shown.items()}
        cells = [cell for name, field in self.fields.items() for cell in (widgets.HTML(macros().field(name)), field)]
        self.box = widgets.GridBox(cells, layout={"grid_template_columns": "fit-content(30%) 1fr"})

    def changes(self) -> dict[str, Any]:
        """Return the values of the changed fields only, so that the others stay exactly as they are."""
        typed = {name: field.value for name, field in self.fields.items() if field.value != self._shown[name]}
        return {name: text if name in self._plain else _value(name, text) for name, text in typed.items()}

    def summary(self, changes: Mapping[str, Any]) -> str:
        def line(name: str, value: Any) -> str:
            before = to_json(self._args[name]) if name in self._args else "not given"
            return f"{to_json(name)[1:-1]}\n  was: {before}\n  now: {to_json(value)}"

        return revealed("\n".join(line(name, value) for name, value in changes.items()))


def _field(text: str) -> Any:
    rows = min(text.count("\n") + len(text) // 80 + 1, 15)
    return widgets.Textarea(text, rows=rows, continuous_update=False, layout={"width": "auto"})


def _takes_text(schema: Any, root: Mapping[str, Any]) -> bool:
    return {str(form.get("type")) for form in forms_of(schema, root)} - {"null"} == {"string"}


def _as_json(value: Any) -> str:
    """Return the value as JSON, in ASCII if it holds a character that a field would hide or obey."""
    text = to_json(value)
    return text if revealed(text) == text else json.dumps(value)


def _value(name: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.strip()[:1] not in ("", "[", "{", '"'):
            return text  # a bare word, which the tool's schema will judge
        raise InvalidDecision(f'{name} takes JSON, such as 20, "text", ["a", "b"] or null. {error}') from None
