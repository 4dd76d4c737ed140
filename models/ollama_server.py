"""Talks to an Ollama server: what it says of its models, and its streamed replies."""

import json
import re
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager, suppress
from dataclasses import dataclass, fields
from typing import Any

import httpx
import ollama

from handrail.base.errors import ModelUnavailable

Part = dict[str, Any]
"""A line of a streamed reply."""

MOST_CONTEXT = 16_384
"""Ollama reserves memory for the whole context. A `num_ctx` in the model's Modelfile can ask for more."""

# Or the server would silently drop old messages, the request among them: before it begins, or while it writes.
_WHOLE = {"stream": True, "truncate": False, "shift": False}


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


@dataclass(frozen=True)
class About:
    """What `/api/show` says of a model."""

    capabilities: tuple[str, ...]
    template: str
    has_renderer: bool
    """Its prompt is made by code in the server, rather than by the template."""
    system: str
    size: int | None
    """Its number of parameters."""
    context: int | None
    """The context that it was made or set up for."""
    max_tokens: int | None

    def lacks(self, capability: str) -> bool:
        """Older servers list none."""
        return bool(self.capabilities) and capability not in self.capabilities


@dataclass(frozen=True)
class Shown:
    """Which parts of a request with tools get through a model's template."""

    system: bool = True
    nested: bool = True
    """The schema of an argument that is a list or an object."""
    results: bool = True
    names: bool = True
    """Which tool a result is from."""


def about(client: ollama.Client, name: str) -> About:
    """Raises `ModelUnavailable` if the model cannot serve."""
    try:
        said = _post(client, "/api/show", {"model": name}, timeout=30)
    except (OSError, httpx.HTTPError):
        where = client._client.base_url.copy_with(userinfo=b"")
        raise ModelUnavailable(
            f"Ollama does not answer at {where}. Start it with `ollama serve`, or set OLLAMA_HOST."
        ) from None
    except ollama.ResponseError as error:
        if error.status_code == 404:
            raise ModelUnavailable(f"Ollama has no model {name}. Get it with `ollama pull {name}`.") from None
        raise
    info = said.get("model_info") or {}
    lengths = [min(int(value), MOST_CONTEXT) for key, value in info.items() if key.endswith(".context_length")]
    own = {k: int(v) for k, v in re.findall(r"^(\w+)\s+(\d+)$", said.get("parameters") or "", re.MULTILINE)}
    return About(
        capabilities=tuple(said.get("capabilities") or ()),
        template=said.get("template") or "",
        has_renderer="\nRENDERER " in (said.get("modelfile") or ""),
        system=said.get("system") or "",
        size=info.get("general.parameter_count"),
        context=own.get("num_ctx") or next(iter(lengths), None),
        max_tokens=own.get("num_predict"),
    )


def shown(client: ollama.Client, body: Mapping[str, Any]) -> Shown:
    """Has the server fill in the template for a made-up exchange. It loads the model, so `body` has its options."""
    nested = {"type": "object", "properties": {"a": {"type": "string", "description": "mark_nested"}}}
    function = {"name": "f", "description": "", "parameters": {"type": "object", "properties": {"b": nested}}}
    messages = [
        {"role": "system", "content": "mark_system"},
        {"role": "user", "content": "?"},
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]},
        {"role": "tool", "content": "mark_results", "tool_name": "mark_names"},
    ]
    trial = {"messages": messages, "tools": [{"type": "function", "function": function}], "stream": False}
    # A server that does not know the switch would write a reply.
    trial |= {"_debug_render_only": True, "options": {**body["options"], "num_predict": 1}}
    try:
        text = _post(client, "/api/chat", {**body, **trial})["_debug_info"]["rendered_template"]
    except (ollama.ResponseError, KeyError):
        return Shown()
    return Shown(**{part.name: f"mark_{part.name}" in text for part in fields(Shown)})


def streamed(client: ollama.Client, path: str, body: Mapping[str, Any]) -> Generator[Part, None, None]:
    """The request bypasses the client's own types, which drop bounds, nested properties and `truncate`."""
    parts: Any = client._request(dict, "POST", path, json={**body, **_WHOLE}, stream=True)
    with closing(parts), _until_done() as seen:
        yield from map(seen, parts)


async def astreamed(client: ollama.AsyncClient, path: str, body: Mapping[str, Any]) -> AsyncIterator[Part]:
    parts: Any = await client._request(dict, "POST", path, json={**body, **_WHOLE}, stream=True)
    async with aclosing(parts):
        with _until_done() as seen:
            async for part in parts:
                yield seen(part)


def _post(client: ollama.Client, path: str, body: Mapping[str, Any], **options: Any) -> Any:
    return client._request(dict, "POST", path, json=body, **options)


@contextmanager
def _until_done() -> Iterator[Callable[[Part], Part]]:
    """A stream that breaks off must not pass for a whole reply."""
    done = False

    def seen(part: Part) -> Part:
        nonlocal done
        done = bool(part.get("done"))
        return part

    with suppress(json.JSONDecodeError):  # half a line
        yield seen
    if not done:
        raise ConnectionError("Ollama's reply broke off before its end.")
