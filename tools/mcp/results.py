"""Turns the result of an MCP tool into text and images."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from handrail.base.errors import ToolError, UsageError
from handrail.base.images import image
from handrail.base.text import to_json
from handrail.prompts import render

MAX_IMAGES = 20
_WORD = re.compile(r"(?<!\w)-?\d+(?:\.\d+)+|(?<!\w)-\d+|\w+")


class ServerError(Exception):
    """A failure after which the call may have taken effect: servers report a crash midway just like a refusal."""


def read_result(result: Mapping[str, Any], *, write: bool) -> str | list[Any] | None:
    content = result.get("content") or []
    parts: list[Any] = []
    images = 0
    for block in content if isinstance(content, list) else [content]:
        parts.append(_read_block(block, images < MAX_IMAGES) if isinstance(block, dict) else str(block))
        images += not isinstance(parts[-1], str)
    text = "\n".join(part for part in parts if isinstance(part, str))
    if (data := result.get("structuredContent")) is not None and not _text_covers(text, data):
        parts.append(to_json(data))
        text = f"{text}\n{parts[-1]}".lstrip("\n")
    if result.get("isError"):
        raise (ServerError if write else ToolError)(text or render("mcp/no_reason"))
    return parts if images else text or None


def _read_block(block: dict[str, Any], shows_images: bool) -> str | dict[str, Any]:
    kind = block.get("type")
    if kind == "resource_link":
        name, about = block.get("title") or block.get("name") or "", block.get("description") or ""
        return render("mcp/link", name=name, uri=block.get("uri", ""), about=about).strip()
    if kind == "resource" and isinstance(block.get("resource"), dict):
        block = block["resource"]
    media, uri, text = str(block.get("mimeType") or kind), block.get("uri"), block.get("text")
    with suppress(ValueError, TypeError, UsageError):
        if encoded := block.get("data") or block.get("blob"):
            if media.startswith("image") and shows_images:
                return image(base64.b64decode(encoded))
            if media.startswith("text/") or media.endswith("json"):
                text = base64.b64decode(encoded).decode()
    if text is not None:
        return f"{uri}:\n{text}" if uri else str(text)
    return render("mcp/left_out", what=f"{uri} ({media})" if uri else media)


def _text_covers(text: str, data: Any) -> bool:
    """Whether the text already holds the structured data. Some servers send only a summary as text."""
    with suppress(ValueError, RecursionError):
        if json.loads(text) == data:
            return True
    if isinstance(data, dict) and list(data) == ["result"]:  # the SDK's wrapper around a value that is no object
        data = data["result"]
    words = set(_WORD.findall(text))  # whole ones, or "1042" would pass for a count of 0 or 2
    return bool(text) and all(
        any(words.issuperset(_WORD.findall(form)) for form in _renderings(value)) for value in _keys_and_values(data)
    )


def _renderings(value: Any) -> tuple[str, ...]:
    return str(value), json.dumps(value).strip('"'), to_json(value).strip('"')


def _keys_and_values(data: Any) -> Iterator[Any]:
    if isinstance(data, dict | list):
        for part in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _keys_and_values(part)
    elif data is not None:
        yield data
