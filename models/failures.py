"""Reads a failed request: whether to try again, what the server refused, and the one line that names the fix."""

import json
import os
import random
import re
from collections.abc import Collection
from contextlib import suppress
from json import JSONDecodeError
from typing import Any

from langchain_core.exceptions import ModelRefusalError
from pydantic import ValidationError

from handrail.base.errors import FinalAdvice, HandrailError, ModelRefused, RequestUnfit, UnreadableCall
from handrail.base.secrets import describe, redact
from handrail.base.text import clip
from handrail.base.transient import is_transient
from handrail.models.features import Feature
from handrail.models.replay import Fallback

_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "ollama": "OLLAMA_API_KEY"}
SERVERS = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL", "ollama": "OLLAMA_HOST"}

BACKOFF_SECONDS = (0.5, 1.0, 2.0)
RATE_LIMIT_SECONDS = (*BACKOFF_SECONDS, 4.0, 8.0, 16.0)
MAX_BACKOFF_SECONDS = 60.0
RETRY_DEADLINE = 900.0
"""Seconds after which a request is not tried again."""
RETRY_DEADLINE_AFTER_TIMEOUT = 120.0
"""The same, for one that timed out. It would only take as long again."""

_MAX_MATCHED, _MAX_SHOWN = 2000, 500
_OVERFLOW = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) (is )?too long|too many (input )?tokens|too large for model"
    r"|maximum (model|prompt|input) length|input token count|max_new_tokens.{0,3} must be"
)
_NOT = r"(not (be )?support|unsupported|only supported|not (allowed|permitted)|unknown variant|extra_forb)"
_IMAGES = r"\b(images|image_url|image input|image content|vision|multi.?modal)\b"
_NO_MEMORY = re.compile(r"(system|out of|not enough|insufficient) memory")
_NO_CREDIT = re.compile(r"insufficient.(quota|balance|credits)|credit balance is too low")
_BAD_KEY = re.compile(r"api key (not valid|expired)|pass a valid api key")  # a 400 from Gemini
_FILTERED = re.compile(
    r"content.(filter|(management )?policy|exists risk)|violat\w+ (our )?usage polic|(cyber|bio)_policy"
    r"|data_inspection_failed|requires moderation|^request blocked:|misalignment_policy_violation"
)
_REASONING = r"(signature|reasoning|thinking)"
_MISSING_REASONING = re.compile(
    rf"missing (a |the )?`?\w*{_REASONING}|{_REASONING}.{{0,60}}(must be passed back|is missing)"
    r"|must start with a thinking block"
)
_STALE_REASONING = re.compile(
    r"invalid.{1,12} in .?(redacted_)?thinking|thinking.? blocks.{0,60}cannot be modified"
    r"|(invalid|corrupted) thought.signature|thought.signature is not valid"
    r"|encrypted.content.{0,200}(verified|decrypted)|invalid_encrypted_content|item with id 'rs_\w+' not found"
    r"|without its required ('reasoning'|following) item"
)
_UNREADABLE = re.compile(
    r"tool_use_failed|output_parse_failed|(error parsing|failed to parse) tool call|xml syntax error"
)
# Ollama passes on the errors of its parsers (model/parsers/) as they are, with no code to tell them by.
_UNREADABLE_ON_OLLAMA = re.compile(
    r"failed to parse (json|xml|laguna|arguments|function call|value)|tool .+ (not found|is not declared)"
    r"|(invalid|incomplete|empty|no) (\w+ )?(tool call|function|argument)|required argument .+ is missing"
    r"|invalid (character|object entry|format)|unexpected end of json|json: cannot unmarshal|expected element type"
    r"|xml: |mismatched arg_key|unterminated string|expected '(call:|\{)'|repair failed|(\w+ )?(glimmer|atem) "
)
# How a server's refusal shows which feature it lacks.
_FEATURES: dict[Feature, str] = {
    "tools with reasoning": r"tools with reasoning.effort (is|are) not supported",
    "strict": r"\bstrict\b|invalid schema for function|schema is too complex|grammar is too large",
    "grammar": r"response_format|json.schema|grammar",
    "stream usage": r"stream_options",
    "streams": r"\bstream(ing)?\W+(mode )?(is )?(not supported|unsupported)"
    r"|not support stream(ing)?\b|verified to stream",
    "tools": r"does not support (tools|function)|requires --jinja|--enable-auto-tool-choice|tools? (use |calling )?"
    r"(is |are )?not supported|unsupported param(eter)?: '?tools|no endpoints found that support tool use",
    "tool choice": r"tool.?choice|forces? tool use",
    "images": rf"{_IMAGES}.{{0,80}}{_NOT}|{_NOT}.{{0,80}}{_IMAGES}|not a multi.?modal"
    r"|no endpoints found that support image",
    "loose order": r"unexpected role|roles must alternate|expected last role|tool call ids? (was|should|must)"
    r"|system message must be at the beginning",
    "responses": r"\bresponses\b",
}


