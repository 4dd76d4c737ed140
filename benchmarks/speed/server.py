"""A scripted Chat Completions server. It refuses a request that lacks any of its tools or of its history."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import Any

import orjson
from work import ANSWER, PROMPT, SENSITIVE, Work, record, tool_name

_steps: Counter[str] = Counter()
_record = cache(record)


def reply_to(body: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError` unless the request holds all that the run has seen so far."""
    system, user, *history = body["messages"]
    script = orjson.loads(_text(user))
    run, work = script.pop("run"), Work(**script)
    step = _steps[run]
    _steps[run] += 1
    if PROMPT not in _text(system) or len({tool["function"]["name"] for tool in body["tools"]}) != work.tools:
        raise ValueError("The prompt or some tools are missing.")
    made = [call["id"] for message in history if message["role"] == "assistant" for call in message["tool_calls"]]
    results = {message["tool_call_id"]: _text(message) for message in history if message["role"] == "tool"}
    texts = [results[id] for id in made]
    if texts != list(map(_record, range(step * work.calls))):
        raise ValueError(f"The history of step {step} is not whole.")

    calls = [
        {"id": f"call_{n}", "type": "function", "function": _call(n, work)}
        for n in range(step * work.calls, (step + 1) * work.calls)
    ]
    done = step == work.steps
    message = {"role": "assistant", "content": ANSWER} if done else {"role": "assistant", "tool_calls": calls}
    return {
        "id": f"chatcmpl-{run}-{_steps[run]}",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if done else "tool_calls"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def _call(number: int, work: Work) -> dict[str, str]:
    if work.write and number == work.steps - 1:
        return {"name": SENSITIVE, "arguments": f'{{"order":"{number}","eur":5}}'}
    return {"name": tool_name(number, work), "arguments": f'{{"number":{number}}}'}


def _text(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if head.startswith(b"get "):  # a client asks what kind of server this is
                writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                continue
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            try:
                status, reply = b"200 OK", reply_to(orjson.loads(body))
            except (ValueError, LookupError) as error:
                status, reply = b"400 Bad Request", {"error": {"message": repr(error)}}
            data = orjson.dumps(reply)
            form = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
            writer.write(form % (status, len(data), data))
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", 0, limit=2**24, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
