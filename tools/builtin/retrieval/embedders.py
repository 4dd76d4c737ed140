"""Validates the `embeddings` setting and builds the model that it names."""

import os
from typing import TYPE_CHECKING, Any

from handrail.base.errors import ToolError

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

_TIMEOUT = 30


def check(setting: Any) -> None:
    if isinstance(setting, str):
        provider, _, model = setting.partition(":")
        valid = provider in ("ollama", "openai") and bool(model)
    else:
        valid = setting is None or all(hasattr(setting, method) for method in ("embed_query", "embed_documents"))
    if not valid:
        raise ToolError("The setting embeddings must be ollama:NAME, openai:NAME or a LangChain Embeddings object.")


def name_of(setting: Any) -> str:
    return setting if isinstance(setting, str) else type(setting).__name__


def connect(setting: "str | Embeddings") -> "Embeddings":
    if not isinstance(setting, str):
        return setting
    provider, _, model = setting.partition(":")
    if provider == "ollama":
        from langchain_ollama import OllamaEmbeddings

        return OllamaEmbeddings(model=model, client_kwargs={"timeout": _TIMEOUT})
    from langchain_openai import OpenAIEmbeddings

    # A local server needs no key, but the client wants one.
    keyless = os.environ.get("OPENAI_BASE_URL") and not os.environ.get("OPENAI_API_KEY")
    key: dict[str, Any] = {"api_key": "unused"} if keyless else {}
    # The check would download a tokenizer, and send token ids that only OpenAI's own server takes.
    return OpenAIEmbeddings(model=model, timeout=_TIMEOUT, max_retries=1, check_embedding_ctx_length=False, **key)
