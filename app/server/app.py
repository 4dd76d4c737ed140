"""What Handrail adds to Aegra, for `http.app` in aegra.json. Aegra puts its own routes into this app."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aegra_api.config import load_http_config
from aegra_api.core.auth_deps import require_auth
from aegra_api.core.database import db_manager
from aegra_api.settings import settings
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from handrail.base import errors
from handrail.base.background import off_loop
from handrail.base.secrets import describe, remember_password
from handrail.graph.hosting import deployment
from handrail.server import approval_routes
from handrail.server.loopback import refusal_reason
from handrail.server.startup_checks import authenticates, check_stores
from handrail.server.throttle import throttle_runs
from handrail.server.workspaces import set_up_workspaces

_STATUSES = {
    errors.NotFound: (404, "not_found"),
    errors.AlreadyDecided: (409, "conflict"),
    errors.InvalidDecision: (422, "validation_error"),
}


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    for url in (settings.db.database_url_sync, settings.redis.REDIS_URL):
        remember_password(url)
    deployment.thread_setup["server"] = settings.app.SERVER_URL
    await check_stores()
    if authenticates():
        set_up_workspaces()
    _withdraw_on_deletion()
    yield


class _LoopbackOnly:
    """Refuses remote requests on a server without authentication. By default Aegra listens on every interface."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._origins = ((load_http_config() or {}).get("cors") or {}).get("allow_origins", ())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and not authenticates():
            client, _ = scope.get("client") or (None, None)
            if refusal := refusal_reason(client, Headers(scope=scope), self._origins):
                app = JSONResponse({"error": "forbidden", "message": refusal}, 403)
        await app(scope, receive, send)


def _withdraw_on_deletion() -> None:
    """Withdraw a thread's approvals when Aegra deletes it. Aegra has no hook, so this wraps its checkpointer."""
    checkpointer = db_manager.get_checkpointer()
    delete = checkpointer.adelete_thread

    async def delete_and_withdraw(thread_id: str) -> None:
        for agent in deployment.agents.values():
            await off_loop(partial(approval_routes.withdraw, agent, thread_id))
        await delete(thread_id)

    checkpointer.adelete_thread = delete_and_withdraw


async def _refuse_disabled_crons(request: HTTPConnection) -> None:
    """Refuse a schedule while crons are off. Aegra would accept it, run it once, and never again."""
    if not settings.cron.CRON_ENABLED and request.scope["path"].endswith("/runs/crons"):
        await require_auth(request)
        raise HTTPException(404, "This server runs no schedules. CRON_ENABLED=true switches them on.")


def _error_response(request: Request, error: Exception) -> JSONResponse:
    """Return one of Handrail's errors in the form of Aegra's own."""
    for kind, (status, name) in _STATUSES.items():
        if isinstance(error, kind):
            return JSONResponse({"error": name, "message": str(error)}, status)
    logging.getLogger("handrail").error("%s", describe(error))
    return JSONResponse({"error": "service_unavailable", "message": "The store failed. Send the request again."}, 503)


_dependencies = [Depends(throttle_runs, scope="function"), Depends(_refuse_disabled_crons)]
app = FastAPI(title="Handrail", lifespan=_lifespan, dependencies=_dependencies)
app.include_router(approval_routes.router)
app.add_middleware(_LoopbackOnly)
for _kind in (*_STATUSES, errors.StoreError):
    app.add_exception_handler(_kind, _error_response)
