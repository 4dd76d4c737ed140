"""Sets up the server's own PostgreSQL and Redis in one folder, on loopback and with random passwords."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from handrail.base.errors import SetupError

DATA_VARIABLE = "HANDRAIL_SERVER_DATA"
"""Tells the workers where that folder is."""


@dataclass(frozen=True)
class Service:
    name: str
    url: str = field(repr=False)
    command: list[str]
    options: dict[str, Any]
    """For `Popen`."""
    is_ready: Callable[[], bool]
    stop_signal: signal.Signals


def postgres(folder: Path, connections: int) -> Service:
    import psycopg

    programs, home, (port, password) = _postgres_programs(), folder / "postgres", _credentials(folder, "postgres")
    options = {"cwd": "/", **_unprivileged()}
    if not (home / "data").exists():
        shutil.rmtree(home / "new", ignore_errors=True)
        home.mkdir(0o700, exist_ok=True)
        write_private(home / "password", password)
        for path in (home, home / "password") if "user" in options else ():
            os.chown(path, options["user"], options["group"])
        command = [str(programs / "initdb"), "-D", str(home / "new"), "-U", "handrail", "-E", "UTF8", "--locale=C"]
        command += ["--auth=scram-sha-256", f"--pwfile={home / 'password'}"]
        made = subprocess.run(command, capture_output=True, text=True, **options)
        (home / "password").unlink()
        if made.returncode:
            hint = " Under root it runs as nobody, who has to reach that folder." if "user" in options else ""
            raise SetupError(f"PostgreSQL could not be set up in {home}.{hint} {made.stderr.strip()}")
        (home / "new").rename(home / "data")  # so that an interrupted set-up starts over
    url = f"postgresql://handrail:{password}@127.0.0.1:{port}/postgres"

    def is_ready() -> bool:
        try:
            psycopg.connect(url, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    chosen = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": ""}
    chosen["max_connections"] = connections
    command = [str(programs / "postgres"), "-D", str(home / "data"), *(f"--{k}={v}" for k, v in chosen.items())]
    return Service("PostgreSQL", url, command, options, is_ready, signal.SIGINT)


def redis(folder: Path) -> Service:
    """Set up Redis without persistence: Aegra queues lost runs again from PostgreSQL."""
    if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
        raise SetupError("redis-server is not on the PATH. Install Redis, or name a running one in REDIS_URL.")
    port, password = _credentials(folder, "redis")
    # In a file, since every user can read a command line.
    write_private(folder / "redis.conf", f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n')

    def is_ready() -> bool:
        try:
            with socket.create_connection(("127.0.0.1", port), 5) as connection:
                connection.sendall(f"AUTH {password}\r\n".encode())
                return connection.recv(16).startswith(b"+OK")
        except OSError:
            return False

    url, command = f"redis://:{password}@127.0.0.1:{port}/0", [program, str(folder / "redis.conf")]
    return Service("Redis", url, command, {"cwd": folder}, is_ready, signal.SIGTERM)


def write_private(path: Path, text: str) -> None:
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


def _credentials(folder: Path, name: str) -> tuple[int, str]:
    """Return a service's port and password, which are chosen once and then saved."""
    if not (path := folder / f"{name}.json").exists():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            write_private(path, json.dumps({"port": probe.getsockname()[1], "password": secrets.token_hex(24)}))
    access = json.loads(path.read_text("utf-8"))
    return access["port"], access["password"]


def _postgres_programs() -> Path:
    """Return the folder of PostgreSQL's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin/initdb"), default=None)
    if not found:
        raise SetupError("initdb is not on the PATH. Install PostgreSQL, or name a running one in DATABASE_URL.")
    return Path(found).resolve().parent


def _unprivileged() -> dict[str, Any]:
    """Under root, return the `Popen` options that switch to nobody, since PostgreSQL refuses to run as root."""
    import pwd

    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