def backoff(error: Exception, failures: int, spent: float) -> float | None:
    """Return the seconds to wait before a retry, or None to give up. `failures` counts the earlier ones."""
    status, text = _status(error), _match_text(error)
    headers = _headers(error)
    timed_out = "Timeout" in _class_names(error) or status in (408, 504, 524)
    permanent = (
        _NO_CREDIT.search(text)
        or _NO_MEMORY.search(text)
        or is_about_the_reply(error)
        or (is_overflow(error) and (failures > 0 or (status or 0) < 500))  # a 500 may only mention the context
        or (timed_out and spent >= RETRY_DEADLINE_AFTER_TIMEOUT)
    )
    pauses = RATE_LIMIT_SECONDS if status in (402, 429, 529) else BACKOFF_SECONDS
    if not _is_retryable(error) or permanent or headers.get("x-should-retry") == "false" or failures >= len(pauses):
        return None
    pause = pauses[failures] * random.uniform(1, 1.25)  # so that many runs do not all come back at once
    with suppress(KeyError, ValueError):
        pause = max(0.0, float(headers["retry-after"]))
    return pause if pause <= MAX_BACKOFF_SECONDS and spent < RETRY_DEADLINE else None


def is_overflow(error: Exception) -> bool:
    if isinstance(error, HandrailError) or _status(error) == 429:
        return False
    return (
        "ContextOverflow" in _class_names(error) or _status(error) == 413 or bool(_OVERFLOW.search(_match_text(error)))
    )


def refused_features(error: Exception, provider_fields: Collection[str] = ()) -> list[Feature]:
    """Return the features that the error may be about. `provider_fields` names those that were sent back."""
    status, text = _status(error), _match_text(error)
    if fallback := replay_fallback(error):
        return ["replies without reasoning"] if fallback == "prose" and "reasoning_content" in text else []
    features: list[Feature] = []
    if status in (400, 404, 422, 500, 501):
        features = [feature for feature, pattern in _FEATURES.items() if re.search(pattern, text)]
        if any(re.search(rf"\b{re.escape(name.lower())}\b", text) for name in provider_fields):
            features.append("provider fields")
    if status in (404, 405, 501) or isinstance(error, TypeError):  # no such route, or an option that it lacks
        features.append("responses")
    return features


def replay_fallback(error: Exception) -> Fallback | None:
    """Return the form of history to try next, if the server has refused the reasoning in it, or the lack of that."""
    text = _match_text(error)
    return "plain" if _STALE_REASONING.search(text) else "prose" if _MISSING_REASONING.search(text) else None


def explain(error: Exception, model: str) -> str:
    """Return one line with the cause and the fix. `model` is a name such as `openai:gpt-5`, or a class's name."""
    if isinstance(error, HandrailError) and not isinstance(error, ModelRefused):
        return redact(str(error))
    provider, _, name = model.partition(":")
    text = str(error) if isinstance(error, ModelRefused) else _server_message(_body(error))
    detail = clip(" ".join((redact(text) or describe(error)).split()), _MAX_SHOWN)
    what = "refused" if _is_refusal(error) else "failed"
    return redact(f"{model} {what}: {detail.rstrip('.')}. {_advice(error, provider, name)}")


def is_final(error: Exception) -> bool:
    """Whether the same request would fail again, so that resuming the thread does not help."""
    if isinstance(error, HandrailError) and not isinstance(error, ModelRefused):
        return isinstance(error, RequestUnfit)
    return isinstance(_advice(error, "", ""), FinalAdvice)


def is_unreadable_call(error: Exception) -> bool:
    """Whether the server took the reply for a call and could not parse it: the model's fault, not an outage."""
    if isinstance(error, ValidationError):  # LangChain's own, for arguments that are JSON but no object
        return all(problem["loc"][:1] == ("tool_calls",) for problem in error.errors())
    text = _match_text(error)
    # The second is how Ollama's compatible endpoint marks a 500.
    from_ollama = "ResponseError" in _class_names(error).split() or getattr(error, "type", None) == "api_error"
    if from_ollama and _status(error) in (500, -1) and _UNREADABLE_ON_OLLAMA.match(text):
        return True
    return isinstance(error, UnreadableCall) or bool(_UNREADABLE.search(text))


