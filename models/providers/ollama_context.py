"""Chooses the context length of an Ollama model: the user's own wherever they have set one."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import ollama

from handrail.models.providers import ollama_server
from handrail.models.providers.ollama_server import About

SERVER_DEFAULT = 4096
"""What a server with little video memory gives unless it is told otherwise. Tools alone can fill that."""
RAISED_DEFAULT = 16_384
"""What Handrail asks for instead. It is no larger because Ollama reserves memory for the whole context."""


class ContextLength(NamedTuple):
    tokens: int | None
    """None if it is unknown."""
    num_ctx: int | None
    """What requests have to ask for. None leaves it to the server."""


def context_length(client: ollama.Client, body: Mapping[str, Any], about: About, given: int | None) -> ContextLength:
    """Return the context length to use. This may load the model, with the name and options in `body`."""
    if own := given or about.num_ctx:
        return ContextLength(min(own, about.max_context or own), own)
    if about.is_remote or not about.max_context:
        return ContextLength(about.max_context, None)
    variable = os.environ.get("OLLAMA_CONTEXT_LENGTH", "").strip()
    fallback = min((int(variable) if variable.isdecimal() else 0) or RAISED_DEFAULT, about.max_context)
    # Asking for the server's own length would load the model twice more, in each new process.
    loaded = ollama_server.loaded(client, body["model"], about)
    if loaded is None or loaded.get("context_length", fallback) != fallback:
        # No endpoint tells the server's setting, but a model that is loaded without `num_ctx` shows it.
        ollama_server.load(client, body)
        loaded = ollama_server.loaded(client, body["model"], about)
        if (tokens := (loaded or {}).get("context_length")) and tokens != SERVER_DEFAULT:
            return ContextLength(tokens, None)
    return ContextLength(fallback, fallback)
