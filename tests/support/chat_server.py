"""A loopback server that speaks OpenAI's, Ollama's and Anthropic's wire formats, from a script."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from handrail.testing import ScriptedCall


@dataclass
class Failure:
    status: int
    message: str


@dataclass
class CutOff:
    part: object


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        self.send(200, {"models": [{"name": name, **about} for name, about in self.server.models.items()]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/api/show":
            about = self.server.models.get(body["model"])
            return self.send(200 if about else 404, about or {"error": "model not found"})
        self.server.requests.append(body)
        turn = self.server.turns.pop(0) if self.server.turns else Failure(400, "the script has ended")
        turn = turn(body) if callable(turn) else turn
        if isinstance(turn, Failure):
            error = turn.message if self.path == "/api/chat" else {"message": turn.message}
            return self.send(turn.status, {"error": error})
        cut = isinstance(turn, CutOff)
        turn = turn.part if cut else turn
        parts = turn if isinstance(turn, list) else [turn]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = [part for part in parts if isinstance(part, ScriptedCall)]
        speak = {"/v1/chat/completions": self.openai, "/api/chat": self.ollama, "/v1/messages": self.anthropic}
        speak[self.path](body, text, calls, cut)

    def openai(self, body, text, calls, cut):
        # Like many compatible servers, it gives every call and every reply the same id.
        finish = "length" if cut else "tool_calls" if calls else "stop"
        usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}
        head = {"id": "same", "model": body["model"], "created": 0}

        def wire(index, **function):
            return {"index": index, "function": function} | ({"id": "call_0"} if "name" in function else {})

        if not body.get("stream"):
            made = [wire(i, name=c.name, arguments=c.arguments) | {"type": "function"} for i, c in enumerate(calls)]
            message = {"role": "assistant", "content": text or None, "tool_calls": made or None}
            return self.send(200, head | {"choices": [{"message": message, "finish_reason": finish}], "usage": usage})
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces(text))]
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

    def anthropic(self, body, text, calls, cut):
        content = [{"type": "text", "text": text}] if text else []
        content += [
            {"type": "tool_use", "id": f"toolu_{index}", "name": call.name, "input": json.loads(call.arguments)}
            for index, call in enumerate(calls)
        ]
        stop = "max_tokens" if cut else "tool_use" if calls else "end_turn"
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
        usage = {"input_tokens": 10, "output_tokens": 3}
        self.send(200, head | {"content": content, "stop_reason": stop, "usage": usage})

    def send(self, status, body, kind="application/json"):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(data)


def pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


@contextmanager
def chat_server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.turns, server.requests = [], []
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
