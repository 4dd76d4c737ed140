import asyncio
import json
import threading

import pytest

import handrail
from handrail import Agent, Context, NotFound, Run, UsageError, WrongUser, tool
from handrail.testing import ScriptedModel, call


def test_every_public_name_imports():
    assert [getattr(handrail, name) is not None for name in handrail.__all__] == [True] * len(handrail.__all__)


def test_a_thread_keeps_its_history_and_a_run_counts_its_own_turn(agent):
    a = agent(call("status", order="A"), "Shipped.", "Welcome.")
    first = a.run("Where?")
    second = a.run("Thanks", thread=first.thread)
    assert (len(second.messages), second.calls, second.usage.requests) == (6, [], 1)
    assert a.get(first.thread) == second == a.resume(first.thread)
    assert json.loads(json.dumps(first.to_dict()))["calls"][0]["tool"] == "status"


def test_a_thread_keeps_its_user_and_context_and_refuses_another_user(agent):
    @tool(risk="read")
    def who(ctx: Context) -> list:
        """Tells who."""
        return [ctx.user, ctx.context]

    a = agent("Hi.", call("who"), "ok", tools=[who])
    a.run("Hi", thread="t", user="u1", context={"tier": 2})
    for stranger in ("u2", None):
        with pytest.raises(WrongUser):
            a.run("Hi", thread="t", user=stranger)
    assert a.run("Who?", thread="t").calls[0].result == '["u1", {"tier": 2}]'


@pytest.mark.parametrize(
    "arguments",
    [{"message": " "}, {"message": None}, {"message": []}, {"thread": ""}, {"user": 7}, {"context": {"x": object()}}],
)
def test_bad_input_is_refused_before_the_model_is_asked(agent, arguments):
    with pytest.raises(UsageError):
        agent().run(**{"message": "go"} | arguments)


def test_an_unknown_thread_or_another_agents_is_refused(agent):
    thread = agent("Hi.", name="other").run("Hi").thread
    for method in (agent().get, agent().resume):
        with pytest.raises(NotFound):
            method("nope")
        with pytest.raises(UsageError, match="'other'"):
            method(thread)


def test_a_stream_yields_json_events_and_last_the_run(agent):
    a = agent(call("refund", order="A", eur=1), "It is paid.")
    *events, run = a.stream("go", on_approval=lambda _: True)
    id = run.calls[0].id
    assert json.loads(json.dumps(events)) == [
        {"type": "call", "thread": run.thread, "id": id, "tool": "refund", "args": {"order": "A", "eur": 1}},
        {
            "type": "result",
            "thread": run.thread,
            "id": id,
            "tool": "refund",
            "status": "done",
            "result": "refunded 1 for A",
        },
        *({"type": "text", "thread": run.thread, "text": word} for word in ("It", " is", " paid.")),
    ]
    assert (type(run), run.text) == (Run, "It is paid.")


class SlowWrite:
    def __init__(self):
        self.began, self.ended = threading.Event(), []

        def write(n: int):
            """Takes a moment."""
            self.began.set()
            threading.Event().wait(0.3)
            self.ended.append(n)

        async def awrite(n: int):
            """Takes a moment."""
            await asyncio.to_thread(write, n)

        self.functions = {"sync": write, "async": awrite}

    def agent(self, kind):
        model = ScriptedModel([[call("write", n=1), call("write", n=2)], "ok"])
        return Agent(model, [tool(self.functions[kind], name="write")], allow=["write"])

    def assert_finished_once_and_resumes(self, agent):
        assert self.ended == [1]
        assert [c.status for c in agent.get("t").calls] == ["done", "ready"]
        assert (agent.resume("t").text, self.ended) == ("ok", [1, 2])


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_closing_a_stream_never_cancels_a_started_write(kind):
    slow = SlowWrite()
    agent = slow.agent(kind)
    stream = agent.stream("go", thread="t")
    next(stream)
    slow.began.wait(30)
    stream.close()
    slow.assert_finished_once_and_resumes(agent)


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("how", ["close", "cancel"])
def test_closing_or_cancelling_an_async_run_never_cancels_a_started_write(kind, how):
    slow = SlowWrite()
    agent = slow.agent(kind)

    async def main():
        stream = agent.astream("go", thread="t")
        task = asyncio.ensure_future(anext(stream) if how == "close" else agent.arun("go", thread="t"))
        await asyncio.to_thread(slow.began.wait, 30)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await stream.aclose()

    asyncio.run(main())
    slow.assert_finished_once_and_resumes(agent)


def test_closing_a_stream_does_not_wait_for_a_silent_model(shop):
    asked, release = threading.Event(), threading.Event()
    turns = [call("status", order="A"), lambda _: asked.set() or (release.wait(60) and "late"), "ok"]
    agent = Agent(ScriptedModel(turns), shop.tools)
    stream = agent.stream("go", thread="t")
    next(stream)
    asked.wait(30)
    stream.close()
    assert agent.resume("t").text == "ok"
    release.set()


def test_many_async_runs_share_one_agent(shop):
    def reply(messages):
        return call("refund", order=messages[-1].text, eur=1) if messages[-1].type == "human" else messages[-1].text

    agent = Agent(ScriptedModel([reply] * 60), shop.tools)

    async def main():
        return await asyncio.gather(*(agent.arun(str(n), on_approval=lambda _: True) for n in range(30)))

    assert [run.text for run in asyncio.run(main())] == [f"refunded 1 for {n}" for n in range(30)]


def test_a_scripted_model_fails_on_an_extra_or_an_unused_turn(shop):
    with pytest.raises(AssertionError, match="asked for another"):
        Agent(ScriptedModel([call("status", order="A")]), shop.tools).run("go")
    with pytest.raises(AssertionError, match="1 unused"), ScriptedModel("one", "two") as model:
        Agent(model).run("go")
