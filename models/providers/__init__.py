"""Turns a name such as `ollama:qwen3` into a LangChain chat model. A provider is one row and one module."""

import logging
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from handrail.base.errors import ModelUnavailable, SetupError
from handrail.base.importing import imported
from handrail.base.secrets import remember_key

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

M = TypeVar("M", bound="BaseChatModel")

# Each module has `connect(name, context_window) -> BaseChatModel`, and is imported on first use.
PROVIDERS = {
    "openai": "handrail.models.providers.openai",
    "ollama": "handrail.models.providers.ollama",
    "anthropic": "handrail.models.providers.anthropic",
    "local": "handrail.models.providers.embedded",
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


def connect(spec: str, context_window: int | None = None) -> "BaseChatModel":
    provider, name = split(spec)
    try:
        module = imported(PROVIDERS[provider])
    except ModuleNotFoundError as error:
        if error.name != f"langchain_{provider}":
            raise
        raise ModelUnavailable(f"{spec} needs Handrail's `{provider}` extra. Install it.") from None
    model: BaseChatModel = module.connect(name, context_window)
    return model


def adopt(model: Any, context_window: int | None = None) -> Any:
    """The user's own chat model; as our subclass of it, with the same settings, where there is one."""
    for value in vars(model).values():
        if hasattr(value, "get_secret_value"):
            remember_key(str(value.get_secret_value()))
    package, kind = type(model).__module__.partition(".")[0], type(model).__name__
    provider = package.removeprefix("langchain_")
    is_plain = provider in PROVIDERS and package != provider and kind.lower() == f"chat{provider}"
    if not is_plain:
        return model
    module = import_module(PROVIDERS[provider])
    # Only Ollama's server has to be asked for a context length.
    return module.adopt(model, context_window) if provider == "ollama" else module.adopt(model)


def as_subclass(model: "BaseChatModel", subclass: type[M], **changes: Any) -> M:
    """A copy that shares the model's clients. Making it anew would lose those that the user gave it."""
    copy = subclass.model_construct(model.model_fields_set, **vars(model) | changes)
    if copy.__pydantic_private__ is not None:
        copy.__pydantic_private__.update(model.__pydantic_private__ or {})
    return copy


def default_model() -> str:
    """A model on this machine. A cloud model is never chosen: it would be sent the user's data unasked."""
    from handrail.models.providers.ollama_server import best_local_model

    name = best_local_model()
    spec, what = (f"ollama:{name}", "found in Ollama") if name else ("local", "the embedded model")
    logging.getLogger("handrail").warning("Using %s (%s). Set HANDRAIL_MODEL to choose another.", spec, what)
    return spec
