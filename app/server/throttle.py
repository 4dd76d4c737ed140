"""Limits concurrent requests that start a run, so that they cannot exhaust Aegra's connection pool.

While Aegra waits for a busy thread to ask, it holds one connection and needs a second. Once such requests hold them
all, the worker stands still for 30 seconds, and loses its runs.
"""

import asyncio
import re
from collections.abc import AsyncIterator

from aegra_api.core.auth_deps import require_auth
from aegra_api.settings import settings
from starlette.requests import HTTPConnection

from handrail.graph.hosting import aegra, deployment

_STARTS_RUN = re.compile("/threads/[^/]+/(runs|runs/wait|runs/stream|commands)$")
_slots = asyncio.Semaphore(max((settings.pool.SQLALCHEMY_POOL_SIZE + settings.pool.SQLALCHEMY_MAX_OVERFLOW) // 2, 1))


async def throttle_runs(request: HTTPConnection) -> AsyncIterator[None]:
    if request.scope.get("method") != "POST" or not _STARTS_RUN.search(request.scope["path"]):
        yield
        return
    aegra.arrival.set(deployment.now())
    await require_auth(request)  # an unauthenticated request takes no slot
    async with _slots:
        yield
