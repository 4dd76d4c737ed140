"""A real PostgreSQL server on loopback.

with postgres_server() as server:
    url = server.database()  # a new, empty one
    server.restart()
"""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from support.processes import free_port, program, until

USER, PASSWORD = "handrail", "correct-horse-battery"
_NOBODY = 65534
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "max_connections": 200,
    "shared_buffers": "64MB",
    "fsync": "off",  # a test kills processes, never the machine
}


def postgres_program(name: str) -> str:
    """Debian keeps the server's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return str(debian[-1]) if debian and not shutil.which("postgres") else program(name)


class Postgres:
    """Its one user is a superuser, and needs a password."""

    def __init__(self, folder: Path, settings: dict[str, object]) -> None:
        self.port, self.log = free_port(), folder / "log"
        self._folder, self._settings = folder, _SETTINGS | {"port": self.port} | settings
        self._numbers = itertools.count(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._as = {"cwd": folder}
        (folder / "password").write_text(PASSWORD)
        if hasattr(os, "getuid") and os.getuid() == 0:  # as whom PostgreSQL refuses to run
            self._as |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, _NOBODY, _NOBODY)
        options = ["--no-sync", "--encoding=UTF8", "--locale=C", "--auth=scram-sha-256", "--pwfile=password"]
        command = [postgres_program("initdb"), *options, "--set=scram_iterations=1", f"--username={USER}", "data"]
        if b" 15." in subprocess.check_output([command[0], "--version"]):
            command.remove("--set=scram_iterations=1")  # which makes each login cheap, from version 16
        made = subprocess.run(command, capture_output=True, text=True, **self._as)
        assert not made.returncode, made.stderr

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def database(self, options: str = "") -> str:
        """The URL of a new, empty database. `options` are those of CREATE DATABASE."""
        name = f"test_{os.getpid()}_{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop(self, url: str) -> None:
        sql(self.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def start(self) -> None:
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with self.log.open("ab") as log:
            command = [postgres_program("postgres"), "-D", "data", *settings]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._as)
        until(self._answers)

    def stop(self, *, crash: bool = False) -> None:
        """Ends all sessions at once. After a `crash`, the next start recovers from the write-ahead log."""
        if process := self._process:
            self._process = None
            with suppress(psutil.NoSuchProcess):
                server = psutil.Process(process.pid)
                server.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
                server.wait(60)  # unlike Popen's, this works in a forked child too
            process.poll()

    def restart(self, *, crash: bool = False) -> None:
        self.stop(crash=crash)
        self.start()

    def _answers(self) -> bool:
        assert self._process and self._process.poll() is None, self.log.read_text()
        with suppress(psycopg.OperationalError):
            return bool(sql(self.url(), "SELECT 1"))
        return False


def sql(url: str, statement: str, values: object = None) -> list[tuple]:
    """Run and commit a statement on a connection of its own."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def postgres_server(**settings: object) -> Iterator[Postgres]:
    """Keywords are settings of the server."""
    with tempfile.TemporaryDirectory(prefix="handrail-postgres-") as folder:
        server = Postgres(Path(folder), settings)
        try:
            server.start()
            yield server
        finally:
            server.stop(crash=True)
