"""Starts PostgreSQL, Redis and Aegra's workers, keeps them running, and stops them in order."""

import json
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from handrail.base.errors import SetupError
from handrail.base.settings import Settings, data_folder
from handrail.server import processes, services, tokens
from handrail.server.loopback import AUTH_HINT, is_loopback

AEGRA_DEFAULTS = {
    "LANGGRAPH_MIN_POOL_SIZE": "2",
    "LANGGRAPH_MAX_POOL_SIZE": "10",
    # A dead worker's run starts again within about 20 seconds, and one that Redis has lost too.
    "LEASE_DURATION_SECONDS": "15",
    "HEARTBEAT_INTERVAL_SECONDS": "3",
    "REAPER_INTERVAL_SECONDS": "5",
    "STUCK_PENDING_THRESHOLD_SECONDS": "15",
    "BG_JOB_MAX_RETRIES": "10",
    "CRON_ENABLED": "false",  # a scheduled run would outlive its user's token
    "LOG_LEVEL": "WARNING",
    "ENV_MODE": "PRODUCTION",
}
"""Replaces those of Aegra's defaults that do not suit. The environment overrides it."""
_CONNECTIONS_PER_WORKER = 50
_OUR_AUTH = "handrail.server.auth:auth"
_log = logging.getLogger("handrail")


def launch(
    config: Path, host: str, port: int, workers: int, folder: Path | None, on_ready: Callable[[str], None]
) -> None:
    """Run the server until Ctrl-C or SIGTERM, and return when all its processes have stopped."""
    settings = Settings.load()
    check_exposure(config, host, settings)
    if sys.platform == "win32" or not find_spec("aegra_api"):
        raise SetupError("`serve` needs Linux or macOS, and Handrail's extra `server`.")
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, _interrupt)
        listener = stack.enter_context(_listen(host, port))
        shown = "127.0.0.1" if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{listener.getsockname()[1]}"
        environment = (
            AEGRA_DEFAULTS | {"SERVER_URL": url} | {name: value for name, value in os.environ.items() if value}
        )
        environment |= {"AEGRA_CONFIG": str(config.absolute()), "REDIS_BROKER_ENABLED": "true"}
        own: list[services.Service] = []
        if not environment.keys() >= {"DATABASE_URL", "REDIS_URL"}:
            folder = _lock_folder(folder or _default_folder(), stack)
            environment[services.DATA_VARIABLE] = str(folder)
            if "DATABASE_URL" not in environment:
                own.append(services.postgres(folder, _CONNECTIONS_PER_WORKER * (workers + 1)))
                environment["DATABASE_URL"] = own[-1].url
            if "REDIS_URL" not in environment:
                own.append(services.redis(folder))
                environment["REDIS_URL"] = own[-1].url
        if "store" not in settings.model_fields_set:
            environment["HANDRAIL_STORE"] = environment["DATABASE_URL"]
            if folder and own:
                file = folder / "handrail.toml"
                services.write_private(file, f"store = {json.dumps(environment['HANDRAIL_STORE'])}\n")
                _log.info("To read the server's store: handrail pending --config %s", file)
        running = _start([processes.ServiceProcess(service, folder) for service in own if folder], stack)
        running += _start([processes.Worker(number + 1, listener, environment) for number in range(workers)], stack)
        on_ready(url)
        _supervise(running)


def check_exposure(config: Path, host: str, settings: Settings) -> None:
    """Refuse a public address without authentication. Each worker checks again once that has loaded."""
    try:
        auth = (json.loads(config.read_text("utf-8")).get("auth") or {}).get("path")
    except (OSError, ValueError, AttributeError) as error:
        raise SetupError(f"{config} cannot be read as Aegra's settings, a JSON object: {error}.") from None
    if auth == _OUR_AUTH and settings.tokens:
        tokens.read(settings.tokens)
    elif auth in (None, _OUR_AUTH) and not is_loopback(host):
        missing = "" if auth else f' {config.name} also needs "auth": {{"path": "{_OUR_AUTH}"}}.'
        raise SetupError(
            f"Without authentication the server listens only on loopback, not on {host}. {AUTH_HINT}{missing}"
        )


def _interrupt(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a second Ctrl-C would leave processes behind
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _listen(host: str, port: int) -> socket.socket:
    """Open the socket that the workers share. It outlives them, so requests queue while one restarts."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def _default_folder() -> Path:
    """Return the data folder. Under root, PostgreSQL runs as a user who cannot enter root's home."""
    return data_folder() / "server" if os.geteuid() else Path("/var/lib/handrail")


def _lock_folder(folder: Path, stack: ExitStack) -> Path:
    folder = folder.expanduser().absolute()
    try:
        folder.mkdir(0o700 if os.geteuid() else 0o711, parents=True, exist_ok=True)
        stack.enter_context(FileLock(folder / "lock", timeout=0))
    except Timeout:
        raise SetupError(f"Another server is using {folder}. Stop it, or name another folder with --data.") from None
    except OSError as error:
        raise SetupError(f"{folder} cannot hold the server's data: {error.strerror}.") from None
    return folder


def _start(group: Sequence[processes.Process], stack: ExitStack) -> list[processes.Process]:
    started: list[processes.Process] = []
    stack.callback(processes.stop, started)
    for child in group:
        child.start()
        started.append(child)
    for child in group:
        while not child.is_ready():
            time.sleep(0.1)
    return list(started)


def _supervise(running: list[processes.Process]) -> None:
    while True:
        ended = [child for child in running if child.popen.poll() is not None]
        time.sleep(1)
        for child in ended:
            _log.warning("%s ended with status %s, and starts again.", child.name, child.popen.returncode)
            child.start()
