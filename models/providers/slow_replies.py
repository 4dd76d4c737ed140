"""Decides when a self-hosted OpenAI-compatible server is asked for a stream, so that a model that loops can be stopped.

A whole reply costs much less CPU than a streamed one, but shows nothing until it ends. So replies are asked for whole
until one is slow, and as streams from then on. Hosted services end a loop at their own limit of tokens.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import httpx2
import openai

from handrail.base.urls import as_ip

NO_KEY = "none"
"""What the SDK, which insists on a key, is given for a server that needs none."""
WHOLE_REPLY_TIMEOUT = httpx2.Timeout(30, connect=10)
"""On a server without a key, a whole reply is given up after this, and asked for again as a stream."""
SLOW_SECONDS = 1.0
"""A server with a key may be a gateway to a paid model, so no request to it is given up. A reply this long is slow."""


class SlowReplies:
    def __init__(self) -> None:
        self.seen = False

    @contextmanager
    def watching(self, key: str) -> Iterator[dict[str, Any]]:
        """Yield the options for asking for a whole reply. If that is given up, the block ends without an error."""
        if key != NO_KEY:
            began = _time_waited()
            try:
                yield {}
            finally:
                self.seen |= _time_waited() - began > SLOW_SECONDS
            return
        try:
            yield {"timeout": WHOLE_REPLY_TIMEOUT}
        except openai.APITimeoutError as error:
            cause: BaseException | None = error
            while cause and type(cause).__name__ != "ReadTimeout":  # of httpx2, or of the user's own httpx
                cause = cause.__cause__
            if not cause:
                raise
            self.seen = True


def _time_waited() -> float:
    """A clock that stands while this process works. With many runs at once, a quick reply can be read late."""
    return time.monotonic() - time.process_time()


@lru_cache(64)
def is_self_hosted(host: str) -> bool:
    """Whether the host is this machine or one on a private network, going by its name alone."""
    if address := as_ip(host):
        return not address.is_global
    return "." not in host or host.endswith((".localhost", ".local", ".internal", ".home.arpa"))


def is_shorter(timeout: Any) -> bool:
    """Whether the user's own timeout, in any of LangChain's forms, ends a request before ours would."""
    seconds = timeout[1] if isinstance(timeout, tuple) else getattr(timeout, "read", timeout)
    return seconds is not None and bool(seconds <= WHOLE_REPLY_TIMEOUT.read)
