"""The graph's handle on a model, which is connected on first use."""

import asyncio
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

from langchain_core.runnables import Runnable

from handrail.base.errors import SetupError
from handrail.base.forks import Lock
from handrail.base.threads import in_thread
from handrail.models import providers
from handrail.models.connection import Connection
from handrail.models.features import Feature
from handrail.models.offer import Definition
from handrail.models.request import Chat


class ModelClient:
    def __init__(self, model: str | Chat | None, context_window: int | None = None) -> None:
        """Without a model, one is chosen on first use."""
        if isinstance(model, str):
            providers.split(model)
        elif model is not None and not (isinstance(model, Runnable) and hasattr(model, "bind_tools")):
            raise SetupError(f"A model is a name such as 'ollama:qwen3' or a chat model, not {type(model)}.")
        self.model = model
        self.definitions: Sequence[Definition] = ()
        self._read_only: frozenset[str] = frozenset()
        self._context_window = context_window
        self._lock = Lock()
        self._connections: dict[asyncio.AbstractEventLoop | None, Connection] = {}
        self._chats: dict[asyncio.AbstractEventLoop | None, Any] = {}
        self._connecting: dict[asyncio.AbstractEventLoop, asyncio.Future[Connection]] = {}
        self._lacks: set[Feature] = set()

    def offering(self, definitions: Sequence[Definition], read_only: frozenset[str]) -> Self:
        """Return this client with these tools. The copy shares the HTTP clients and what is known of the server.

        `read_only` names the tools that change nothing, for a steered model.
        """
        other = copy(self)
        other.definitions, other._read_only = definitions, read_only
        other._connections, other._connecting = {}, {}
        return other

    @property
    def name(self) -> str:
        if isinstance(self.model, str):
            return self.model
        name = getattr(self.model, "model_name", None) or getattr(self.model, "model", None)
        return type(self.model).__name__ + (f":{name}" if isinstance(name, str) else "")

    def is_connected(self, loop: asyncio.AbstractEventLoop | None) -> bool:
        return (loop if isinstance(self.model, str) else None) in self._connections

    async def aconnect(self) -> None:
        """Connect for the running loop. All that wait for this share one thread."""
        if self.is_connected(loop := asyncio.get_running_loop()):
            return
        if loop not in self._connecting:
            self._connecting[loop] = asyncio.wrap_future(in_thread(self.connect, loop))
            self._connecting[loop].add_done_callback(lambda _: self._connecting.pop(loop).exception())
        await asyncio.shield(self._connecting[loop])

    def connect(self, loop: asyncio.AbstractEventLoop | None) -> Connection:
        """Return the connection for this event loop, since HTTP clients cannot be shared between loops. May block."""
        with self._lock:
            model = self.model = providers.default_model() if self.model is None else self.model
            loop = loop if isinstance(model, str) else None
            if loop not in self._connections:
                window = self._context_window
                if (chat := self._chats.get(loop)) is None:
                    chat = (
                        providers.connect(model, window) if isinstance(model, str) else providers.adopt(model, window)
                    )
                self._chats[loop] = chat
                for by_loop in (self._chats, self._connections):
                    for closed in [other for other in by_loop if other and other.is_closed()]:
                        del by_loop[closed]
                self._connections[loop] = Connection(
                    chat, self.name, self.definitions, self._read_only, window, self._lacks
                )
            return self._connections[loop]
