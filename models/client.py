"""The graph's handle on a model: connected on first use, with its tools bound once."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables import Runnable

from handrail.base.errors import ModelUnavailable, SetupError
from handrail.models import providers
from handrail.models.request import Chat


class ModelClient:
    def __init__(self, model: str | Chat | None, definitions: Sequence[Mapping[str, Any]]) -> None:
        """Without a model, one is chosen on first use."""
        if isinstance(model, str):
            providers.split(model)
        elif model is not None and not (isinstance(model, Runnable) and hasattr(model, "bind_tools")):
            raise SetupError(f"A model is a name such as 'ollama:qwen3' or a chat model, not {type(model)}.")
        self.model = model
        self._definitions = definitions
        self._lock = threading.Lock()
        self._bound: dict[asyncio.AbstractEventLoop | None, Chat] = {}

    @property
    def name(self) -> str:
        return self.model if isinstance(self.model, str) else type(self.model).__name__

    def connected(self, loop: asyncio.AbstractEventLoop | None) -> Chat | None:
        """An HTTP client's connections belong to one event loop, so each loop has a model of its own."""
        return self._bound.get(loop if isinstance(self.model, str) else None)

    def connect(self, loop: asyncio.AbstractEventLoop | None) -> Chat:
        """May block."""
        with self._lock:
            if self.model is None:
                self.model = providers.default_model()
            if chat := self.connected(loop):
                return chat
            if not isinstance(self.model, str):
                return self._bound.setdefault(None, self._bind(self.model))
            self._bound = {old: chat for old, chat in self._bound.items() if not (old and old.is_closed())}
            return self._bound.setdefault(loop, self._bind(providers.connect(self.model)))

    def _bind(self, model: Any) -> Chat:
        try:
            bound: Chat = model.bind_tools(list(self._definitions)) if self._definitions else model
        except NotImplementedError:
            raise ModelUnavailable(f"{self.name} cannot call tools. Use a model with bind_tools.") from None
        return bound
