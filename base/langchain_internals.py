"""Uses of langchain-core's private parts, other than by subclassing. `pyproject.toml` bounds its version for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool

_returned: ContextVar[list[Any]] = ContextVar("returned")


def function_of(tool: BaseTool) -> Callable[..., Any]:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def overrides_arun(tool: BaseTool) -> bool:
    return type(tool)._arun is not BaseTool._arun


def recording_copy(tool: BaseTool, **changes: Any) -> BaseTool:
    """Return a copy that adds its function's return value to `recorded_returns()`, before LangChain formats it."""
    copy = tool.model_copy(update=changes)

    @wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        _returned.get().append(value := tool._run(*args, **kwargs))
        return value

    @wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        _returned.get().append(value := await tool._arun(*args, **kwargs))
        return value

    vars(copy).update(_run=run, _arun=arun)
    return copy


@contextmanager
def recorded_returns() -> Iterator[list[Any]]:
    returned: list[Any] = []
    token = _returned.set(returned)
    try:
        yield returned
    finally:
        _returned.reset(token)
