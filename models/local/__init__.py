"""The embedded model: its weights, and the worker process that runs them. `handrail.models.steering` steers it."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["DEFAULT", "SMALLER", "ChatLocal", "default_model"]

if TYPE_CHECKING:
    from handrail.models.local.chat import DEFAULT, SMALLER, ChatLocal, default_model
else:  # the worker imports this package too, and needs no LangChain

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.chat"), name)
