"""A forked child neither uses nor ends what its parent holds."""

import asyncio
import os
import subprocess
import sys
import threading
from contextlib import ExitStack

import httpx
import httpx2
import pytest
import urllib3
from langchain_anthropic import ChatAnthropic
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from handrail import Agent, ThreadBusy, ToolError, tool
from handrail.base.background import block_on
from handrail.base.forks import Lock, close_after_fork, disown_after_fork
from handrail.store import Store
from handrail.testing import ScriptedModel, call
from handrail.tools import run_python
from support import chat_server
from support.documents import pdf
from support.mcp_servers import Stage
from support.processes import Child, needs_fork

pytestmark = needs_fork


@pytest.fixture
def ports(server, monkeypatch):
    """The client's port in each request that the model server has answered."""
    seen, send = [], chat_server.Handler.send_response

    def noting(handler, *args):
        if handler.path != "/api/show":
            seen.append(handler.client_address[1])
        send(handler, *args)

    monkeypatch.setattr(chat_server.Handler, "send_response", noting)
    return seen


def chat_openai():
    return ChatOpenAI(model="test", api_key="key-for-the-stand-in")


def chat_ollama():
    return ChatOllama(model="test")


def chat_anthropic():
    return ChatAnthropic(model="test")


def assert_only_the_parent_keeps_its_connection(request, ports, in_child=None):
    request()
    before = ports[-1]
    Child(in_child or request).result()
    childs = ports[-1]
    request()
    assert childs != before == ports[-1]


@pytest.mark.parametrize("how", ["sync", "async"])
@pytest.mark.parametrize(
    "model", ["openai:test", "ollama:test", "anthropic:test", chat_openai, chat_ollama, chat_anthropic]
)
def test_a_child_has_its_own_connection_to_the_model(server, ports, model, how):
    server.turns += ["Hello."] * 3
    agent = Agent(model if isinstance(model, str) else model())

    def request():
        assert (agent.run("Hi") if how == "sync" else block_on(agent.arun("Hi"))).text == "Hello."

    assert_only_the_parent_keeps_its_connection(request, ports)


def test_a_model_made_in_the_child_does_not_get_langchains_cached_connection(server, ports):
    server.turns += ["Hello."] * 3
    assert_only_the_parent_keeps_its_connection(
        lambda: chat_openai().invoke("Hi"), ports, lambda: Agent(chat_openai()).run("Hi").text
    )


@pytest.mark.parametrize("make", [httpx.Client, httpx2.Client, urllib3.PoolManager])
def test_a_grandchild_has_its_own_connection_too(server, ports, make):
    def request():
        client.request("GET", f"http://127.0.0.1:{server.server_port}/api/tags")

    def child():
        request()
        Child(request).result()
        request()

    with make() as client:
        request()
        Child(child).result()
        request()
    assert len(set(ports)) == 3 and ports == [*ports[:3], ports[1], ports[0]]


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_closing_an_inherited_client_leaves_the_parents_connection_open(server, ports, library):
    client, url = library.AsyncClient(), f"http://127.0.0.1:{server.server_port}/api/tags"
    block_on(client.get(url))
    Child(lambda: asyncio.run(client.aclose())).result()
    block_on(client.get(url))
    block_on(client.aclose())
    assert ports[0] == ports[1]


def test_a_lock_that_is_held_is_free_in_the_child():
    def take():
        with lock:
            return True

    with (lock := Lock()):
        assert Child(take).result()


def test_a_child_that_leaves_a_leases_block_does_not_release_it(each_store):
    store = Store(each_store)
    with ExitStack() as held:
        held.enter_context(store.leases.hold("t"))
        Child(held.close).result()
        assert store.leases.is_held("t")


def test_a_child_can_drop_a_stream_that_the_parent_is_reading(each_store):
    release = threading.Event()

    @tool(risk="read")
    def look() -> str:
        """Look."""
        return str(release.wait(60))

    def child():
        stream.close()
        with pytest.raises(ThreadBusy):
            agent.run("next", thread="t")

    agent = Agent(ScriptedModel([call("look"), "Seen."]), [look])
    next(stream := agent.stream("go", thread="t"))
    Child(child).result()
    release.set()
    assert list(stream)[-1].text == "Seen."


def test_a_child_can_neither_write_to_nor_kill_a_worker():
    def child():
        os.write(worker.stdin.fileno(), b"child")
        worker.kill()

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        disown_after_fork(worker)
        Child(child).result()
        with Child(threading.Event().wait):  # nor does it keep the worker's input open
            assert worker.communicate(b"parent", timeout=30)[0] == b"parent"


def test_a_child_does_not_keep_a_lifeline_open():
    reading, writing = os.pipe()
    close = close_after_fork(writing)
    with Child(threading.Event().wait), open(reading, "rb") as pipe:  # noqa: PTH123 (a descriptor)
        close()
        assert pipe.read() == b""


def test_the_sandbox_works_in_the_child_of_a_parent_that_has_used_it(tmp_path):
    def work():
        with pytest.raises(ToolError, match="ZeroDivisionError"):
            run("1 / 0")
        return run("print(open('a.txt').read())")

    (tmp_path / "a.txt").write_text("walrus")
    run = run_python.using(workspace=tmp_path)
    assert [work(), Child(work).result(), work()] == ["walrus"] * 3


PROGRAM = """
import gc, os, sqlite3, sys
from handrail import Agent, tools
from handrail.testing import ScriptedModel, call

sqlite3.connect("shop.db").execute("CREATE TABLE orders (id)")
calls = [
    call("look"), call("read_file", path="a.pdf"), call("search_documents", query="walrus"),
    call("query_database", sql="SELECT count(*) FROM orders"),
]
own = [tools.read_file, tools.search_documents, tools.query_database]
agent = Agent(ScriptedModel([*calls, "Done."] * 3), [*own, tools.mcp(sys.argv[1:], risk="read")])

def work():
    run = agent.run("go", on_approval=lambda _: True)
    assert [each.status for each in run.calls] == ["done"] * len(calls), run.calls

work()
if not (pid := os.fork()):
    work()
    del agent
    gc.collect()
    sys.exit()
assert os.waitpid(pid, 0)[1] == 0
work()
"""


@pytest.mark.slow
def test_the_parents_tools_work_on_after_a_child_has_used_them_and_exited(each_store, tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    (folder / "a.pdf").write_bytes(pdf("The walrus"))
    monkeypatch.setenv("HANDRAIL_DATABASE_URL", "sqlite:///shop.db")
    with Stage(tmp_path / "server") as stage:
        subprocess.run([sys.executable, "-c", PROGRAM, *stage.command], cwd=folder, check=True, timeout=40)
        assert len(stage.log("start")) == 2
