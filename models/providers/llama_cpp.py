"""llama.cpp's server silently drops the tools, calls or results that a model's chat template has no place for."""

import re
from contextlib import suppress

import httpx

from handrail.base.background import in_thread
from handrail.models.providers.template_probe import TemplateSupport, probe_request

_NO_ANSWER = (httpx.HTTPError, ValueError, LookupError, TypeError)


class ToolsIgnored(Exception):
    """Stands for the refusal that the server should have sent."""

    status_code = 400

    def __init__(self) -> None:
        super().__init__("The model's chat template does not support tools.")


def matches_fingerprint(fingerprint: object) -> bool:
    """Whether a reply's `system_fingerprint` is llama.cpp's build and commit. No other server is probed."""
    return isinstance(fingerprint, str) and bool(re.fullmatch(r"b\d+-(unknown|[0-9a-f]{7,})", fingerprint))


def ignores_tools(base_url: str, key: str, model: str) -> bool:
    """Whether the template leaves out the tools, or a call or result of the history. False if the server will not say.

    A model that is not shown its own calls makes them again.
    """
    root, headers = base_url.rstrip("/").removesuffix("/v1"), {"Authorization": f"Bearer {key}"}

    def ask() -> bool:
        with httpx.Client(base_url=root, headers=headers, timeout=10) as client:
            with suppress(*_NO_ANSWER):
                rendered = client.post("/apply-template", json=probe_request(arguments_as_text=True) | {"model": model})
                shown = TemplateSupport.in_prompt(rendered.json()["prompt"])
                if not (shown.calls and shown.earlier_calls and shown.beside_text and shown.results):
                    return True
                if shown.tools:
                    return False
            # A template may refuse the made-up conversation, or list its tools only beside a last user message.
            with suppress(*_NO_ANSWER):
                abilities = client.get("/props", params={"model": model}).json()["chat_template_caps"]
                return False in (abilities.get("supports_tools"), abilities.get("supports_tool_calls"))
        return False

    return in_thread(ask).result()  # `langgraph dev` forbids a socket on its event loop
