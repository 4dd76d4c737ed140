"""Makes a forked child open its own HTTP connections. Only this file touches the private parts of their pools.

On a keep-alive socket that they share, processes read each other's replies. The pools cannot be listed: they lie inside
users' chat models and embeddings, and in LangChain's caches. So the child wraps their classes, and each pool drops
what it inherited when it is first used. The parent is left as it is.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from handrail.base.forks import Lock, keep_inherited

_lock = Lock()
_wrapped: set[type] = set()


def separate_pools() -> None:
    """Call this in a forked child. A library that has not been imported yet has no connections."""
    for module, name, methods, empty in (
        ("httpcore", "ConnectionPool", ("handle_request", "close"), _empty_httpcore),
        ("httpcore", "AsyncConnectionPool", ("handle_async_request", "aclose"), _empty_httpcore),
        ("httpcore2", "ConnectionPool", ("handle_request", "close"), _empty_httpcore),
        ("httpcore2", "AsyncConnectionPool", ("handle_async_request", "aclose"), _empty_httpcore),
        ("urllib3", "HTTPConnectionPool", ("urlopen", "close"), _empty_urllib3),
    ):
        if (pool_class := getattr(sys.modules.get(module), name, None)) and pool_class not in _wrapped:
            _wrapped.add(pool_class)
            for method in methods:
                setattr(pool_class, method, _emptying_first(getattr(pool_class, method), empty))


def _emptying_first(method: Callable[..., Any], empty: Callable[[Any], None]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _lock:
            if getattr(pool, "_handrail_pid", None) != os.getpid():
                empty(pool)
                pool._handrail_pid = os.getpid()
        return method(pool, *args, **kwargs)

    return wrapper


def _empty_httpcore(pool: Any) -> None:
    keep_inherited(pool._connections, pool._requests)  # closing an async one shuts the socket for the parent too
    pool._connections, pool._requests = [], []
    pool._optional_thread_lock = type(pool._optional_thread_lock)()


def _empty_urllib3(pool: Any) -> None:
    if (slots := pool.pool) is not None:
        keep_inherited(slots.queue)
        slots.__init__(slots.maxsize)  # in place, since the pool's finalizer holds this queue
        for _ in range(slots.maxsize):
            slots.put(None)
