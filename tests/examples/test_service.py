"""examples/service.py with two real workers, PostgreSQL and SMTP; and what any async service needs of `Agent`."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import anyio
import httpx
import psutil
import pytest

from handrail import Agent, tool
from handrail.store import Store
from handrail.store.sqlite import SQLite
from handrail.testing import ScriptedModel, call
from support.chat_server import chat_server
from support.processes import ROOT, free_port, until
from support.smtp import smtp_server

NAMES = ("ann", "bob", "sam", "sue")
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def service(postgres, tmp_path_factory):
    folder, port, thinking = tmp_path_factory.mktemp("service"), free_port(), threading.Event()

    def reply(request):
        last = request["messages"][-1]
        if last["role"] == "user":
            return call("send_email", to="pat@example.com", subject=last["content"], body="Hello")
        if "slow" in request["messages"][-3]["content"]:
            thinking.wait(60)
        return "That is all done now."

    with ExitStack() as stack:
        box, model = stack.enter_context(smtp_server()), stack.enter_context(chat_server())
        model.turns, url = [reply] * 200, postgres.database()
        (folder / "config.toml").touch()
        settings = {
            "HANDRAIL_CONFIG": str(folder / "config.toml"),
            "HANDRAIL_MODEL": "openai:test",
            "HANDRAIL_STORE": url,
            "HANDRAIL_SMTP_URL": box.url,
            "HANDRAIL_MAIL_FROM": "me@example.com",
            "SERVICE_TOKENS": json.dumps({name: f"token-of-{name}" for name in NAMES}),
            "SERVICE_STAFF": "sam,sue",
            "SERVICE_SWEEP_SECONDS": "0.3",
        }
        ours = ("HANDRAIL_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        options = [f"--port={port}", "--workers=2", "--timeout-worker-healthcheck=120"]
        command = [sys.executable, "-m", "uvicorn", "service:app", f"--app-dir={ROOT / 'examples'}", *options]
        log = stack.enter_context((folder / "log").open("w"))
        uvicorn = stack.enter_context(
            subprocess.Popen(command, env=environment | model.env | settings, stdout=log, stderr=log, cwd=folder)
        )
        stack.callback(end, psutil.Process(uvicorn.pid))
        until(
            lambda: time.sleep(0.1) or (folder / "log").read_text().count("startup complete") == 2 or uvicorn.poll(),
            120,
        )
        assert uvicorn.poll() is None, (folder / "log").read_text()
        limits = httpx.Limits(max_keepalive_connections=0)  # so that any worker may get any request
        address = {"base_url": f"http://127.0.0.1:{port}", "timeout": 120, "trust_env": False, "limits": limits}
        clients = {
            name: stack.enter_context(httpx.Client(headers={"Authorization": f"Bearer token-of-{name}"}, **address))
            for name in (*NAMES, "nobody")
        }
        yield SimpleNamespace(box=box, store=Store(url), thinking=thinking, uvicorn=uvicorn, **clients)
        assert not re.search("Traceback|ERROR", (folder / "log").read_text())


def end(process):
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def ask(client, text, path="/threads"):
    response = client.post(path, json={"text": text}).raise_for_status()
    return [json.loads(line.removeprefix("data: ")) for line in response.text.splitlines() if line]


def times_sent(service, subject):
    return [message["Subject"] for message in service.box.messages].count(subject)


@slow
def test_each_mail_is_sent_once_although_two_of_the_staff_approve_it_at_once(service):
    subjects = [f"twice {number}" for number in range(10)]
    with ThreadPoolExecutor(20) as pool:
        streams = list(pool.map(lambda subject: ask(service.ann, subject), subjects))
        assert {tuple(event["type"] for event in events) for events in streams} == {("call", "run")}
        assert not any(times_sent(service, subject) for subject in subjects)
        first = service.sam.get("/approvals", params={"user": "ann", "limit": 6}).json()
        rest = service.sam.get("/approvals", params={"user": "ann", "after": first[-1]["id"]}).json()
        clicks = [(staff, q["id"]) for q in first + rest for staff in (service.sam, service.sue)]
        answers = list(pool.map(lambda click: click[0].post(f"/approvals/{click[1]}/approve"), clicks))
    assert (len(first), [times_sent(service, subject) for subject in subjects]) == (6, [1] * 10)
    for sams, sues in zip(answers[::2], answers[1::2], strict=True):
        winner, loser = ("sam", sues) if sams.is_success else ("sue", sams)
        assert ({sams.status_code, sues.status_code}, f"approved by {winner}" in loser.text) == ({200, 409}, True)
    assert service.ann.get(f"/threads/{streams[0][-1]['thread']}").json()["text"] == "That is all done now."


@slow
def test_a_user_reaches_only_their_own_threads_and_approves_nothing(service):
    run = ask(service.sue, "private")[-1]
    path, approval = f"/threads/{run['thread']}", f"/approvals/{run['waiting'][0]['id']}"
    tries = [
        service.bob.get(path),
        service.bob.get("/threads/%00"),
        service.bob.post(f"{path}/messages", json={"text": "mine"}),
        service.bob.post(f"{path}/resume"),
        service.bob.get("/approvals"),
        service.bob.post(f"{approval}/approve"),
        service.sue.post(f"{approval}/approve"),
        service.nobody.get(path),
        service.sue.post(f"{path}/messages", json={"text": "and another"}),
        service.sue.post("/threads", json={"text": " "}),
    ]
    assert [response.status_code for response in tries] == [404, 422, 404, 404, 403, 403, 403, 401, 409, 422]
    listed = [[thread["id"] for thread in user.get("/threads").json()] for user in (service.sue, service.bob)]
    assert (listed[0], run["thread"] in listed[1]) == ([run["thread"]], False)
    assert (service.sam.post(f"{approval}/reject").json()["status"], times_sent(service, "private")) == ("done", 0)


@slow
def test_a_client_that_leaves_in_the_middle_of_a_stream_can_resume(service):
    waived = Agent("openai:test", [tool_of(service)], name="mail", store=service.store).allow("send_email", user="bob")
    with service.bob.stream("POST", "/threads", json={"text": "slow"}) as response:
        path = response.headers["Location"]
        assert any('"result"' in line for line in response.iter_lines())
    until(lambda: service.bob.get("/threads").json()[0]["status"] == "stopped")
    service.thinking.set()
    service.store.permissions.revoke(waived.id, None)
    assert (service.bob.post(f"{path}/resume").json()["status"], times_sent(service, "slow")) == ("done", 1)


def tool_of(service):
    from handrail.tools import send_email

    return send_email.using(smtp_url=service.box.url, mail_from="me@example.com")


@slow
def test_a_mail_whose_worker_is_killed_comes_back_to_the_inbox_as_unknown(service, monkeypatch):
    run = ask(service.bob, "killed")[-1]

    def kill(step):
        if step == "DATA":
            ((pid,),) = service.store.database.query("SELECT pid FROM handrail_leases WHERE call <> ''")
            next(child for child in psutil.Process(service.uvicorn.pid).children() if child.pid == pid).kill()

    monkeypatch.setattr(service.box, "on_step", kill)
    with pytest.raises(httpx.TransportError):
        service.sam.post(f"/approvals/{run['waiting'][0]['id']}/approve")
    (question,) = until(lambda: time.sleep(0.1) or service.sam.get("/approvals", params={"user": "bob"}).json())
    assert (question["unknown"], question["thread"]) == (True, run["thread"])
    settled = service.sue.post(f"/approvals/{question['id']}/happened").json()
    assert (settled["status"], times_sent(service, "killed")) == ("done", 1)


def test_no_async_method_uses_the_store_on_the_event_loop(shop, monkeypatch):
    threads = set()
    for name in ("query", "change", "transaction"):
        method = getattr(SQLite, name)
        noting = lambda *a, method=method, **k: threads.add(threading.current_thread()) or method(*a, **k)  # noqa: E731
        monkeypatch.setattr(SQLite, name, noting)
    agent = Agent(ScriptedModel(call("refund", order="A", eur=1), "ok", "ok"), shop.tools)

    async def use():
        [_ async for _ in agent.astream("go", thread="t", user="u")]
        await agent.aapprove((await agent.aapproval((await agent.apending())[0].id)).id, {"eur": 2})
        await agent.arun("again", thread="t")
        await asyncio.gather(agent.aget("t", user="u"), agent.athreads(), agent.astalled(), agent.arecord())
        await agent.aresume("t")
        await agent.adelete("t", user="u")

    asyncio.run(use())
    assert threads and threading.current_thread() not in threads


def test_a_stream_that_anyio_cancels_waits_quietly_for_its_write(monkeypatch):
    waits, wait, scopes = [], asyncio.wait, []
    monkeypatch.setattr(asyncio, "wait", lambda *given, **options: waits.append(1) or wait(*given, **options))

    async def send():
        scopes[0].cancel()
        await asyncio.sleep(0.1)
        return "receipt"

    async def serve():
        with anyio.CancelScope() as scope:
            scopes.append(scope)
            [_ async for _ in agent.astream("go", thread="t")]

    agent = Agent(ScriptedModel(call("send")), [tool(send, description="Sends.")], allow=["send"])
    asyncio.run(serve())
    assert (agent.get("t").calls[0].result, len(waits) < 50) == ("receipt", True)
