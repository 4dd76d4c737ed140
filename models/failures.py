"""Explains a failed request in one line that names the fix."""

import os

from handrail.base.errors import HandrailError
from handrail.base.secrets import describe, redact
from handrail.base.text import clip

_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "ollama": "OLLAMA_API_KEY"}
_SERVERS = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL", "ollama": "OLLAMA_HOST"}


def explain(error: Exception, model: str) -> str:
    """`model` is a name such as `openai:gpt-5`, or the class of the user's own chat model."""
    if isinstance(error, HandrailError):
        return redact(str(error))
    provider, _, name = model.partition(":")
    body = getattr(error, "body", None)
    said = body.get("message") if isinstance(body, dict) else getattr(error, "error", None)
    detail = clip(" ".join((redact(said) if isinstance(said, str) else describe(error)).split()), 300)
    return redact(f"{model} failed: {detail.rstrip('.')}. {_fix(error, detail.lower(), provider, name)}")


def is_unreadable_call(error: Exception) -> bool:
    """Whether the server took the reply for a call and could not parse it: the model's fault, not an outage."""
    return any(text in str(error).lower() for text in ("error parsing tool call", "failed to parse tool call"))


def _fix(error: Exception, detail: str, provider: str, name: str) -> str:
    status = getattr(error, "status_code", None)
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    variable = _SERVERS.get(provider)
    server = f"{variable} ({os.environ[variable]})" if variable and os.environ.get(variable) else "its address"
    if status in (401, 403):
        return f"Check {_KEYS.get(provider, 'its key')}."
    if status == 404:
        return f"Get it with `ollama pull {name}`." if provider == "ollama" else f"Check its name, and {server}."
    if status == 429:
        return "Check your rate limit and credit, then resume the thread."
    if "ContextOverflow" in kinds or "context length" in detail or "context size" in detail:
        return "Start a new thread, or use a model with a larger context."
    if "memory" in detail:
        return "Close other programs, or choose a smaller model."
    if "does not support tools" in detail:
        return "Choose a model that can call tools."
    if any(kind in kinds for kind in ("Connect", "Timeout", "TransportError")):
        start = "Start it with `ollama serve`" if provider == "ollama" else "Check that the server is running"
        return f"{start}, and check {server}."
    return "Resume the thread to try again."
