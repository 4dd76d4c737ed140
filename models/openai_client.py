"""OpenAI's SDK, without the work that it would repeat at every step."""

from functools import cache
from typing import Any

import httpx2
import openai
from openai.types.chat import ChatCompletion

from handrail.models.encoding import body_of

_PER_POOL, _MOST_POOLS = 16, 32
_NEEDLESS = dict.fromkeys(["X-Stainless-Async", "x-stainless-retry-count", "x-stainless-read-timeout"], openai.omit)
"""The SDK's statistics. Each header is copied and checked many times on its way out."""


class Client(openai.OpenAI):
    def post(self, path: str, **request: Any) -> Any:
        return super().post(_url(self.base_url, path), **_lean(request, openai.Stream[object]))

    def platform_headers(self) -> dict[str, str]:
        """No server needs to know this machine's system."""
        return {}


class AsyncClient(openai.AsyncOpenAI):
    """A pool looks at each of its connections for each request, so many requests at once go to several pools."""

    def __init__(self, **options: Any) -> None:
        # The SDK's own HTTP client, once collected, tries to close itself on whichever loop is running then.
        self._tls = options.pop("tls", None) or httpx2.create_ssl_context()
        options.pop("http_client", None)
        super().__init__(**options, http_client=openai.DefaultAsyncHttpxClient(verify=self._tls))
        self._options, self._busy = options, 0
        self._others: list[AsyncClient] = []

    async def post(self, path: str, **request: Any) -> Any:
        client, url = self._free(), _url(self.base_url, path)
        client._busy += 1
        try:
            return await openai.AsyncOpenAI.post(client, url, **_lean(request, openai.AsyncStream[object]))
        finally:
            client._busy -= 1

    def _free(self) -> "AsyncClient":
        if free := next((client for client in (self, *self._others) if client._busy < _PER_POOL), None):
            return free
        if len(self._others) == _MOST_POOLS:
            return self
        self._others.append(AsyncClient(**self._options, tls=self._tls))
        return self._others[-1]

    def platform_headers(self) -> dict[str, str]:
        return {}


@cache
def _url(base: Any, path: str) -> str:
    return str(base.copy_with(path=base.path.rstrip("/") + path))


def _lean(request: dict[str, Any], stream: type) -> dict[str, Any]:
    """The SDK would walk through the whole history in Python, and make objects that LangChain turns back into data."""
    options = dict(request.get("options", {}))
    if not (extra := options.pop("extra_json", None)):
        return request
    options["headers"] = {**_NEEDLESS, **options.get("headers", {})}
    request = request | {"body": None, "content": body_of(request["body"] | extra), "options": options}
    if request["cast_to"] is ChatCompletion and "post_parser" not in options:
        request |= {"cast_to": object, "stream_cls": stream}
    return request
