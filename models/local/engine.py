"""A model's worker, as its clients see it: prompts in, pieces of text out. A worker is started if none is running."""

import hashlib
import json
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

from filelock import FileLock
from jinja2 import TemplateError
from langchain_core.exceptions import ContextOverflowError

from handrail.base.background import in_thread
from handrail.base.errors import ModelUnavailable
from handrail.base.forks import Lock, reset_after_fork
from handrail.base.schema.walk import Schema
from handrail.base.settings import Settings
from handrail.models.local import grammar, quantised, registry, weights
from handrail.models.local.launch import Refused, WorkerStopped
from handrail.models.parsing import repetition
from handrail.models.steering.engine import Abandoned, Piece, Pieces

log = logging.getLogger("handrail")

_POLL_INTERVAL = 0.1
"""Seconds between checks that the caller still waits. On Windows, a wait without a timeout also ignores Ctrl-C."""
_CONNECT_TIMEOUT = 10
_MAX_STARTS = 2
"""Workers that one request may start. It may outlast any number that others have started."""
_starting = Lock()


class Engine:
    """It holds no connection between requests, so threads and forked children can share it."""

    def __init__(self, model: str, folder: Path) -> None:
        self._model, self._folder = model, folder
        self.identity = f"{quantised.fingerprint(folder)}-{_code_fingerprint()}"

    def generate(
        self, prompt: str, schema: Schema | None, max_tokens: int, abandoned: threading.Event | None = None
    ) -> Pieces:
        """Continue `prompt`, a token at a time. Closing the iterator stops it."""
        request = {"prompt": prompt, "grammar": schema and grammar.of(schema), "max_tokens": max_tokens}
        job = json.dumps({"request": request, "keep_alive": Settings.load().keep_alive, "pid": os.getpid()}).encode()
        starts, has_begun = 0, False
        while starts < _MAX_STARTS and not has_begun:
            with loading_errors(self._model):
                connection, started = unless_abandoned(
                    lambda: self._submit(job), abandoned, lambda sent: sent[0].close()
                )
            starts += started
            with connection:
                while reply := _receive(connection, abandoned):
                    has_begun = True
                    yield (piece := _piece(reply))
                    if piece.finish:
                        return
        raise WorkerStopped

    def _submit(self, job: bytes) -> tuple[Connection, bool]:
        """Return the connection on which the job was sent, and whether a worker had to be started for it."""
        if connection := self._send(job):
            return connection, False
        with _starting, FileLock(registry.runtime_folder() / "start.lock"):
            if connection := self._send(job):  # another thread or program was quicker
                return connection, False
            for record in self._workers():  # it does not answer, or its load was left by a program that was killed
                registry.stop(record)
            registry.make_room(self._model, weights.size(self._folder))
            log.info("Loading %s.", self._model)
            quantised.start(self._model, self._folder, self.identity)
            if connection := self._send(job):
                return connection, True
        raise WorkerStopped

    def _send(self, job: bytes) -> Connection | None:
        for record in self._workers():
            with suppress(FileNotFoundError, ConnectionError, EOFError, AuthenticationError):
                if record.address and (connection := Client(record.address)).poll(_CONNECT_TIMEOUT):
                    reset_after_fork(connection, lambda inherited: inherited.close())  # or closing would not cancel
                    answer_challenge(connection, record.key.encode())
                    deliver_challenge(connection, record.key.encode())
                    connection.send_bytes(job)
                    return connection
        return None

    def _workers(self) -> list[registry.Record]:
        return [record for record in registry.running() if record.identity == self.identity]


@contextmanager
def loading_errors(model: str) -> Iterator[None]:
    """Report whatever keeps a model from loading in one line."""
    try:
        yield
    except (Refused, TemplateError, OSError, ValueError, KeyError, RuntimeError) as error:
        raise ModelUnavailable(
            f"{model} cannot be loaded ({' '.join(str(error).split())[:200]}). "
            "Download it again, or name a text model that mistral.rs supports."
        ) from error


def unless_abandoned[T](
    work: Callable[[], T], abandoned: threading.Event | None, discard: Callable[[T], object] = lambda _: None
) -> T:
    """Wait for slow work on a thread of its own. If the caller gives up it goes on, since others may need it."""
    future = in_thread(work)
    try:
        while not wait([future], _POLL_INTERVAL).done:
            if abandoned and abandoned.is_set():
                raise Abandoned
    except BaseException:
        future.add_done_callback(lambda done: done.exception() or discard(done.result()))
        raise
    return future.result()


def _receive(connection: Connection, abandoned: threading.Event | None) -> Any:
    """Return the next message, or None if the worker has ended."""
    with suppress(OSError, EOFError):
        while not (abandoned and abandoned.is_set()):
            if connection.poll(_POLL_INTERVAL):
                return json.loads(connection.recv_bytes())
        raise Abandoned
    return None


def _piece(reply: dict[str, Any]) -> Piece:
    if "error" in reply:
        raise Refused(reply["error"])
    if "context" in reply:
        raise ContextOverflowError(
            f"The conversation has {reply['input_tokens']} tokens, and the model's context holds {reply['context']}"
        )
    repetition.watch(reply["text"])
    return Piece(**reply)


@cache
def _code_fingerprint() -> str:
    """Differs between interpreters, environments, and versions of this package's code."""
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr((sys.prefix, sys.version, version("handrail"), sources)).encode()).hexdigest()[:16]
