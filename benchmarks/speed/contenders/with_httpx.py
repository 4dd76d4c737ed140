"""A loop around httpx, which validates nothing, asks nobody and stores nothing."""

import asyncio
import json
import os
from pathlib import Path
from typing import Any

import httpx
from work import PROMPT, Desk

_ARGUMENTS = {"number": {"type": "integer"}, "archive": {"type": "string", "default": "current"}}
_PARAMETERS = {"type": "object", "properties": _ARGUMENTS, "required": ["number"]}


class Contender:
    def __init__(self, desk: Desk, store: Path) -> None:
        self._functions = {function.__name__: function for function in [*desk.reads(), desk.write()]}
        self._tools = [
            {"type": "function", "function": {"name": name, "description": function.__doc__, "parameters": _PARAMETERS}}
            for name, function in self._functions.items()
        ]
        self._url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        self._client, self._async_client = httpx.Client(timeout=None), httpx.AsyncClient(timeout=None)

    def run(self, message: str, thread: str) -> str:
        body = self._body(message)
        while calls := _take(self._client.post(self._url, json=body), body):
            _answer(calls, [self._call(call) for call in calls], body)
        return str(body["messages"][-1]["content"])

    async def arun(self, message: str, thread: str) -> str:
        body = self._body(message)
        while calls := _take(await self._async_client.post(self._url, json=body), body):
            _answer(calls, await asyncio.gather(*map(self._call, calls)), body)
        return str(body["messages"][-1]["content"])

    def _body(self, message: str) -> dict[str, Any]:
        messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": message}]
        return {"model": "scripted", "messages": messages, "tools": self._tools}

    def _call(self, call: dict[str, Any]) -> Any:
        return self._functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))


def _take(response: httpx.Response, body: dict[str, Any]) -> Any:
    body["messages"].append(reply := response.raise_for_status().json()["choices"][0]["message"])
    return reply.get("tool_calls")


def _answer(calls: list[Any], results: list[str], body: dict[str, Any]) -> None:
    for call, result in zip(calls, results, strict=True):
        body["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": result})
