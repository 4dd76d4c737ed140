"""The transports to an MCP server: a child process, or HTTP. Each keeps diagnostics for error messages."""

import asyncio
import logging
import os
import secrets
import shutil
import signal
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import Any

import anyio
import httpx2
import psutil
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from handrail.base.background import in_thread
from handrail.base.errors import SetupError
from handrail.base.forks import close_after_fork
from handrail.base.secrets import redact
from handrail.base.text import clip, revealed
from handrail.tools.mcp.address import Address
from handrail.tools.mcp.oauth import LOGIN_HINT, http_client, stored_login

_MAX_EVENT_BYTES = 100_000_000
# The SDK passes on PATH, HOME and a few more. None of these holds a secret either.
_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
_ID_VARIABLE = "HANDRAIL_MCP_CHILD"
# A shell script that kills the server's process group once its stdin closes, which happens even if we get SIGKILL.
_WATCHDOG = f"read _; sleep 1; kill -{signal.SIGTERM:d} -$0 && sleep 2 && kill -9 -$0"
log = logging.getLogger("handrail.mcp")


class StdioTransport:
    def __init__(self, address: Address, name: str) -> None:
        self._address, self._name = address, name
        self._stderr_tail: deque[str] = deque(maxlen=4)
        self._stderr_reader: Future[None] | None = None

    async def diagnostics(self) -> str:
        """The end of what the server wrote to stderr."""
        if self._stderr_reader:
            await asyncio.wait([asyncio.wrap_future(self._stderr_reader)], timeout=0.3)
        return f"Its last output: {' | '.join(self._stderr_tail.copy())}" if self._stderr_tail else ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        address, child_id = self._address, secrets.token_hex(8)
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {**address.env, _ID_VARIABLE: child_id}
        program = await asyncio.wrap_future(in_thread(_find_program, address))
        parameters = StdioServerParameters(command=program, args=list(address.command[1:]), env=env, cwd=address.cwd)
        read_fd, write_fd = os.pipe()
        self._stderr_reader = in_thread(self._read_stderr, read_fd)
        with open(write_fd, "w") as errors:  # noqa: PTH123 (a descriptor)
            async with stdio_client(parameters, errors) as streams:
                errors.close()
                watchdog = in_thread(_start_watchdog, child_id)
                try:
                    with anyio.CancelScope(shield=True):
                        await asyncio.wrap_future(watchdog)
                    yield streams
                finally:
                    if stop_server := watchdog.result():
                        stop_server()

    def _read_stderr(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as lines:
            continued = False
            for part in iter(partial(lines.readline, 10_000), ""):
                # The rest of a long line is dropped: it could begin in the middle of a secret.
                line, continued = "" if continued else part.strip(), not part.endswith("\n")
                if line:
                    self._stderr_tail.append(line := revealed(clip(redact(line), 300)))
                    log.debug("%s: %s", self._name, line)


class HttpTransport:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._http_error = ""

    async def diagnostics(self) -> str:
        """The status of the latest reply, if that was a refusal. The SDK leaves it out of its errors."""
        return self._http_error

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url = self._address.url
        # A call has its own time limit, and a stream of notifications may be silent for days.
        options: dict[str, Any] = {
            "timeout": httpx2.Timeout(30, read=None),
            "event_hooks": {"response": [self._record_status]},
        }
        if self._address.oauth:
            options["auth"] = await stored_login(url, self._address.oauth)
        # It reads the certificates from disk.
        client = await asyncio.wrap_future(in_thread(http_client, headers=self._address.headers, **options))
        if self._address.sse:
            async with sse_client(
                url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=_MAX_EVENT_BYTES
            ) as streams:
                yield streams
            return
        async with (
            client,
            streamable_http_client(
                url, http_client=client, max_sse_event_size=_MAX_EVENT_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _record_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._address.sse:
            advice = f"{LOGIN_HINT}, or give its token in headers." if self._address.oauth else "Check its token."
            if response.status_code not in (401, 403):
                advice = 'Check its URL; an older server needs the transport "sse".' if response.is_client_error else ""
            self._http_error = f"It answered HTTP {response.status_code}. {advice}".strip() if response.is_error else ""


def _find_program(address: Address) -> str:
    """Find the program on the PATH, or among the scripts of this Python, whose environment may not be activated."""
    name = address.command[0]
    if not Path(address.cwd).is_dir():
        raise SetupError(f"its folder {address.cwd} does not exist")
    if "/" in name or os.sep in name:
        found = shutil.which(Path(address.cwd, name))
    else:
        path = address.env.get("PATH", os.environ.get("PATH", os.defpath))
        found = shutil.which(name, path=os.pathsep.join([path, str(Path(sys.executable).parent)]))
    if not found:
        raise SetupError(f"there is no program {name!r}. Install it, or give its full path")
    return str(Path(found).absolute())


def _start_watchdog(child_id: str) -> Callable[[], None] | None:
    """Return a function that ends the server and its children. On Windows the SDK's job object does that."""
    if sys.platform == "win32" or (group := _find_child(child_id)) is None:
        return None
    read_fd, write_fd = os.pipe()
    close = close_after_fork(write_fd)
    command, env = ["/bin/sh", "-c", _WATCHDOG, str(group)], {"PATH": "/bin:/usr/bin"}
    with suppress(OSError):  # an image without a shell
        in_thread(Popen(command, stdin=read_fd, stdout=DEVNULL, stderr=DEVNULL, env=env, start_new_session=True).wait)
    os.close(read_fd)
    return close


def _find_child(child_id: str) -> int | None:
    """Return the pid of the child with this id in its environment. The SDK does not say which process it started."""
    for _ in range(3):
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.environ().get(_ID_VARIABLE) == child_id:
                    return child.pid
        time.sleep(0.01)  # a launcher's environment cannot be read while it turns into the server
    return None
