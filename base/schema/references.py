"""Follows a `$ref` within one JSON schema."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote


def target_of(reference: str, root: Any) -> Any:
    """The part of the schema that a JSON pointer such as `#/$defs/Place` names, or None."""
    start, *steps = unquote(reference).split("/")
    if start != "#":
        return None
    for step in steps:
        parts = {str(index): item for index, item in enumerate(root)} if isinstance(root, list) else root
        root = parts.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(parts, Mapping) else None
    return root
