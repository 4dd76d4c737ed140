"""Follows a `$ref` within one JSON schema."""

from collections.abc import Mapping
from typing import Any


def target_of(reference: str, root: Any) -> Any:
    """The part of the schema that a reference such as `#/$defs/Place` names, or None."""
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, Mapping) else None
    return root
