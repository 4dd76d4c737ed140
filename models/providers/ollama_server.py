"""Requests to an Ollama server. Only this file uses private parts of the `ollama` client."""

import json
import re
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx
import ollama

from handrail.base.errors import ModelUnavailable
from handrail.models.parsing import repetition
from handrail.models.providers.template_probe import TemplateSupport, probe_request

Part = dict[str, Any]
"""A line of a streamed reply."""

_REPEAT_LIMIT = 30
"""After more equal tokens in a row, the server ends its stream without a last line."""
_CLOUD_TAG = re.compile(r":([^/:]*-)?cloud$", re.IGNORECASE)

# Without these the server silently drops old messages, the request among them: before it begins, or while it writes.
_NO_TRUNCATION = {"stream": True, "truncate": False, "shift": False}


def best_local_model() -> str | None:
    """Return the newest model that can call tools and runs on the server itself. None if there is no server."""
    try:
        with ollama.Client(timeout=2) as client:
            # The client's own types drop `remote_host`, which marks a model that runs in Ollama's cloud.
            for model in client._request_raw("GET", "/api/tags").json()["models"]:
                if not model.get("remote_host") and "tools" in (client.show(model["name"]).capabilities or ()):
                    return str(model["name"])
    except OSError, httpx.HTTPError, ollama.ResponseError, ValueError, KeyError, TypeError:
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
    max_context: int | None
    """The context length that it was trained for."""
    num_ctx: int | None
    """The context length in its Modelfile."""
    is_remote: bool
    """It runs in Ollama's cloud."""
    details: Mapping[str, Any]
    max_tokens: int | None

    def lacks(self, capability: str) -> bool:
        """Whether the model is known to lack this. Older servers list no capabilities."""
        return bool(self.capabilities) and capability not in self.capabilities


def about(client: ollama.Client, name: str) -> About:
    """Ask the server about a model. Raise `ModelUnavailable` if either is missing."""
    try:
        data = _post(client, "/api/show", {"model": name}, timeout=30)
    except OSError, httpx.HTTPError:
        where = client._client.base_url.copy_with(userinfo=b"")
        raise ModelUnavailable(
            f"Ollama does not answer at {where}. Start it with `ollama serve`, or set OLLAMA_HOST."
        ) from None
    except ollama.ResponseError as error:
        if error.status_code == 404:
            raise ModelUnavailable(f"Ollama has no model {name}. Get it with `ollama pull {name}`.") from None
        raise
    info = data.get("model_info") or {}
    lengths = [int(value) for key, value in info.items() if key.endswith(".context_length")]
    # For a cloud tag, newer servers pass on the cloud's own answer, which has no `remote_host`.
    is_remote = data.get("remote_host") or _CLOUD_TAG.search(name) or client._client.base_url.host == "ollama.com"
    own = {k: int(v) for k, v in re.findall(r"^(\w+)\s+(\d+)$", data.get("parameters") or "", re.MULTILINE)}
    return About(
        capabilities=tuple(data.get("capabilities") or ()),
        template=data.get("template") or "",
        has_renderer="\nRENDERER " in (data.get("modelfile") or ""),
        system=data.get("system") or "",
        size=info.get("general.parameter_count"),
        max_context=max(lengths, default=0) or None,
        num_ctx=own.get("num_ctx"),
        is_remote=bool(is_remote),
        details=data.get("details") or {},
        max_tokens=own.get("num_predict"),
    )


def load(client: ollama.Client, body: Mapping[str, Any]) -> None:
    """Have the server load the model. If it cannot, the first real request reports why."""
    with suppress(ollama.ResponseError):
        _post(client, "/api/generate", {"model": body["model"], "options": body["options"], "stream": False})


def loaded(client: ollama.Client, name: str, about: About) -> Mapping[str, Any] | None:
    """Return the model's entry in `/api/ps`, which is empty if the server will not say. None if it is not loaded."""
    try:
        models = client._request(dict, "GET", "/api/ps")["models"] or []
    except ollama.ResponseError, ValueError, KeyError:
        return {}
    named = [model for model in models if model["name"].lower() in (name.lower(), f"{name.lower()}:latest")]
    # Models that share their weights are listed once, under the name that loaded them.
    keys = ("family", "parameter_size", "quantization_level")
    alike = [m for m in models if all(m.get("details", {}).get(key) == about.details.get(key, "") for key in keys)]
    return next(iter(named or alike), None)


def shown(client: ollama.Client, body: Mapping[str, Any]) -> TemplateSupport:
    """Find out what the model's template shows. This loads the model, so `body` has to hold its options."""
    probe = probe_request(arguments_as_text=False) | _NO_TRUNCATION | {"stream": False}
    # A server that does not know the switch would write a reply.
    probe |= {"_debug_render_only": True, "options": {**body["options"], "num_predict": 1}}
    try:
        text = _post(client, "/api/chat", {**body, **probe})["_debug_info"]["rendered_template"]
    except ollama.ResponseError, KeyError:
        return TemplateSupport()
    return TemplateSupport.in_prompt(text)


def streamed(client: ollama.Client, path: str, body: Mapping[str, Any]) -> Generator[Part]:
    """Stream a reply, bypassing the client's own types, which drop bounds, nested properties and `truncate`."""
    parts: Any = client._request(dict, "POST", path, json={**body, **_NO_TRUNCATION}, stream=True)
    with closing(parts), _checked_stream() as observe:
        yield from map(observe, parts)


async def astreamed(client: ollama.AsyncClient, path: str, body: Mapping[str, Any]) -> AsyncIterator[Part]:
    parts: Any = await client._request(dict, "POST", path, json={**body, **_NO_TRUNCATION}, stream=True)
    async with aclosing(parts):
        with _checked_stream() as observe:
            async for part in parts:
                yield observe(part)


def _post(client: ollama.Client, path: str, body: Mapping[str, Any], **options: Any) -> Any:
    return client._request(dict, "POST", path, json=body, **options)


@contextmanager
def _checked_stream() -> Iterator[Callable[[Part], Part]]:
    """Yield a function that observes each part. Raise if the stream ends before its last part."""
    done, last, repeats = False, "", 0

    def observe(part: Part) -> Part:
        nonlocal done, last, repeats
        done = bool(part.get("done"))
        text = _raw_output(part)
        repetition.watch(text)
        last, repeats = text.strip(), repeats + 1 if text and text.strip() == last else 0
        return part

    with suppress(json.JSONDecodeError):  # half a line
        yield observe
    if not done:
        if repeats >= _REPEAT_LIMIT - 1:
            repetition.report_loop()
        raise ConnectionError("Ollama's reply broke off before its end.")


def _raw_output(part: Part) -> str:
    """Return the model's raw output. While the server holds back an unfinished call, only `logprobs` shows it."""
    message = part.get("message") or {}
    tokens = "".join(entry["token"] for entry in part.get("logprobs") or ())
    return tokens or part.get("response") or message.get("content") or message.get("thinking") or ""