def is_about_the_reply(error: Exception) -> bool:
    """Whether the model wrote an unreadable call or was refused. Such a request is not changed or repeated."""
    return is_unreadable_call(error) or _is_refusal(error)


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, ModelRefused | ModelRefusalError):
        return True
    is_outage = (_status(error) or 0) >= 429  # which may be the filter's own
    return not is_outage and bool(_FILTERED.search(_match_text(error)))


def _is_retryable(error: Exception) -> bool:
    """Whether the error is transient, in general or as a provider's SDK or a stream reports that."""
    status, text = _status(error) or 0, _match_text(error)
    return (
        is_transient(error)
        or getattr(error, "is_retryable", False)
        or _is_connection(error)
        or status in (408, 409, 429, -1)
        or (status == 402 and "retry-after" in _headers(error))  # OpenRouter, while other requests hold the credit
        or (status >= 500 and status != 501)
        or "overloaded" in text
        or isinstance(error, JSONDecodeError)  # half a reply
        or "event loop is closed" in text  # the user's own client, with a connection of an earlier loop
    )


def _advice(error: Exception, provider: str, name: str) -> str:
    if _is_refusal(error):
        return FinalAdvice.REPHRASE
    text = _match_text(error)
    status, variable = _status(error), SERVERS.get(provider)
    server = f"{variable} ({os.environ[variable]})" if variable and os.environ.get(variable) else "its address"
    if status == 402 or _NO_CREDIT.search(text):
        return "Add credit to your account, then resume the thread."
    if status == 401 and provider == "ollama":  # a local server reaches cloud models with its own sign-in
        return f"Run `ollama signin`, or check {_KEYS[provider]} if {variable} is ollama.com."
    if status in (401, 403) or _BAD_KEY.search(text):
        return f"Check {_KEYS.get(provider, 'its key')}."
    if "images" in refused_features(error):
        return FinalAdvice.USE_VISION
    if status == 404:
        return f"Get it with `ollama pull {name}`." if provider == "ollama" else f"Check its name, and {server}."
    if status == 429:
        return "Check your rate limit and credit, then resume the thread."
    if is_overflow(error):
        return FinalAdvice.SEND_LESS
    if _NO_MEMORY.search(text):
        return "Close other programs, or choose a smaller model."
    if _is_connection(error):
        start = "Start it with `ollama serve`" if provider == "ollama" else "Check that the server is running"
        return f"{start}, and check {server}."
    if status and status >= 400 and not _is_retryable(error):
        return FinalAdvice.CHANGE_REQUEST
    return "Resume the thread to try again."


def _status(error: Exception) -> int | None:
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    if not isinstance(status, int) or status == 200:  # an error inside a stream, or passed on by a gateway
        body = _body(error)
        status = (body.get("status_code") or body.get("code")) if isinstance(body, dict) else None
    return status if isinstance(status, int) else None


def _headers(error: Exception) -> Any:
    return getattr(getattr(error, "response", None), "headers", None) or {}


def _body(error: Exception) -> Any:
    given = error.args[0] if error.args and isinstance(error.args[0], dict) else None
    return getattr(error, "body", None) or getattr(error, "error", None) or given


def _server_message(body: Any) -> str:
    """Return the message in an error body of any shape, without the request that the body may echo."""
    if isinstance(body, dict):
        body = [*(body.get(key) for key in ("error", "message", "detail", "loc", "msg")), _upstream(body)]
    if isinstance(body, list):
        return " ".join(filter(None, map(_server_message, body)))
    return body if isinstance(body, str) else ""


def _upstream(body: dict[str, Any]) -> str:
    """Return the cause that OpenRouter passes on. Its own message says only that a provider failed."""
    metadata = body.get("metadata")
    if not isinstance(metadata, dict) or not (raw := metadata.get("raw")):
        return ""
    with suppress(ValueError, TypeError, RecursionError):
        raw = json.loads(raw)
    text = _server_message(raw)
    return text and f"({metadata.get('provider_name') or 'upstream'}: {text})"


def _match_text(error: Exception) -> str:
    """Return the error's message and codes in lower case, for the patterns above."""
    body = _body(error)
    codes = f"{body.get('code')} {body.get('type')}" if isinstance(body, dict) else ""
    return f"{(_server_message(body) or str(error))[:_MAX_MATCHED]} {codes}".lower()


def _is_connection(error: Exception) -> bool:
    return any(kind in _class_names(error) for kind in ("Connect", "Timeout", "TransportError"))


def _class_names(error: Exception) -> str:
    """Return the names of the error's classes. Each provider's client has its own, which are not imported here."""
    return " ".join(kind.__name__ for kind in type(error).__mro__)
