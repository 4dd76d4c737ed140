"""What every reader returns."""

from typing import NamedTuple


class Page(NamedTuple):
    text: str
    column_names: str = ""
    """The header row, if the page is part of a sheet."""
