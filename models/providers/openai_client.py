"""OpenAI's SDK clients, without the work that they repeat at every step. Only this file uses their private parts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from ssl import SSLContext
from types import SimpleNamespace
from typing import Any

import httpx2
import openai

from handrail.models.providers.encoding import body_of

_PER_POOL, _MAX_POOLS = 16, 32
_COMPLETIONS = "/chat/completions"
_OMITTED = dict.fromkeys(["X-Stainless-Async", "x-stainless-retry-count", "x-stainless-read-timeout"], openai.omit)
"""The SDK's statistics. Each header is copied and checked many times on its way out."""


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


class _DirectRequests:
    """Sends a completion that is not streamed straight through the SDK's HTTP client, which saves a tenth of a step.

    The SDK keeps the headers, the errors, and every other kind of request.
    """

    def platform_headers(self) -> dict[str, str]:
        """No server needs to know this machine's system."""
        return {}

    @cached_property
    def for_langchain(self: Any) -> Any:
        """In place of `chat.completions`, whose many types are then imported only for a stream."""
        return SimpleNamespace(
            create=lambda **payload: self.chat.completions.create(**payload),
            with_raw_response=SimpleNamespace(create=self._complete),
        )

    @cached_property
    def _headers(self: Any) -> httpx2.Headers:
        headers: httpx2.Headers = self._client.headers.copy()
        given = self.default_headers | self.auth_headers | _OMITTED
        headers.update({name: value for name, value in given.items() if isinstance(value, str)})
        return headers

    def _direct_request(self: Any, payload: dict[str, Any]) -> httpx2.Request:
        extra, timeout = payload.pop("extra_body"), payload.pop("timeout", self.timeout)
        return httpx2.Request(
            "POST",
            _url(self.base_url, _COMPLETIONS),
            headers=self._headers,
            cookies=self._client.cookies,
            content=body_of(payload | extra),
            extensions={"timeout": httpx2.Timeout(timeout).as_dict()},
        )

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


class Client(_DirectRequests, openai.OpenAI):
    def __init__(self, tls: SSLContext, **options: Any) -> None:
        super().__init__(**options, http_client=openai.DefaultHttpxClient(verify=tls))

    def post(self, path: str, **request: Any) -> Any:
        return super().post(str(_url(self.base_url, path)), **_pre_encoded(request, path, openai.Stream[object]))

    def _complete(self, **payload: Any) -> Any:
        if payload.get("stream"):
            return self.chat.completions.with_raw_response.create(**payload)
        with _sdk_errors(request := self._direct_request(payload)):
            response = self._client.send(request)
        return self._completion(response)


class AsyncClient(_DirectRequests, openai.AsyncOpenAI):
    """A pool looks at each of its connections for each request, so many requests at once go to several pools."""

    def __init__(self, tls: SSLContext, **options: Any) -> None:
        # The SDK's own HTTP client, once collected, tries to close itself on whichever loop is running then.
        super().__init__(**options, http_client=openai.DefaultAsyncHttpxClient(verify=tls))
        self._tls, self._options, self._busy = tls, options, 0
        self._others: list[AsyncClient] = []

    async def post(self, path: str, **request: Any) -> Any:
        url, request = str(_url(self.base_url, path)), _pre_encoded(request, path, openai.AsyncStream[object])
        with self._borrowed() as client:
            return await openai.AsyncOpenAI.post(client, url, **request)

    async def _complete(self, **payload: Any) -> Any:
        if payload.get("stream"):
            return await self.chat.completions.with_raw_response.create(**payload)
        with self._borrowed() as client, _sdk_errors(request := client._direct_request(payload)):
            response = await client._client.send(request)
        return self._completion(response)

    @contextmanager
    def _borrowed(self) -> Iterator["AsyncClient"]:
        client = self._with_capacity()
        client._busy += 1
        try:
            yield client
        finally:
            client._busy -= 1

    def _with_capacity(self) -> "AsyncClient":
        if free := next((client for client in (self, *self._others) if client._busy < _PER_POOL), None):
            return free
        if len(self._others) == _MAX_POOLS:
            return self
        self._others.append(AsyncClient(self._tls, **self._options))
        return self._others[-1]


@cache
def _url(base: httpx2.URL, path: str) -> httpx2.URL:
    return base.copy_with(path=base.path.rstrip("/") + path)


def _pre_encoded(request: dict[str, Any], path: str, stream: type) -> dict[str, Any]:
    """Return the request with its body encoded, and with plain data asked for in place of the SDK's objects."""
    options = dict(request.get("options", {}))
    if not (extra := options.pop("extra_json", None)):
        return request
    options["headers"] = {**_OMITTED, **options.get("headers", {})}
    request = request | {"body": None, "content": body_of(request["body"] | extra), "options": options}
    if path == _COMPLETIONS and "post_parser" not in options:
        request |= {"cast_to": object, "stream_cls": stream}
    return request
