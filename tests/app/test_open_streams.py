"""A request on a thread whose stream was left before its end."""

import asyncio
import threading
import time

import pytest

from handrail import Agent, ThreadBusy, tool
from handrail.testing import ScriptedModel, call


def slow_agent(release=None):
    """Its first run reports a call, and then stays in the tool for a while."""

    @tool(risk="read")
    def look() -> str:
        """Look."""
        release.wait(30) if release else time.sleep(0.2)
        return "seen"

    @tool(risk="write")
    def pay() -> str:
        """Pay."""
        return "paid"

    def reply(messages):
        last = messages[-1].text
        return {"go": call("look"), "pay": call("pay")}.get(last) or f"after {last}"

    return Agent(ScriptedModel([reply] * 9), [look, pay], store=":memory:")


async def leave(stream):
    async for _ in stream:
        break


@pytest.mark.parametrize("how", ["break", "kept", "break in another task", "next in another task"])
def test_a_message_follows_an_async_stream_that_was_left(how):
    agent = slow_agent()

    async def main():
        kept = agent.astream("go", thread="t") if how == "kept" else None
        leaving = leave(kept or agent.astream("go", thread="t"))
        await (asyncio.create_task(leaving) if how == "break in another task" else leaving)
        following = agent.arun("next", thread="t")
        return await (asyncio.create_task(following) if how == "next in another task" else following)

    assert asyncio.run(main()).text == "after next"


def test_a_kept_stream_can_be_read_to_its_end_after_the_next_message():
    agent = slow_agent()
    stream = agent.stream("go", thread="t")
    next(stream)
    assert agent.replace().run("next", thread="t").text == "after next"
    assert list(stream)[-1].text == "after seen"


def test_a_stream_and_a_resume_follow_a_stream_that_was_left():
    agent = slow_agent()
    for _ in agent.stream("go", thread="t"):
        break
    next(kept := agent.stream("go", thread="t"))
    assert agent.resume("t").text == "after seen"
    kept.close()


@pytest.mark.parametrize("keep", [False, True])
def test_a_decision_follows_an_async_stream_that_was_left(keep):
    agent = slow_agent()

    async def main():
        streams = [agent.astream("pay", thread="t")]
        await anext(streams[0])
        while not agent.pending():
            await asyncio.sleep(0)
        if not keep:
            streams.clear()
        return await agent.aapprove(agent.pending()[0].id)

    assert asyncio.run(main()).text == "after paid"


@pytest.mark.parametrize("send", [Agent.run, lambda *args, **options: list(Agent.stream(*args, **options))])
def test_a_sync_request_that_would_block_the_streams_loop_is_refused(send):
    agent = slow_agent()

    async def main():
        await leave(agent.astream("go", thread="t"))
        with pytest.raises(ThreadBusy, match="aclose"):
            send(agent, "next", thread="t")
        return await agent.arun("next", thread="t")

    assert asyncio.run(main()).text == "after next"


def test_a_stream_that_another_caller_reads_keeps_its_thread():
    agent = slow_agent(release := threading.Event())
    stream = agent.stream("go", thread="t")
    (reader := threading.Thread(target=next, args=[stream])).start()
    reader.join()
    with pytest.raises(ThreadBusy, match="elsewhere in this process"):
        agent.run("next", thread="t")
    release.set()
    assert list(stream)[-1].text == "after seen"
