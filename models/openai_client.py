"""OpenAI's SDK, without the work that it would repeat at every step."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import httpx2
import openai
from openai.types.chat import ChatCompletion

from handrail.models.encoding import body_of

_PER_POOL, _MOST_POOLS = 16, 32
_NEEDLESS = dict.fromkeys(["X-Stainless-Async", "x-stainless-retry-count", "x-stainless-read-timeout"], openai.omit)
"""The SDK's statistics. Each header is copied and checked many times on its way out."""
_USUAL = {*_NEEDLESS, "X-Stainless-Raw-Response"}


@dataclass(frozen=True)
class _Completion:
    """What LangChain uses of the SDK's raw response."""

    headers: httpx2.Headers
    content: bytes

    def parse(self) -> Any:
        try:
            return json.loads(self.content)
        except ValueError:  # a page, say, which the caller reports as no completion
            return None


class _Lean:
    """Sends a plain completion straight through the SDK's HTTP client, which saves a tenth of a step.

    The SDK keeps the headers, the errors, and every other kind of request.
    """

    _client: Any

    def platform_headers(self) -> dict[str, str]:
        """No server needs to know this machine's system."""
        return {}

    @cached_property
    def _headers(self: Any) -> httpx2.Headers:
        headers: httpx2.Headers = self._client.headers.copy()
        given = self.default_headers | self.auth_headers | _NEEDLESS
        headers.update({name: value for name, value in given.items() if isinstance(value, str)})
        return headers

    def _plain(self, url: str, request: dict[str, Any]) -> httpx2.Request | None:
        if request["cast_to"] is not object or request.get("stream"):
            return None
        if (options := request["options"]).keys() - {"headers", "security"} or options["headers"].keys() != _USUAL:
            return None
        limits, cookies = {"timeout": self._client.timeout.as_dict()}, self._client.cookies
        content = request["content"]
        return httpx2.Request("POST", url, headers=self._headers, cookies=cookies, content=content, extensions=limits)

    def _completion(self: Any, response: httpx2.Response) -> _Completion:
        if not response.is_success:
            raise self._make_status_error_from_response(response)
        return _Completion(response.headers, response.content)


@contextmanager
def _sdk_errors(request: httpx2.Request) -> Iterator[None]:
    try:
        yield
    except httpx2.TimeoutException as error:
        raise openai.APITimeoutError(request) from error
    except Exception as error:  # some failures of TLS are not httpx's own
        raise openai.APIConnectionError(request=request) from error


class Client(_Lean, openai.OpenAI):
    def post(self, path: str, **request: Any) -> Any:
        url, request = _url(self.base_url, path), _lean(request, openai.Stream[object])
        if not (plain := self._plain(url, request)):
            return super().post(url, **request)
        with _sdk_errors(plain):
            response = self._client.send(plain)
        return self._completion(response)


class AsyncClient(_Lean, openai.AsyncOpenAI):
    """A pool looks at each of its connections for each request, so many requests at once go to several pools."""

    def __init__(self, **options: Any) -> None:
        # The SDK's own HTTP client, once collected, tries to close itself on whichever loop is running then.
        self._tls = options.pop("tls", None) or httpx2.create_ssl_context()
        options.pop("http_client", None)
        super().__init__(**options, http_client=openai.DefaultAsyncHttpxClient(verify=self._tls))
        self._options, self._busy = options, 0
        self._others: list[AsyncClient] = []

    async def post(self, path: str, **request: Any) -> Any:
        client, url, request = self._free(), _url(self.base_url, path), _lean(request, openai.AsyncStream[object])
        client._busy += 1
        try:
            if not (plain := client._plain(url, request)):
                return await openai.AsyncOpenAI.post(client, url, **request)
            with _sdk_errors(plain):
                response = await client._client.send(plain)
            return self._completion(response)
        finally:
            client._busy -= 1

    def _free(self) -> "AsyncClient":
        if free := next((client for client in (self, *self._others) if client._busy < _PER_POOL), None):
            return free
        if len(self._others) == _MOST_POOLS:
            return self
        self._others.append(AsyncClient(**self._options, tls=self._tls))
        return self._others[-1]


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
