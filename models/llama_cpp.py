"""llama.cpp's server drops a request's tools without a word where the model's chat template has no place for them."""

import re

import httpx

from handrail.base.background import in_thread


class ToolsIgnored(Exception):
    """Stands for the refusal that the server should have sent."""

    status_code = 400

    def __init__(self) -> None:
        super().__init__("The model's chat template does not support tools.")


def is_its_fingerprint(fingerprint: object) -> bool:
    """Its replies carry its build and commit, so no other server has to be asked what it is."""
    return isinstance(fingerprint, str) and bool(re.fullmatch(r"b\d+-(unknown|[0-9a-f]{7,})", fingerprint))


def ignores_tools(base_url: str, key: str, model: str) -> bool:
    """False too if the server will not say."""

    def ask() -> bool:
        url = f"{base_url.rstrip('/').removesuffix('/v1')}/props"
        about = httpx.get(url, params={"model": model}, headers={"Authorization": f"Bearer {key}"}, timeout=3)
        return about.json()["chat_template_caps"]["supports_tools"] is False

    try:
        return in_thread(ask).result()  # `langgraph dev` forbids a socket on its event loop
    except (httpx.HTTPError, ValueError, LookupError, TypeError):
        return False
