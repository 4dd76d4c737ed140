"""Makes wide dataclasses quickly. A frozen one's constructor sets each field by a call, which takes ten times as long.

Only for classes without `__post_init__` or cached properties.
"""

from typing import Any, TypeVar

T = TypeVar("T")


def made(kind: type[T], fields: dict[str, Any]) -> T:
    """`fields` holds every field, and is taken over."""
    record = object.__new__(kind)
    object.__setattr__(record, "__dict__", fields)
    return record


def replace(record: T, /, **changes: Any) -> T:
    """As `dataclasses.replace`."""
    fields = vars(record) | changes
    if len(fields) > len(vars(record)):
        raise TypeError(f"{type(record).__name__} has no field {min(changes.keys() - vars(record).keys())}.")
    return made(type(record), fields)
