"""The way to one MCP server: a child process, or HTTP. Each keeps what explains a failure."""

import asyncio
import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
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

_LARGEST_EVENT = 100_000_000
# The SDK passes on PATH, HOME and a few more. None of these holds a secret either.
_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
_MARK = "HANDRAIL_MCP_CHILD"
# Its input closes when we end, even by SIGKILL. Then it ends the server's process group.
_GUARD = f"read _; sleep 1; kill -{signal.SIGTERM:d} -$0 && sleep 2 && kill -9 -$0"
log = logging.getLogger("handrail.mcp")


class Process:
    def __init__(self, address: Address, name: str) -> None:
        self._address, self._name = address, name
        self._last: deque[str] = deque(maxlen=4)
        self._reading: Future[None] | None = None

    async def evidence(self) -> str:
        """The end of what the server wrote to stderr."""
        if self._reading:
            await asyncio.wait([asyncio.wrap_future(self._reading)], timeout=0.3)
        return f"Its last output: {' | '.join(self._last.copy())}" if self._last else ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        address, mark = self._address, secrets.token_hex(8)
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {**address.env, _MARK: mark}
        program = await asyncio.wrap_future(in_thread(_find, address))
        parameters = StdioServerParameters(command=program, args=list(address.command[1:]), env=env, cwd=address.cwd)
        reading, writing = os.pipe()
        self._reading = in_thread(self._read, reading)
        with open(writing, "w") as errors:  # noqa: PTH123 (a descriptor)
            async with stdio_client(parameters, errors) as streams:
                errors.close()
                guard = in_thread(_guard, mark)
                try:
                    with anyio.CancelScope(shield=True):
                        await asyncio.wrap_future(guard)
                    yield streams
                finally:
                    if close_lifeline := guard.result():
                        close_lifeline()

    def _read(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as lines:
            continued = False
            for part in iter(partial(lines.readline, 10_000), ""):
                # The rest of a long line is dropped: it could begin in the middle of a secret.
                line, continued = "" if continued else part.strip(), not part.endswith("\n")
                if line:
                    self._last.append(line := revealed(clip(redact(line), 300)))
                    log.debug("%s: %s", self._name, line)


class Http:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._refusal = ""

    async def evidence(self) -> str:
        """The status of the latest reply, if that was a refusal. The SDK leaves it out of its errors."""
        return self._refusal

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url = self._address.url
        # A call has its own time limit, and a stream of notifications may be silent for days.
        options: dict[str, Any] = {"timeout": httpx2.Timeout(30, read=None), "event_hooks": {"response": [self._note]}}
        # A proxy cannot reach this machine's servers, and would see their tokens.
        options["mounts"] = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))
        # It reads the certificates from disk.
        client = await asyncio.wrap_future(in_thread(httpx2.AsyncClient, headers=self._address.headers, **options))
        if self._address.sse:
            async with sse_client(
                url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=_LARGEST_EVENT
            ) as streams:
                yield streams
            return
        async with (
            client,
            streamable_http_client(
                url, http_client=client, max_sse_event_size=_LARGEST_EVENT, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._address.sse:
            advice = "Give its token in headers; a login in a browser is not supported."
            if response.status_code not in (401, 403):
                advice = 'Check its URL; an older server needs the transport "sse".' if response.is_client_error else ""
            self._refusal = f"It answered HTTP {response.status_code}. {advice}".strip() if response.is_error else ""


def _find(address: Address) -> str:
    """On the PATH, or else among the scripts of our own Python, whose environment need not be activated."""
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


def _guard(mark: str) -> Callable[[], None] | None:
    """Returns a function that ends the server and its children. On Windows the SDK's job object does."""
    if sys.platform == "win32" or (group := _child_with(mark)) is None:
        return None
    reading, writing = os.pipe()
    close = close_after_fork(writing)
    quiet: dict[str, Any] = {
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
        "env": {"PATH": "/bin:/usr/bin"},
    }
    with suppress(OSError):  # an image without a shell
        in_thread(
            subprocess.Popen(["/bin/sh", "-c", _GUARD, str(group)], stdin=reading, start_new_session=True, **quiet).wait
        )
    os.close(reading)
    return close


def _child_with(mark: str) -> int | None:
    """The SDK does not say which process it has started."""
    for _ in range(3):
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.environ().get(_MARK) == mark:
                    return child.pid
        time.sleep(0.01)  # a launcher's environment cannot be read while it turns into the server
    return None
