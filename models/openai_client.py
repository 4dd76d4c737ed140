"""OpenAI's SDK, without the work that it would repeat at every step."""

from functools import cache
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from handrail.models.encoding import body_of


class Client(openai.OpenAI):
    def post(self, path: str, **request: Any) -> Any:
        return super().post(_url(self.base_url, path), **_lean(request, openai.Stream[object]))

    def platform_headers(self) -> dict[str, str]:
        """No server needs to know this machine's system."""
        return {}


class AsyncClient(openai.AsyncOpenAI):
    async def post(self, path: str, **request: Any) -> Any:
        return await super().post(_url(self.base_url, path), **_lean(request, openai.AsyncStream[object]))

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
    request = request | {"body": None, "content": body_of(request["body"] | extra), "options": options}
    if request["cast_to"] is ChatCompletion and "post_parser" not in options:
        request |= {"cast_to": object, "stream_cls": stream}
    return request
