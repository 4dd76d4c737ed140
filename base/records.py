"""Changed copies of wide dataclasses."""

from typing import Any, TypeVar

T = TypeVar("T")


def replace(record: T, /, **changes: Any) -> T:
    """As `dataclasses.replace`, for a class without `__post_init__` or cached properties.

    That one sets each field anew through the constructor, which for a call's record takes ten times as long.
    """
    fields = vars(record) | changes
    if len(fields) > len(vars(record)):
        raise TypeError(f"{type(record).__name__} has no field {min(changes.keys() - vars(record).keys())}.")
    copy = object.__new__(type(record))
    object.__setattr__(copy, "__dict__", fields)
    return copy
