"""A mail assistant as a web service. Users talk to it, and staff approve its mails later. See docs/deployment.md.

    export HANDRAIL_STORE=postgresql://handrail:PASSWORD@localhost/handrail HANDRAIL_MODEL=ollama:qwen3
    export HANDRAIL_SMTP_URL=smtp://localhost:1025 HANDRAIL_MAIL_FROM=me@example.com
    export SERVICE_TOKENS='{"ann": "ANNS_TOKEN", "sam": "SAMS_TOKEN"}' SERVICE_STAFF=sam
    uvicorn service:app --app-dir examples --workers 4

    curl -N localhost:8000/threads -H "Authorization: Bearer ANNS_TOKEN" --json '{"text": "Mail pat@example.com hi"}'
    curl localhost:8000/approvals -H "Authorization: Bearer SAMS_TOKEN"
    curl -X POST localhost:8000/approvals/ID/approve -H "Authorization: Bearer SAMS_TOKEN"

It needs the `postgres` extra, fastapi and uvicorn. Make each token with `openssl rand -hex 16`, and replace `signed_in`
with your own authentication. The `Location` header names a new thread. Stalled threads are resumed every
SERVICE_SWEEP_SECONDS, which is 10 by default.
"""

import asyncio
import json
import logging
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Annotated, Any, Literal

from fastapi import Body, Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

import handrail
from handrail import Agent, HandrailError, Run
from handrail.tools import send_email

TOKENS: dict[str, str] = json.loads(os.environ["SERVICE_TOKENS"])  # each name's token
STAFF = [name.strip() for name in os.environ["SERVICE_STAFF"].split(",")]
SWEEP_SECONDS = float(os.environ.get("SERVICE_SWEEP_SECONDS", 10))

agent = Agent(tools=[send_email], name="mail")  # the model, store and mail server come from the settings
log = logging.getLogger("uvicorn.error")


async def signed_in(given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    """Put your own authentication here. A name must never come from the request's body."""
    for name, token in TOKENS.items():
        if secrets.compare_digest(token.encode(), given.credentials.encode()):
            return name
    raise HTTPException(401, "Send a valid token.")


User = Annotated[str, Depends(signed_in)]


async def of_staff(user: User) -> str:
    if user not in STAFF:
        raise HTTPException(403, "Only staff may do this.")
    return user


Staff = Annotated[str, Depends(of_staff)]
Text = Annotated[str, Body(embed=True, max_length=100_000)]
Limit = Annotated[int, Query(ge=1, le=200)]


async def sweep() -> None:
    """Go on where a dead worker left off. A mail that may have gone out comes back to the inbox as a question."""
    while True:
        with suppress(handrail.StoreError):
            for thread in await agent.astalled():
                try:
                    await agent.aresume(thread)
                except handrail.ThreadBusy:  # another worker was first
                    pass
                except Exception:
                    log.exception("Thread %s cannot go on.", thread)
        await asyncio.sleep(SWEEP_SECONDS)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    await agent.apending(limit=1)  # a store that cannot be used stops the start
    sweeping = asyncio.create_task(sweep())
    yield
    sweeping.cancel()
    await asyncio.wait([sweeping])


app = FastAPI(title="Mail assistant", lifespan=lifespan)


@app.post("/threads")
async def start(text: Text, user: User) -> StreamingResponse:
    return await answer(secrets.token_hex(16), text, user)


@app.post("/threads/{thread}/messages")
async def say(thread: str, text: Text, user: User) -> StreamingResponse:
    await agent.aget(thread, user=user)
    return await answer(thread, text, user)


@app.get("/threads")
async def threads(user: User, limit: Limit = 50, after: str | None = None) -> list[dict[str, Any]]:
    found = await agent.athreads(user=user, limit=limit, after=after)
    return [{"id": thread.id, "title": thread.title, "status": thread.status} for thread in found]


@app.get("/threads/{thread}")
async def read(thread: str, user: User) -> dict[str, Any]:
    return shown(await agent.aget(thread, user=user))


@app.post("/threads/{thread}/resume")
async def resume(thread: str, user: User) -> dict[str, Any]:
    await agent.aget(thread, user=user)
    return shown(await agent.aresume(thread))


@app.get("/approvals")
async def inbox(_: Staff, user: str | None = None, limit: Limit = 50, after: str | None = None) -> list[dict[str, Any]]:
    return [approval.to_dict() for approval in await agent.apending(user=user, limit=limit, after=after)]


@app.post("/approvals/{id}/{verdict}")
async def decide(
    id: str, verdict: Literal["approve", "reject", "happened", "not_happened"], staff: Staff
) -> dict[str, Any]:
    if (await agent.aapproval(id)).user == staff:
        raise HTTPException(403, "A colleague has to decide about your own mail.")
    run = await agent.adecide(id, {"type": verdict, "by": staff})
    return {"thread": run.thread, "status": run.status}


async def answer(thread: str, text: str, user: str) -> StreamingResponse:
    """Server-sent events: text, calls and their results, and last the run."""
    events = agent.astream(text, thread=thread, user=user)
    first = await anext(events)  # up to here, a refusal can still be an HTTP status

    async def lines() -> AsyncIterator[str]:
        async with aclosing(events):
            yield line(first)
            try:
                async for event in events:
                    yield line(event)
            except HandrailError as error:
                yield line({"type": "error", "detail": explained(error)[1]})

    return StreamingResponse(lines(), media_type="text/event-stream", headers={"Location": f"/threads/{thread}"})


def line(event: Any) -> str:
    return f"data: {json.dumps({'type': 'run', **shown(event)} if isinstance(event, Run) else event)}\n\n"


def shown(run: Run) -> dict[str, Any]:
    """`run.to_dict()` would also hand out the system prompt, and errors that name your servers."""
    if run.error:
        log.info("Thread %s: %s", run.thread, run.error)
    waiting = [{"id": approval.id, "preview": approval.preview} for approval in run.pending]
    return {"thread": run.thread, "status": run.status, "text": run.text, "waiting": waiting}


def explained(error: Exception) -> tuple[int, str]:
    match error:
        case handrail.NotFound() | handrail.WrongUser():
            return 404, "Not found."
        case handrail.AlreadyDecided() | handrail.ThreadWaiting():
            return 409, str(error)
        case handrail.ThreadBusy():
            return 409, "The thread is still at work. Try again in a moment."
        case handrail.UsageError() | handrail.InvalidDecision():
            return 422, str(error)
    log.error("%s", error)
    return 503, "The service is not available. Try again later."


@app.exception_handler(HandrailError)
async def refuse(request: Request, error: HandrailError) -> JSONResponse:
    status, detail = explained(error)
    return JSONResponse({"detail": detail}, status)
