"""The processes of `handrail serve`: each is started, started again if it dies, and stopped."""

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


class Part(ABC):
    name: str
    stop_with = signal.SIGTERM
    process: subprocess.Popen[bytes]

    @abstractmethod
    def start(self) -> None:
        """In a session of its own: Ctrl-C must not stop the database before the workers."""

    @abstractmethod
    def is_ready(self) -> bool:
        """Raises `SetupError` if it has ended instead."""


class ServicePart(Part):
    def __init__(self, service: Service, folder: Path) -> None:
        self.name, self.stop_with, self._service = service.name, service.stop_with, service
        self._log = folder / f"{service.name.lower()}.log"
        self._pid = self._log.with_suffix(".pid")
        if self._pid.exists() and service.is_ready():
            pid = self._pid.read_text("ascii")
            raise SetupError(f"{self.name} still runs from a server that was killed. End it with: kill -INT {pid}")

    def start(self) -> None:
        self._log.touch(0o600)
        with self._log.open("ab") as log:
            streams: dict[str, Any] = {
                "stdin": subprocess.DEVNULL,
                "stdout": log,
                "stderr": log,
                "start_new_session": True,
            }
            self.process = subprocess.Popen(self._service.command, **self._service.options | streams)
        self._pid.write_text(str(self.process.pid), "ascii")

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            last = " ".join(self._log.read_text("utf-8", "replace").splitlines()[-3:])
            raise SetupError(f"{self.name} did not start. {self._log} ends with: {last}")
        return self._service.is_ready()


class Worker(Part):
    def __init__(self, number: int, listener: socket.socket, environment: Mapping[str, str]) -> None:
        self.name, self._listener, self._environment = f"Worker {number}", listener, environment
        self._line: socket.socket | None = None

    def start(self) -> None:
        if self._line:
            self._line.close()
        self._line, theirs = socket.socketpair()
        self._line.setblocking(False)
        with theirs:
            given = [self._listener.fileno(), theirs.fileno()]
            # -P: a user's own `tokens.py` or `redis.py` in the working folder must not replace a library.
            command = [sys.executable, "-P", "-m", "handrail.server.worker", *map(str, given)]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, env=self._environment, pass_fds=given, start_new_session=True
            )

    def is_ready(self) -> bool:
        try:
            said = self._line.recv(4096).decode(errors="replace") if self._line else ""
        except BlockingIOError:
            return False
        if not said.startswith(READY):
            raise SetupError(said or f"{self.name} ended before it was ready.")
        return True


def stop(parts: list[Part]) -> None:
    """Side by side. One that takes too long is killed."""
    for part in parts:
        part.process.send_signal(part.stop_with)
    deadline = time.monotonic() + _STOP_SECONDS
    for part in parts:
        try:
            part.process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            part.process.kill()
            part.process.wait()
