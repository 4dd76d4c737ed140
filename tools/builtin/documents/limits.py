"""How large a document may be, and how long a page is."""

from handrail.base.errors import ToolError
from handrail.tools.definition.tool import RESULT_LIMIT

PAGE_SIZE = RESULT_LIMIT * 4 // 5
MAX_FILE_BYTES = 200_000_000
"""Bytes of a PDF, Word or Excel file, packed or unpacked."""
MAX_CHARACTERS = 50_000_000
TIMEOUT = 90.0
"""Seconds allowed for reading one document."""


def too_large(name: str, limit: str) -> ToolError:
    return ToolError(f"{name} is too large to read: it has more than {limit}. Ask for a part of it.")


def too_slow(name: str) -> ToolError:
    return too_large(name, f"can be read in {TIMEOUT:g} seconds")


def check_length(characters: int, name: str) -> None:
    if characters > MAX_CHARACTERS:
        raise too_large(name, f"{MAX_CHARACTERS:,} characters")


def needs_password(name: str) -> ToolError:
    return ToolError(f"{name} is protected by a password. Ask for a copy without one.")


def damaged(name: str) -> ToolError:
    return ToolError(f"{name} is damaged or incomplete. Ask for another copy.")
