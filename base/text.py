"""Small operations on text that came from outside."""

import json
from typing import Any


def well_formed(text: str) -> str:
    """Without lone surrogates, as in an undecodable file name. No store or provider can encode them."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
