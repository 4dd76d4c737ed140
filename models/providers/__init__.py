"""Turns a name such as `ollama:qwen3` into a LangChain chat model. A provider is one row and one module."""

import logging
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from handrail.base.errors import ModelUnavailable, SetupError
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
    """Return the name with a local model's folder made absolute, so that it works from any working folder."""
    provider, name = split(spec)
    folder = Path(name).expanduser()
    return f"local:{folder.absolute()}" if provider == "local" and name and folder.is_dir() else spec


def needs_download(spec: str) -> bool:
    provider, name = split(spec)
    return provider == "local" and bool(import_module(PROVIDERS[provider]).needs_download(name))


def connect(spec: str, context_window: int | None = None) -> "BaseChatModel":
    provider, name = split(spec)
    try:
        module = import_module(PROVIDERS[provider])
    except ModuleNotFoundError as error:
        if error.name != f"langchain_{provider}":
            raise
        raise ModelUnavailable(f"{spec} needs Handrail's `{provider}` extra. Install it.") from None
    model: BaseChatModel = module.connect(name, context_window)
    return model


def adopt(model: Any, context_window: int | None = None) -> Any:
    """Return the user's chat model as our subclass of it, with the same settings, or as it is if there is none."""
    package, kind = type(model).__module__.partition(".")[0], type(model).__name__
    provider = package.removeprefix("langchain_")
    if provider not in PROVIDERS or package == provider or kind.lower() != f"chat{provider}":
        return _keeping_fields(model)
    _remember_keys(model)
    module = import_module(PROVIDERS[provider])
    # Only Ollama's server has to be asked for a context length.
    return module.adopt(model, context_window) if provider == "ollama" else module.adopt(model)


def _keeping_fields(model: Any) -> Any:
    """Make each OpenAI-compatible model in a subclass, a binding or a chain of fallbacks send its fields back."""
    from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks

    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": _keeping_fields(model.bound)})
    if isinstance(model, RunnableWithFallbacks):
        first, *others = map(_keeping_fields, model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    _remember_keys(model)
    if any(kind.__name__ == "BaseChatOpenAI" for kind in type(model).__mro__):  # by name, to spare the slow import
        return import_module(PROVIDERS["openai"]).keeping_fields(model)
    return model


def _remember_keys(model: Any) -> None:
    for value in vars(model).values():
        if hasattr(value, "get_secret_value"):
            remember_key(str(value.get_secret_value()))


def as_subclass(model: "BaseChatModel", subclass: type[M], **changes: Any) -> M:
    """Return a copy that shares the model's clients. Constructing it anew would lose those that the user gave it."""
    copy = subclass.model_construct(model.model_fields_set, **vars(model) | changes)
    if copy.__pydantic_private__ is not None:
        copy.__pydantic_private__.update(model.__pydantic_private__ or {})
    return copy


def default_model() -> str:
    """Name a model on this machine. A cloud model is never chosen: it would be sent the user's data unasked."""
    from handrail.models.providers.ollama_server import best_local_model

    name = best_local_model()
    spec, what = (f"ollama:{name}", "found in Ollama") if name else ("local", "the embedded model")
    logging.getLogger("handrail").warning("Using %s (%s). Set HANDRAIL_MODEL to choose another.", spec, what)
    return spec
