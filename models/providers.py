"""Turns a name such as `ollama:qwen3` into a LangChain chat model. A provider is one row and one module."""

import logging
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.base.errors import SetupError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

# Each module has `connect(name) -> BaseChatModel`, and is imported on first use.
PROVIDERS = {
    "openai": "handrail.models.openai",
    "ollama": "handrail.models.ollama",
    "anthropic": "handrail.models.anthropic",
    "local": "handrail.models.embedded",
}


def split(spec: str) -> tuple[str, str]:
    provider, _, name = spec.strip().partition(":")
    if provider not in PROVIDERS or not (name or provider == "local"):
        raise SetupError(
            f"{spec!r} names no model. Write openai:NAME, ollama:NAME, anthropic:NAME, local or local:REPO_OR_FOLDER."
        )
    return provider, name


def anchored(spec: str) -> str:
    """The same model from any working folder."""
    provider, name = split(spec)
    folder = Path(name).expanduser()
    return f"local:{folder.absolute()}" if provider == "local" and name and folder.is_dir() else spec


def needs_download(spec: str) -> bool:
    provider, name = split(spec)
    return provider == "local" and bool(import_module(PROVIDERS[provider]).needs_download(name))


def connect(spec: str) -> "BaseChatModel":
    provider, name = split(spec)
    model: BaseChatModel = import_module(PROVIDERS[provider]).connect(name)
    return model


def default_model() -> str:
    """A model on this machine. A cloud model is never chosen: it would be sent the user's data unasked."""
    from handrail.models.ollama_server import best_local_model

    name = best_local_model()
    spec, what = (f"ollama:{name}", "found in Ollama") if name else ("local", "the embedded model")
    logging.getLogger("handrail").warning("Using %s (%s). Set HANDRAIL_MODEL to choose another.", spec, what)
    return spec
