"""A loaded model: prompts in, pieces of text out. The work is done by `worker.py`, in a child process."""

import atexit
import itertools
import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from os.path import commonprefix
from pathlib import Path
from typing import Any

import psutil
from langchain_core.exceptions import ContextOverflowError

from handrail.base.errors import ModelUnavailable
from handrail.base.forks import Lock, disown_after_fork
from handrail.base.schema.walk import Schema
from handrail.models.local import grammar, resources
from handrail.models.parsing import repetition
from handrail.models.steering.engine import Abandoned, Piece, Pieces

POLL_INTERVAL = 0.1
"""Seconds between checks that the caller still waits. On Windows, a wait without a timeout also ignores Ctrl-C."""

# A prompt with less new text than this is not cached: reading it again takes a second, and caching it 300 MB.
_MIN_CACHED_CHARS = 400
_MIN_GROWTH, _MAX_GROWTH = 1e9, 5e9

_WORKER_ENV = {
    # Threads that spin while they wait slow everything down as soon as another program wants a core.
    "CANDLE_BARRIER_POOL_SPIN_LIMIT": "0",
    # Or glibc returns each request's buffers to the system, and the next request has to fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
}


class Refused(Exception):
    """mistral.rs would not load a model or take a request. The message is its own."""


class Engine:
    """A handle on the worker process. It is thread-safe, and requests are served in order."""

    def __init__(self, folder: Path, *, read: list[str] | None = None, write: Path | None = None) -> None:
        """Load the weights in `folder`. `read` and `write` name files of quantised weights."""
        self._ids = itertools.count()
        self._inboxes: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self._stdin_lock = Lock()
        self._cached_prompts = [""]
        self._closed = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            env=_WORKER_ENV
            # The library would start a thread for each core of the machine. On fewer, it writes at a third the speed.
            | dict.fromkeys(("CANDLE_NUM_THREADS", "RAYON_NUM_THREADS"), str(resources.cores()))
            | dict(os.environ)
            | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "HF_HUB_OFFLINE": "1"},
            # A terminal's Ctrl-C ends one request, and must not cost the loaded model.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        disown_after_fork(self._process)
        atexit.register(self.close)
        threading.Thread(target=self._dispatch_replies, daemon=True).start()
        try:
            list(self._request({"folder": str(folder), "read": read, "write": write and str(write)}, None))
        except BaseException:
            self.close()
            raise
        self._memory_at_start = self._memory()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def needs_restart(self) -> bool:
        """Whether the prompt cache has grown too large. Only a new process frees it."""
        grown = self._memory() - self._memory_at_start
        return grown > max(_MIN_GROWTH, min(_MAX_GROWTH, resources.free_memory()))

    def generate(
        self, prompt: str, schema: Schema | None, max_tokens: int, abandoned: threading.Event | None = None
    ) -> Pieces:
        """Continue `prompt`, a token at a time. Closing the iterator stops it."""
        known = max(len(commonprefix([prompt, earlier])) for earlier in self._cached_prompts)  # noqa: RUF071 (not paths)
        if cache := schema is not None and len(prompt) - known > _MIN_CACHED_CHARS:
            self._cached_prompts.append(prompt)
        request = {"prompt": prompt, "grammar": schema and grammar.of(schema), "max_tokens": max_tokens}
        return self._request(request | {"cache": cache}, abandoned)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closed = True
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()

    def _memory(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).memory_info().rss
        return 0

    def _request(self, request: dict[str, Any], abandoned: threading.Event | None) -> Pieces:
        id = next(self._ids)
        inbox = self._inboxes[id] = queue.SimpleQueue()
        try:
            self._send({"id": id, **request})
            while True:
                reply = self._wait(inbox, abandoned)
                if "error" in reply:
                    raise Refused(reply["error"])
                if "context" in reply:
                    raise ContextOverflowError(
                        f"The conversation has {reply['input_tokens']} tokens, "
                        f"and the model's context holds {reply['context']}"
                    )
                repetition.watch(reply.get("text", ""))
                yield Piece(**reply)
                if reply["finish"]:
                    return
        finally:
            del self._inboxes[id]
            self._send({"forget": id})

    def _wait(self, inbox: queue.SimpleQueue[dict[str, Any]], abandoned: threading.Event | None) -> dict[str, Any]:
        while not (self._closed or (abandoned and abandoned.is_set())):
            with suppress(queue.Empty):
                return inbox.get(timeout=POLL_INTERVAL)
            if not self.alive and not self._closed:
                raise ModelUnavailable(
                    f"The embedded model stopped (exit code {self._process.returncode}), most likely for lack "
                    "of memory. Close other programs, or name another model."
                )
        raise Abandoned

    def _send(self, message: Mapping[str, Any]) -> None:
        assert self._process.stdin
        with self._stdin_lock, suppress(OSError, ValueError):  # `_wait` reports a worker that has died
            self._process.stdin.write(json.dumps(message) + "\n")
            self._process.stdin.flush()

    def _dispatch_replies(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                with suppress(KeyError, ValueError):  # a cancelled request, or half a line from a worker that died
                    reply = json.loads(line)
                    self._inboxes[reply.pop("id")].put(reply)
