"""Reads a failed request: whether to try again, what the server refused, and the one line that names the fix."""

import os
import random
import re
from contextlib import suppress
from json import JSONDecodeError
from typing import Any

from pydantic import ValidationError

from handrail.base.errors import HandrailError
from handrail.base.secrets import describe, redact
from handrail.base.text import clip

_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "ollama": "OLLAMA_API_KEY"}
SERVERS = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL", "ollama": "OLLAMA_HOST"}

BACKOFF_SECONDS = (0.5, 1.0, 2.0)
RATE_LIMIT_SECONDS = (*BACKOFF_SECONDS, 4.0, 8.0, 16.0)
LONGEST_PAUSE = 60.0
PATIENCE = 900.0
"""Seconds after which a request is not tried again."""

_MOST_SAID = 2000
_OVERFLOW = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) (is )?too long|too many (input )?tokens|too large for model"
    r"|maximum (model|prompt|input) length|input token count|max_new_tokens.{0,3} must be"
)
_NOT = r"(not (be )?support|unsupported|only supported|not (allowed|permitted)|unknown variant|extra_forb)"
_IMAGES = r"\b(images|image_url|image input|image content|vision|multi.?modal)\b"
_NO_MEMORY = re.compile(r"(system|out of|not enough|insufficient) memory")
# What a server may lack, and how its refusal shows that. The graph keeps each promise without the feature.
_FEATURES = {
    "strict": r"\bstrict\b|invalid schema for function|schema is too complex|grammar is too large",
    "grammar": r"response_format|json.schema|grammar",
    "stream usage": r"stream_options",
    "tools": r"does not support (tools|function)|requires --jinja|--enable-auto-tool-choice|tools? (use |calling )?"
    r"(is |are )?not supported|unsupported param(eter)?: '?tools",
    "tool choice": r"tool.?choice|forces? tool use",
    "images": rf"{_IMAGES}.{{0,80}}{_NOT}|{_NOT}.{{0,80}}{_IMAGES}|not a multi.?modal",
    "loose order": r"unexpected role|roles must alternate|expected last role|tool call ids? (was|should|must)"
    r"|system message must be at the beginning",
}


def backoff(error: Exception, failures: int, spent: float) -> float | None:
    """Seconds to wait before the next attempt, after so many earlier failures. None if it would be in vain."""
    status, said = _status(error), _gist(error)
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    passing = getattr(error, "is_retryable", False) or _is_connection(error) or status in (408, 409, 429, -1)
    passing = passing or ((status or 0) >= 500 and status != 501) or "overloaded" in said
    passing = passing or isinstance(error, JSONDecodeError)  # half a reply
    passing = passing or "event loop is closed" in said  # the user's own client, with a connection of an earlier loop
    lasting = "insufficient_quota" in said or _NO_MEMORY.search(said) or is_unreadable_call(error)
    lasting = lasting or (
        is_overflow(error) and (failures > 0 or (status or 0) < 500)
    )  # a 500 may only mention the context
    pauses = RATE_LIMIT_SECONDS if status in (429, 529) else BACKOFF_SECONDS
    if not passing or lasting or headers.get("x-should-retry") == "false" or failures >= len(pauses):
        return None
    pause = pauses[failures] * random.uniform(1, 1.25)  # so that many runs do not all come back at once
    with suppress(KeyError, ValueError):
        pause = max(0.0, float(headers["retry-after"]))
    return pause if pause <= LONGEST_PAUSE and spent < PATIENCE else None


def is_overflow(error: Exception) -> bool:
    if isinstance(error, HandrailError) or _status(error) == 429:
        return False
    return "ContextOverflow" in _kinds(error) or _status(error) == 413 or bool(_OVERFLOW.search(_gist(error)))


def refused_features(error: Exception) -> list[str]:
    if _status(error) not in (400, 404, 422, 500, 501) or is_unreadable_call(error):
        return []
    said = _gist(error)
    return [feature for feature, pattern in _FEATURES.items() if re.search(pattern, said)]


def explain(error: Exception, model: str) -> str:
    """`model` is a name such as `openai:gpt-5`, or the class of the user's own chat model."""
    if isinstance(error, HandrailError):
        return redact(str(error))
    provider, _, name = model.partition(":")
    said = _said(_body(error))
    detail = clip(" ".join((redact(said) or describe(error)).split()), 300)
    return redact(f"{model} failed: {detail.rstrip('.')}. {_fix(error, detail.lower(), provider, name)}")


def is_unreadable_call(error: Exception) -> bool:
    """Whether the server took the reply for a call and could not parse it: the model's fault, not an outage."""
    if isinstance(error, ValidationError):  # LangChain's own, for arguments that are JSON but no object
        return all(problem["loc"][:1] == ("tool_calls",) for problem in error.errors())
    return any(text in _gist(error) for text in ("error parsing tool call", "failed to parse tool call"))


def _fix(error: Exception, detail: str, provider: str, name: str) -> str:
    status, variable = _status(error), SERVERS.get(provider)
    server = f"{variable} ({os.environ[variable]})" if variable and os.environ.get(variable) else "its address"
    if status in (401, 403):
        return f"Check {_KEYS.get(provider, 'its key')}."
    if status == 404:
        return f"Get it with `ollama pull {name}`." if provider == "ollama" else f"Check its name, and {server}."
    if status == 429:
        return "Check your rate limit and credit, then resume the thread."
    if is_overflow(error):
        return "Send less in a new thread, or use a model with a larger context."
    if "images" in refused_features(error):
        return "Use a model that can see images."
    if _NO_MEMORY.search(detail):
        return "Close other programs, or choose a smaller model."
    if _is_connection(error):
        start = "Start it with `ollama serve`" if provider == "ollama" else "Check that the server is running"
        return f"{start}, and check {server}."
    return "Resume the thread to try again."


def _status(error: Exception) -> int | None:
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    if not isinstance(status, int) or status == 200:  # an error inside a stream, or passed on by a gateway
        body = _body(error)
        status = body.get("code") if isinstance(body, dict) else None
    return status if isinstance(status, int) else None


def _body(error: Exception) -> Any:
    given = error.args[0] if error.args and isinstance(error.args[0], dict) else None
    return getattr(error, "body", None) or getattr(error, "error", None) or given


def _said(body: Any) -> str:
    """The server's words, in whichever shape it gives them, without the request that it may echo."""
    if isinstance(body, dict):
        body = [body.get(key) for key in ("error", "message", "detail", "loc", "msg")]
    if isinstance(body, list):
        return " ".join(filter(None, map(_said, body)))
    return body if isinstance(body, str) else ""


def _gist(error: Exception) -> str:
    """For matching."""
    body = _body(error)
    codes = f"{body.get('code')} {body.get('type')}" if isinstance(body, dict) else ""
    return f"{(_said(body) or str(error))[:_MOST_SAID]} {codes}".lower()


def _is_connection(error: Exception) -> bool:
    return any(kind in _kinds(error) for kind in ("Connect", "Timeout", "TransportError"))


def _kinds(error: Exception) -> str:
    """By name, because each provider's client has errors of its own."""
    return " ".join(kind.__name__ for kind in type(error).__mro__)
