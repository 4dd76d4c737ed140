"""Follows, inlines and moves the `$ref`s within one JSON schema."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from handrail.base.schema.walk import Schema, map_subschemas

_MAX_INLINED = 200


def target_of(reference: str, root: Any) -> Any:
    """Return the part of the schema that a JSON pointer such as `#/$defs/Place` names, or None."""
    start, *steps = unquote(reference).split("/")
    if start != "#":
        return None
    for step in steps:
        parts = {str(index): item for index, item in enumerate(root)} if isinstance(root, list) else root
        root = parts.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(parts, Mapping) else None
    return root


def dereference(schema: Schema, root: Schema) -> dict[str, Any] | None:
    """Return the target of the schema's `$ref`, with the keywords that stand beside it. None if there is no target."""
    target = target_of(str(schema.get("$ref")), root)
    return {**target, **{k: v for k, v in schema.items() if k != "$ref"}} if isinstance(target, Mapping) else None


def inline_references(root: Schema) -> dict[str, Any]:
    """Replace references by their targets. Recursive ones and those past the limit stay, with the definitions."""
    budget, any_left = _MAX_INLINED, False

    def visit(schema: Schema, inside: tuple[str, ...]) -> dict[str, Any]:
        nonlocal budget, any_left
        if isinstance(reference := schema.get("$ref"), str):
            if reference not in inside and budget and (target := dereference(schema, root)) is not None:
                budget -= 1
                return visit(target, (*inside, reference))
            any_left = True
        return map_subschemas(schema, lambda part: visit(part, inside))

    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    inlined = visit({key: value for key, value in root.items() if key not in definitions}, ("#",))
    return inlined | definitions if any_left else inlined


def rebase_references(schema: Schema, pointer: str) -> dict[str, Any]:
    """Return the schema as it has to read when it stands at `pointer` inside another one."""
    moved = map_subschemas(schema, lambda part: rebase_references(part, pointer))
    reference = str(schema.get("$ref"))
    return moved | {"$ref": pointer + reference[1:]} if reference.startswith("#") else moved
