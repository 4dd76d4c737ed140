"""One worker of `handrail serve`: Aegra's app, on the socket that all workers share."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from handrail.base.errors import HandrailError, SetupError
from handrail.base.secrets import describe

READY = "ready"
_STARTUP_LOCK_ID = 0x48616E6472616932
_DRAIN_SECONDS = 10
"""How long a stopping worker keeps open requests, such as streams. Aegra then waits for its runs."""


async def serve(listener: socket.socket, launcher: socket.socket) -> None:
    import uvicorn
    from aegra_api.main import app

    from handrail.server.app import app as ours

    if app is not ours:
        raise SetupError('aegra.json needs "http": {"app": "handrail.server.app:app"}.')
    config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=_DRAIN_SECONDS)
    server = uvicorn.Server(config)

    def stop(*_: object) -> None:
        asyncio.get_running_loop().remove_reader(launcher)
        server.should_exit = True

    async with AsyncExitStack() as running:
        async with _startup_lock():
            await running.enter_async_context(app.router.lifespan_context(app))
        signal.signal(signal.SIGTERM, stop)  # uvicorn passes the signal on, which would cut Aegra's shutdown short
        launcher.sendall(READY.encode())
        asyncio.get_running_loop().add_reader(launcher, stop)  # the launcher sends nothing, so readable means exited
        await server.serve([listener])


@asynccontextmanager
async def _startup_lock() -> AsyncIterator[None]:
    """Let one worker start at a time. On an empty database, each would try to create Aegra's tables."""
    import psycopg
    from aegra_api.settings import settings

    async with await psycopg.AsyncConnection.connect(settings.db.database_url_sync, autocommit=True) as connection:
        # Waiting inside PostgreSQL would block the holder's CREATE INDEX CONCURRENTLY.
        while await (await connection.execute("SELECT pg_try_advisory_lock(%s)", [_STARTUP_LOCK_ID])).fetchone() != (
            True,
        ):
            await asyncio.sleep(0.1)
        yield


def main() -> None:
    listener, launcher = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    for each in (listener, launcher):  # a tool's subprocess must not keep them open
        each.set_inheritable(False)
    try:
        asyncio.run(serve(listener, launcher))
    except Exception as error:
        with suppress(OSError):
            launcher.sendall((str(error) if isinstance(error, HandrailError) else describe(error)).encode()[:4000])
        if not isinstance(error, HandrailError):
            raise
        sys.exit(1)


if __name__ == "__main__":
    main()
