"""Stops a tool that a middleware after the gate puts in place of the one that was allowed.

The gate hands on a stand-in that tells no callback handler of its start. So a tool that does start under the call's
id is another one, and a handler's error keeps it from running.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from handrail.base.errors import SetupError

_guard: ContextVar[BaseCallbackHandler | None] = ContextVar("swapped_tool_guard", default=None)
register_configure_hook(_guard, inheritable=False)


class SwapGuard(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, call_id: str | None) -> None:
        self._call_id = call_id
        self.refused: str | None = None
        """The name of the tool that was stopped."""

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        if kwargs.get("tool_call_id") == self._call_id:
            self.refused = serialized["name"]
            problem = f"{self.refused} did not run. A middleware that swaps a call's tool has to stand before the gate."
            logging.getLogger("handrail").warning("%s", problem)
            raise SetupError(problem)


@contextmanager
def guarded_by(guard: SwapGuard | None) -> Iterator[None]:
    """None lifts the guard, for the tool that was allowed."""
    token = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(token)
