"""Asks an Ollama server, the one that `OLLAMA_HOST` names, about its models."""

import os

import httpx
import ollama

from handrail.base.errors import ModelUnavailable

MOST_CONTEXT = 16_384
"""Ollama reserves memory for the whole context. A `num_ctx` in the model's Modelfile can ask for more."""


def best_local_model() -> str | None:
    """The newest model that can call tools and runs on the server itself. None if there is no server."""
    try:
        with ollama.Client(timeout=2) as client:
            # The client's own types drop `remote_host`, which marks a model that runs in Ollama's cloud.
            for model in client._request_raw("GET", "/api/tags").json()["models"]:
                if not model.get("remote_host") and "tools" in (client.show(model["name"]).capabilities or ()):
                    return str(model["name"])
    except (OSError, httpx.HTTPError, ollama.ResponseError, ValueError, KeyError, TypeError):
        return None
    return None


def context_length(name: str) -> int | None:
    """The context that the model was made or set up for. Raises `ModelUnavailable` if it cannot serve."""
    where = os.environ.get("OLLAMA_HOST") or "its default address"
    try:
        with ollama.Client(timeout=30) as client:
            about = client.show(name)
    except (OSError, httpx.HTTPError):
        raise ModelUnavailable(
            f"Ollama does not answer at {where}. Start it with `ollama serve`, or set OLLAMA_HOST."
        ) from None
    except ollama.ResponseError as error:
        if error.status_code == 404:
            raise ModelUnavailable(f"Ollama has no model {name}. Get it with `ollama pull {name}`.") from None
        raise
    for line in (about.parameters or "").splitlines():
        if line.split()[:1] == ["num_ctx"]:
            return int(line.split()[1])
    lengths = [value for key, value in (about.modelinfo or {}).items() if key.endswith(".context_length")]
    return min(int(lengths[0]), MOST_CONTEXT) if lengths else None
