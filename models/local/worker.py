"""The process that holds a model's weights for all programs of one user. `launch.py` starts it.

A process of its own keeps the model warm between commands. mistralrs also keeps the interpreter's lock while it loads,
logs to the terminal, and takes its process down when memory runs out.

Each connection carries one request and the pieces of its reply, as JSON. Closing it cancels the request.
"""

import json
import os
import queue
import secrets
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

import psutil

from handrail.models.local.registry import Record, State
from handrail.models.local.runner import CacheFull, Reply, Runner

_POLL_INTERVAL = 0.2
_GRACE = 10
"""Seconds to wait for a client to connect or to hang up, and for the library to drop a cancelled request."""
_MAX_SOCKET_PATH = 100
"""Bytes. Systems allow 104 or 108."""


@dataclass
class Job:
    request: dict[str, Any]
    keep_alive: float
    pid: int
    """The client's."""
    replies: queue.SimpleQueue[Reply] = field(default_factory=queue.SimpleQueue)
    """Unbounded, so that a client which stops reading holds up no other."""
    client_gone: threading.Event = field(default_factory=threading.Event)
    running: threading.Lock = field(default_factory=threading.Lock)


class Worker:
    def __init__(self, folder: Path, record: Record, runner: Runner) -> None:
        self._folder, self._record, self._runner = folder, record, runner
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._until = time.time() + _GRACE
        self._clients: set[psutil.Process] = set()
        """Those with a `keep_alive` of 0, which keep the worker until they exit."""

        socket = folder / f"{record.pid}.sock"
        socket.unlink(missing_ok=True)
        # Without an address, the listener makes a named pipe on Windows, and elsewhere a private folder in /tmp.
        fits = sys.platform != "win32" and len(bytes(socket)) <= _MAX_SOCKET_PATH
        listener = Listener(str(socket) if fits else None, backlog=128)
        record.address, record.key, record.state = str(listener.address), secrets.token_hex(), "busy"
        record.save(folder)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def serve(self) -> None:
        """Answer requests in order, until the worker is no longer wanted or its cache is full."""
        answered = None
        with suppress(CacheFull):  # the clients that wait start a new worker
            while job := self._next_job():
                self._answer(job)
                answered = job
        if answered:
            answered.client_gone.wait(_GRACE)

    def _next_job(self) -> Job | None:
        while True:
            with suppress(queue.Empty):
                return self._jobs.get(timeout=_POLL_INTERVAL)
            self._clients = set(filter(_is_alive, self._clients))
            is_wanted = self._clients or time.time() < self._until
            if not is_wanted or not self._record.path(self._folder).exists():  # a logout removes the folder
                return None
            self._publish("idle")

    def _answer(self, job: Job) -> None:
        if not job.keep_alive:
            with suppress(psutil.Error):
                self._clients.add(psutil.Process(job.pid))
        self._publish("busy")
        try:
            with job.running, closing(self._runner.generate(**job.request)) as pieces:
                while not job.client_gone.is_set() and (piece := next(pieces, None)):
                    if piece.get("finish") and self._jobs.empty():  # before the client can look for free memory
                        self._until = time.time() + job.keep_alive
                        self._publish("idle")
                    job.replies.put(piece)
        except CacheFull:
            raise
        except BaseException as error:  # a panic in Rust is no `Exception`
            job.replies.put({"error": str(error)})
        self._until = time.time() + job.keep_alive

    def _publish(self, state: State) -> None:
        until = self._until if state == "idle" and not self._clients else None
        if (state, until) != (self._record.state, self._record.until):
            with suppress(OSError):
                self._record.state, self._record.until = state, until
                self._record.save(self._folder)

    def _accept(self, listener: Listener) -> None:
        while True:
            try:
                threading.Thread(target=self._talk, args=(listener.accept(),), daemon=True).start()
            except OSError:  # out of file descriptors, until some clients have been answered
                time.sleep(_POLL_INTERVAL)

    def _talk(self, connection: Connection) -> None:
        job = None
        with connection, suppress(OSError, EOFError, AuthenticationError):
            deliver_challenge(connection, key := self._record.key.encode())
            answer_challenge(connection, key)
            self._jobs.put(job := Job(**json.loads(connection.recv_bytes())))
            while not connection.poll():
                with suppress(queue.Empty):
                    connection.send_bytes(json.dumps(job.replies.get(timeout=_POLL_INTERVAL)).encode())
        if job:
            job.client_gone.set()
            # The library cannot be stopped while it reads a prompt, which can take minutes.
            if not job.running.acquire(timeout=_GRACE):
                os._exit(0)
            job.running.release()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    """Read what to load from stdin, report on stdout whether that worked, and then let go of both."""
    folder, task = Path(sys.argv[1]), json.loads(sys.stdin.readline())
    worker, problem = None, None
    with os.fdopen(os.dup(1), "w") as report:
        for descriptor in (0, 1):
            os.dup2(2, descriptor)  # the null device
        try:
            (record := Record(os.getpid(), task["model"], task["identity"])).save(folder)
            runner = Runner(folder, **task["weights"])
            worker = Worker(folder, record, runner) if task["serve"] else None
        except BaseException as error:
            problem = str(error) or repr(error)
        print(json.dumps(problem), file=report)
    if worker:
        worker.serve()


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # the library's threads would delay the exit
