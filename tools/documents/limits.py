"""How large a document may be, and how long a page is."""

from handrail.base.errors import ToolError
from handrail.tools.core import RESULT_LIMIT

PAGE = RESULT_LIMIT * 4 // 5
LARGEST_FILE = 200_000_000
MOST_CHARACTERS = 50_000_000


def check_length(characters: int, name: str) -> None:
    if characters > MOST_CHARACTERS:
        raise ToolError(f"{name} holds more than {MOST_CHARACTERS:,} characters. Ask for a part of it.")
