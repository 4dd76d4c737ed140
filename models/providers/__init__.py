"""Turns a name such as `ollama:qwen3` into a LangChain chat model. A provider is one row and one module.

A plain `ChatOpenAI`, `ChatOllama` or `ChatAnthropic` is adopted with its settings. A subclass of `ChatOpenAI`, or
one inside `with_config` or `with_fallbacks`, only gains that its reasoning and signatures are sent back.

OpenAI's reasoning models are asked through Responses, with `store` off. All others, and any base URL, use Chat
Completions. Where that refuses tools beside reasoning, the request moves to Responses, or else sets
`reasoning_effort` to `none`. An effort that the user set is never lowered.

Whatever a provider attaches to a reply goes back to that model alone. If the server refuses earlier reasoning, an
unsigned call or its own field, the request is sent again in a form that it takes, and the stored replies do not
change. The same holds for strict schemas, `tool_choice`, `stream_options`, the order of roles, ids and streaming. An
image that a server refuses fails the run if the user's request has it, and is otherwise replaced by a note.

A tool is sent as strict if that forbids no valid call. That rules out free dicts, sets, tuples and recursive types,
any optional argument on a compatible server, and on Anthropic bounds, patterns, and whatever comes after 20 strict
tools, 24 optional arguments or 16 unions.

A repeating reply can be stopped only in a stream. So a self-hosted server without a key is asked again for a stream
after 30 seconds. One with a key may be a paid gateway, so it only gets later requests streamed, after a reply that
took over a second. `ChatOpenAI(streaming=True)` always streams, and `disable_streaming=True` never does.

Ollama drops most schema keywords, so bounds, patterns and defaults are repeated in the descriptions. On Ollama and
llama.cpp the chat template is rendered once, and what it would drop is written into the messages' text instead.
"""

import logging
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handrail.base.errors import ModelUnavailable, SetupError
from handrail.base.secrets import remember_key

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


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


def as_subclass[M: "BaseChatModel"](model: "BaseChatModel", subclass: type[M], **changes: Any) -> M:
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
