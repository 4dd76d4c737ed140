"""A loopback server that speaks OpenAI's, Ollama's and Anthropic's wire formats, from a script.

It refuses what the real services do, and what the rules in `server.rules` yield. `server.refused` lists that.
"""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from handrail.testing import ScriptedCall
from support import refusals, wires
from support.wires import pieces


@dataclass
class Failure:
    status: int
    message: str | dict
    """Or the whole body."""
    headers: dict = field(default_factory=lambda: {"x-should-retry": "false"})
    in_stream: bool = False
    """If a stream was asked for, it begins with status 200 and then brings the error."""


@dataclass
class CutOff:
    part: object


@dataclass
class Stopped:
    """A reply that ends for this reason. For `refusal`, each wire puts the explanation where its service does."""

    part: object
    reason: str | None = None
    explanation: str | None = None


@dataclass
class WithFields:
    """A Chat Completions reply with fields of the provider's own, on the message and on its first calls."""

    part: object
    message: dict = field(default_factory=dict)
    calls: list = field(default_factory=list)
    blocks: list = field(default_factory=list)
    """Content before the text, as from Mistral's reasoning models. In a stream, the text follows as plain strings."""


@dataclass
class Dropped:
    """Only the first half of the reply arrives. With `cleanly`, HTTP does not notice."""

    part: object
    cleanly: bool = False


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    dropped = None

    def log_message(self, *args):
        pass

    def do_GET(self):
        self.send(200, {"models": [{"name": name, **about} for name, about in self.server.models.items()]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/api/show":
            about = self.server.models.get(body["model"])
            return self.send(200 if about else 404, about or {"error": "model not found"})
        if self.path in self.server.missing:
            return self.fail(Failure(404, "Not Found"))
        rules = [*filter(None, [refusals.BY_PATH.get(self.path)]), *self.server.rules]
        if refusal := next((message for rule in rules for message in rule(body)), None):
            self.server.refused.append(refusal)
            return self.fail(Failure(400, refusal))
        self.server.requests.append(body)
        self.server.headers = {name.lower(): value for name, value in self.headers.items()}
        turn = self.server.turns.pop(0) if self.server.turns else Failure(400, "the script has ended")
        turn = turn(body) if callable(turn) else turn
        if isinstance(turn, Failure):
            return self.fail(turn, streamed=turn.in_stream and body.get("stream"))
        if isinstance(turn, Dropped):
            self.dropped, turn = turn, turn.part
        fields = turn if isinstance(turn, WithFields) else WithFields(turn)
        turn = fields.part
        stop = (
            turn
            if isinstance(turn, Stopped)
            else Stopped(turn.part, "length")
            if isinstance(turn, CutOff)
            else Stopped(turn)
        )
        turn = stop.part
        parts = turn if isinstance(turn, list) else [turn]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = [part for part in parts if isinstance(part, ScriptedCall)]
        if self.path == "/v1/chat/completions":
            return self.openai(body, text, calls, stop, fields)
        if self.path == "/api/chat":
            return self.ollama(body, text, calls, stop.reason == "length")
        wire = {"/v1/responses": wires.responses, "/v1/messages": wires.anthropic}[self.path]
        reply = wire(body, text, calls, stop, len(self.server.requests))
        if not body.get("stream"):
            return self.send(200, reply)
        self.send(200, "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in reply), "text/event-stream")

    def fail(self, failure, streamed=False):
        error = failure.message if self.path.startswith("/api/") else {"message": failure.message}
        whole = failure.message if isinstance(failure.message, dict) else {"error": error}
        if streamed and self.path.startswith("/api/"):
            return self.send(200, f"{json.dumps(whole)}\n", "application/x-ndjson")
        if streamed:
            return self.send(200, f"event: error\ndata: {json.dumps(whole)}\n\n", "text/event-stream")
        self.send(failure.status, whole, headers=failure.headers)

    def openai(self, body, text, calls, stop, fields):
        # Like many compatible servers, it gives every call and every reply the same id.
        refuses = stop.reason == "refusal"
        finish = stop.reason if stop.reason and not refuses else "tool_calls" if calls else "stop"
        extras = fields.message | ({"refusal": stop.explanation} if refuses else {})
        usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}
        usage["prompt_tokens_details"] = {"cached_tokens": 4}
        head = {"id": "same", "model": body["model"], "created": 0}

        def wire(index, **function):
            opening = {"id": "call_0"} | dict(enumerate(fields.calls)).get(index, {})
            return {"index": index, "function": function} | (opening if "name" in function else {})

        if not body.get("stream"):
            made = [wire(i, name=c.name, arguments=c.arguments) | {"type": "function"} for i, c in enumerate(calls)]
            content = [*fields.blocks, {"type": "text", "text": text}] if fields.blocks else text or None
            message = {"role": "assistant", "content": content, "tool_calls": made or None} | extras
            return self.send(200, head | {"choices": [{"message": message, "finish_reason": finish}], "usage": usage})
        deltas = [{"role": "assistant"}, *({"content": [block]} for block in fields.blocks)]
        for name, value in [*extras.items(), ("content", text)]:
            deltas += [{name: piece} for piece in (pieces(value) or [""] if isinstance(value, str) else [value])]
        for index, call in enumerate(calls):
            deltas.append({"tool_calls": [wire(index, name=call.name, arguments="")]})
            deltas += [{"tool_calls": [wire(index, arguments=piece)]} for piece in pieces(call.arguments)]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": usage}]
        lines = [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]
        self.send(200, "".join(f"data: {line}\n\n" for line in lines), "text/event-stream")

    def ollama(self, body, text, calls, cut):
        made = [{"function": {"name": call.name, "arguments": json.loads(call.arguments)}} for call in calls]
        lines = [{"message": {"role": "assistant", "content": piece}, "done": False} for piece in pieces(text)]
        lines.append({"message": {"role": "assistant", "content": "", "tool_calls": made}, "done": False})
        end = {"done": True, "done_reason": "length" if cut else "stop", "prompt_eval_count": 10, "eval_count": 3}
        lines.append({"message": {"role": "assistant", "content": ""}, "model": body["model"], **end})
        self.send(200, "".join(json.dumps(line) + "\n" for line in lines), "application/x-ndjson")

    def send(self, status, body, kind="application/json", headers=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        length, dropped, self.dropped = len(data), self.dropped, None
        if dropped:
            data = data[: data.rfind(b"\n\n" if "stream" in kind else b"\n", 0, length // 2) + 1]
            data += b"\n" if "stream" in kind else b""
            length, self.close_connection = len(data) if dropped.cleanly else length, True
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


@contextmanager
def chat_server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.turns, server.requests, server.rules, server.refused = [], [], [], []
    server.missing = set()  # paths that answer 404
    server.models = {"test": {"capabilities": ["tools"], "model_info": {"llama.context_length": 8192}}}
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.env = {
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "OLLAMA_HOST": server.url,
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_API_KEY": "key-for-the-stand-in",
    }
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
