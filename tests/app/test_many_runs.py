"""Many `arun` at once share a few threads, and none of them can hold up the others."""

import asyncio
import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail import Agent, tool
from handrail.base import admission, threads
from handrail.testing import ScriptedModel, call
from support.processes import until

SIZES = [70, pytest.param(1000, marks=pytest.mark.slow)]


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


def model_that_calls(*names):
    """In every thread, it calls these tools one after another with the user's text, and repeats the last result."""

    def reply(messages):
        done = sum(message.type == "tool" for message in messages)
        text = next(message.text for message in messages if message.type == "human")
        return call(names[done], task=text) if done < len(names) else messages[-1].text

    return ScriptedModel([reply] * 5000)


async def run_all(agent, count, **options):
    runs = await asyncio.wait_for(asyncio.gather(*(agent.arun(str(n), **options) for n in range(count))), 600)
    return [run.error or run.text for run in runs]


@pytest.fixture
def most_threads(monkeypatch):
    """Returns the most threads that there have been, besides those from before the test."""
    monkeypatch.setattr(threads, "_idle", [])
    monkeypatch.setattr(threads, "HUNG_TICKS", 10**6)  # on a busy machine, any job can seem to hang
    before, counts, start = set(threading.enumerate()), [0], threading.Thread.start
    monkeypatch.setattr(
        threading.Thread, "start", lambda self: (start(self), counts.append(len(set(threading.enumerate()) - before)))
    )
    return lambda: max(counts)


@pytest.fixture
def small_pools(monkeypatch):
    monkeypatch.setattr(threads.OWN_WORK, "_size", 1)
    monkeypatch.setattr(threads.SYNC_TOOLS, "_size", 1)
    monkeypatch.setattr(threads, "HUNG_TICKS", 2)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
@on_a_loop
async def test_runs_with_a_read_and_an_approved_write_take_at_most_64_threads(
    tmp_path, most_threads, asynchronous, count
):
    sent, everyone = [], asyncio.Barrier(count)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4))  # LangChain's, sized by the machine

    def look(task: str) -> str:
        time.sleep(0.05)
        return task

    def send(task: str) -> str:
        sent.append(task)
        return f"sent {task}"

    def together(function):
        """Makes an async function that ends only once every run is in it."""

        async def wait(task: str):
            await everyone.wait()
            return function(task)

        return wait if asynchronous else function

    tools = [
        tool(together(str if asynchronous else look), name="look", description="Look.", risk="read", timeout=600),
        tool(together(send), name="send", description="Send.", timeout=600),
    ]
    agent = Agent(model_that_calls("look", "send"), tools, store=tmp_path / "store.db")
    texts = await run_all(agent, count, on_approval=together(lambda _: True))
    assert texts == [f"sent {n}" for n in range(count)]
    assert sorted(map(int, sent)) == list(range(count))
    assert most_threads() <= 64


@on_a_loop
async def test_sub_agents_that_wait_take_no_threads(most_threads):
    everyone = asyncio.Barrier(30)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4))

    async def look(task: str) -> str:
        """Look."""
        await everyone.wait()
        return task

    inner = Agent(model_that_calls("look"), [tool(look, risk="read", timeout=600)], name="inner")
    outer = Agent(model_that_calls("inner"), [inner.as_tool(description="Looks.")])
    assert await run_all(outer, 30) == list(map(str, range(30)))
    assert most_threads() <= 20


def echo_agent():
    def echo(task: str) -> str:
        """Echo."""
        return task

    return Agent(model_that_calls("echo"), [tool(echo, risk="read")])


@pytest.mark.parametrize("where", ["tool", "ask_if", "on_event"])
@on_a_loop
async def test_runs_that_hang_do_not_starve_another(small_pools, where):
    release, hanging = threading.Event(), []

    def hang(here):
        if here == where:
            hanging.append(here)
            release.wait(600)
        return False

    def work(task: str) -> str:
        """Work."""
        hang("tool")
        return task

    declared = tool(work, ask_if=lambda: hang("ask_if"), timeout=600)
    agent = Agent(model_that_calls("work"), [declared], on_event=lambda _: hang("on_event"))
    hung = asyncio.ensure_future(run_all(agent, 6))
    try:
        async with asyncio.timeout(60):
            while len(hanging) < 6:
                await asyncio.sleep(0.01)
            assert (await echo_agent().arun("through")).text == "through"
    finally:
        release.set()
    assert await hung == list("012345")


@pytest.mark.parametrize("how", ["as_tool", "run", "asyncio.run", "arun"])
@on_a_loop
async def test_nested_runs_do_not_deadlock(small_pools, how):
    inner = echo_agent()

    def blocking(task: str) -> str:
        return (inner.run(task) if how == "run" else asyncio.run(inner.arun(task))).text

    async def awaiting(task: str) -> str:
        return (await inner.arun(task)).text

    nested = tool(awaiting if how == "arun" else blocking, name="ask", description="Ask.", risk="read")
    outer = Agent(model_that_calls("ask"), [inner.as_tool("ask", description="Ask.") if how == "as_tool" else nested])
    assert await run_all(outer, 4) == list("0123")


@pytest.mark.parametrize("how", ["blocks the loop", "awaits"])
@on_a_loop
async def test_an_on_approval_that_needs_the_pools_itself_does_not_deadlock(small_pools, how):
    judge = echo_agent()

    def blocking(approval):
        with ThreadPoolExecutor() as other:
            return other.submit(asyncio.run, judge.arun("yes")).result(60).text == "yes"

    async def awaiting(approval):
        return (await judge.arun("yes")).text == "yes"

    def send(task: str) -> str:
        """Send."""
        return task

    agent = Agent(model_that_calls("send"), [tool(send)])
    assert await run_all(agent, 4, on_approval=awaiting if how == "awaits" else blocking) == list("0123")


@on_a_loop
async def test_the_time_in_the_queue_does_not_count_toward_a_tools_timeout(small_pools, monkeypatch):
    monkeypatch.setattr(threads, "HUNG_TICKS", 10**6)
    monkeypatch.setattr(threads.SYNC_TOOLS, "_hung", set())
    release, agent = threading.Event(), echo_agent()
    threads.SYNC_TOOLS.submit(release.wait, 60)
    run = asyncio.ensure_future(agent.replace(tools=[tool(agent.tools[0], timeout=0.3)]).arun("late"))
    while not threads.SYNC_TOOLS._queue:
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.4)
    release.set()
    assert (await run).text == "late"


@on_a_loop
async def test_a_run_within_a_tool_does_not_queue_behind_new_runs():
    inner, queue = echo_agent(), asyncio.Lock()

    async def ask(task: str) -> str:
        """Ask."""
        async with admission._queues.setdefault(asyncio.get_running_loop(), queue):
            return (await inner.arun(task)).text

    assert (await Agent(model_that_calls("ask"), [tool(ask, risk="read")]).arun("through")).text == "through"


def test_a_sync_write_is_recorded_although_its_event_loop_has_stopped():
    loop, release = asyncio.new_event_loop(), threading.Event()

    def send(task: str) -> str:
        """Send."""
        loop.call_soon_threadsafe(loop.stop)
        release.wait(60)
        return "sent"

    agent = Agent(model_that_calls("send"), [tool(send)], allow=["send"])
    run = loop.create_task(agent.arun("go"))
    loop.run_forever()
    release.set()
    until(lambda: [entry.outcome for entry in agent.record()] == ["done"])
    assert loop.run_until_complete(run).text == "sent"
    loop.close()
