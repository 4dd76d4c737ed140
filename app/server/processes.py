"""The child processes of `handrail serve`: PostgreSQL, Redis and the workers."""

import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from handrail.base.errors import SetupError
from handrail.server.services import Service
from handrail.server.worker import READY

_STOP_SECONDS = 60


class Process(ABC):
    name: str
    stop_signal = signal.SIGTERM
    popen: subprocess.Popen[bytes]

    @abstractmethod
    def start(self) -> None:
        """Start it in a new session, so that Ctrl-C does not stop the database before the workers."""

    @abstractmethod
    def is_ready(self) -> bool:
        """Return whether it takes requests yet. Raises `SetupError` if it has exited."""


class ServiceProcess(Process):
    def __init__(self, service: Service, folder: Path) -> None:
        self.name, self.stop_signal, self._service = service.name, service.stop_signal, service
        self._log = folder / f"{service.name.lower()}.log"
        self._pid = self._log.with_suffix(".pid")
        if self._pid.exists() and service.is_ready():
            pid = self._pid.read_text("ascii")
            raise SetupError(f"{self.name} still runs from a server that was killed. End it with: kill -INT {pid}")

    def start(self) -> None:
        self._log.touch(0o600)
        with self._log.open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.popen = subprocess.Popen(
                self._service.command, start_new_session=True, **self._service.options | streams
            )
        self._pid.write_text(str(self.popen.pid), "ascii")

    def is_ready(self) -> bool:
        if self.popen.poll() is not None:
            last = " ".join(self._log.read_text("utf-8", "replace").splitlines()[-3:])
            raise SetupError(f"{self.name} did not start. {self._log} ends with: {last}")
        return self._service.is_ready()


class Worker(Process):
    def __init__(self, number: int, listener: socket.socket, environment: Mapping[str, str]) -> None:
        self.name, self._listener, self._environment = f"Worker {number}", listener, environment
        self._channel: socket.socket | None = None

    def start(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(False)
        with theirs:
            given = [self._listener.fileno(), theirs.fileno()]
            # -P: a user's own `tokens.py` or `redis.py` in the working folder must not replace a library.
            command = [sys.executable, "-P", "-m", "handrail.server.worker", *map(str, given)]
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, env=self._environment, pass_fds=given, start_new_session=True
            )

    def is_ready(self) -> bool:
        try:
            reply = self._channel.recv(4096).decode(errors="replace") if self._channel else ""
        except BlockingIOError:
            return False
        if not reply.startswith(READY):
            raise SetupError(reply or f"{self.name} ended before it was ready.")
        return True


def stop(children: list[Process]) -> None:
    """Stop the processes in parallel, and kill any that takes too long."""
    for child in children:
        child.popen.send_signal(child.stop_signal)
    deadline = time.monotonic() + _STOP_SECONDS
    for child in children:
        try:
            child.popen.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            child.popen.kill()
            child.popen.wait()
