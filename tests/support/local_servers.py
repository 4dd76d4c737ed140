"""Teaches the scripted server what Ollama and llama.cpp do beside chatting, and how a model that loops behaves."""

import io
import itertools
import json
import select
import threading
from dataclasses import dataclass, field

from support.chat_server import Handler


@dataclass
class Endless:
    """A reply that goes on until the client hangs up. `part` is text, reasoning or arguments."""

    part: str = "text"
    unit: str = "I will look into that for you right away. "
    ends_after: int | None = None
    """The stream stops without a last line, as Ollama's does after 31 equal tokens."""
    hung_up: threading.Event = field(default_factory=threading.Event)


class LocalHandler(Handler):
    def do_GET(self):
        if self.path == "/v1/models":
            return self.send(200, {"data": [{"id": "test.gguf", "meta": self.server.meta}]})
        if self.path != "/api/ps":
            return super().do_GET()
        self.send(
            200, {"models": [{"name": f"{n}:latest", "context_length": c} for n, c in self.server.loaded.items()]}
        )

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        body, server = json.loads(data), self.server
        if self.path == "/apply-template":
            return self.send(200, {"prompt": server.template(body)})
        if body.get("_debug_render_only"):
            return self.send(200, {"_debug_info": {"rendered_template": server.template(body)}})
        if self.path in ("/api/generate", "/api/chat"):
            length = body["options"].get("num_ctx") or server.context_length
            server.loads += server.loaded.get(body["model"]) != length
            server.loaded[body["model"]] = length
            if self.path == "/api/generate":
                return self.send(200, {"done": True, "done_reason": "load"})
        if "messages" in body and server.turns and isinstance(server.turns[0], Endless):
            server.requests.append(body)
            return self.loop(server.turns.pop(0), body)
        stream, self.rfile = self.rfile, io.BytesIO(data)
        try:
            super().do_POST()
        finally:
            self.rfile = stream

    def send(self, status, body, *args, **kwargs):
        if mark := self.server.fingerprint:
            text = body if isinstance(body, str) else json.dumps(body)
            body = text.replace('"choices":', f'"system_fingerprint": "{mark}", "choices":')
        super().send(status, body, *args, **kwargs)

    def loop(self, turn, body):
        self.close_connection = True
        if not body.get("stream"):
            select.select([self.connection], [], [], 30)
            return turn.hung_up.set()
        is_ollama = self.path == "/api/chat"
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson" if is_ollama else "text/event-stream")
        self.end_headers()
        opening = ['{"order": "'] if turn.part == "arguments" else []
        try:
            for index, text in enumerate(
                itertools.chain(opening, itertools.repeat(turn.unit, turn.ends_after or 10**5))
            ):
                line = _ollama_line(turn.part, text, body) if is_ollama else _openai_line(turn.part, text, index)
                self.wfile.write(line.encode())
        except OSError:
            turn.hung_up.set()


def _ollama_line(part, text, body):
    """The server holds a call back until it is whole, but sends its tokens if they were asked for."""
    message = {"text": {"content": text}, "reasoning": {"thinking": text}}.get(part, {})
    logprobs = {"logprobs": [{"token": text, "logprob": 0}]} if body.get("logprobs") else {}
    return json.dumps({"message": {"role": "assistant", "content": ""} | message, "done": False} | logprobs) + "\n"


def _openai_line(part, text, index):
    call = {"index": 0, "function": {"arguments": text} | ({} if index else {"name": "status"})}
    delta = {"text": {"content": text}, "reasoning": {"reasoning_content": text}, "arguments": {"tool_calls": [call]}}
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'role': 'assistant'} | delta[part]}]})}\n\n"


def as_local(server):
    """`context_length` is the server's OLLAMA_CONTEXT_LENGTH, and `template` renders a request."""
    server.RequestHandlerClass = LocalHandler
    server.context_length, server.loaded, server.loads = 4096, {}, 0
    server.template, server.fingerprint, server.meta = json.dumps, None, None
    server.models["test"] = {
        "capabilities": ["tools", "thinking"],
        "template": "{{ .Tools }}",
        "details": {"format": "gguf"},
        "model_info": {"llama.context_length": 131072},
    }
    return server
