"""Strips the Markdown fence that models put around code, even inside an argument."""

import re

_FENCED = re.compile(r"```(?:[\w+-]*[ \t]*\r?\n|(?:sql|python) )?(.*)```", re.DOTALL | re.IGNORECASE)


def strip_fence(code: str) -> str:
    match = _FENCED.fullmatch(code.strip())
    return match[1] if match else code
