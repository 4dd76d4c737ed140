"""Whatever a tool returns, its work has been done and the model gets its content."""

import asyncio
import functools
import sqlite3
from collections import deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

import numpy
import pytest
from langchain_core.tools import StructuredTool

from handrail import Agent, Effect, InvalidDecision, tool
from handrail.base.errors import NeedsUser
from handrail.testing import ScriptedModel, call
from handrail.tools.builtin.mail.message import Recipients


def generator(work):
    yield work()


async def async_generator(work):
    yield work()


async def coroutine(work):
    return work()


class Query:
    def __init__(self, work):
        self._work = work

    def __iter__(self):
        yield self._work()


LAZY = {
    "generator": generator,
    "async generator": async_generator,
    "coroutine": coroutine,
    "map": lambda work: map(lambda _: work(), [1]),  # noqa: C417
    "future": lambda work: ThreadPoolExecutor(1).submit(work),
    "coroutines in a list": lambda work: [coroutine(work)],
    "generator in a dict": lambda work: {"sent": generator(work)},
    "iterable": Query,
}


@pytest.mark.parametrize("form", ["sync", "async", "langchain"])
@pytest.mark.parametrize("lazy", LAZY)
def test_a_lazy_result_has_run_before_the_write_is_done(agent, lazy, form):
    ran = []

    def send():
        """Sends."""
        return LAZY[lazy](lambda: ran.append(1) or "receipt")

    @functools.wraps(send)
    async def asend():
        await asyncio.sleep(0)
        return send()

    declared = {"sync": send, "async": asend, "langchain": StructuredTool.from_function(send)}[form]
    (made,) = agent(call("send"), "ok", tools=[declared], allow=["send"]).run("go").calls
    assert (made.status, "receipt" in made.result, ran) == ("done", True, [1])


@pytest.mark.parametrize("unrun", [lambda: 1, functools.partial(print), contextmanager(generator)(print)])
def test_work_that_nothing_can_run_is_not_done(agent, unrun):
    send = tool(lambda: unrun, name="send", description="Sends.")
    (made,) = agent(call("send"), "ok", tools=[send], allow=["send"]).run("go").calls
    assert (made.status, "nothing has run that" in made.result) == ("error", True)


def rows():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute("SELECT 'A-1' id, CAST('ü' AS BLOB) note")


@dataclass
class Output:
    stdout: bytes


class Order:
    def __init__(self):
        self.id, self._client = "A-1", object()


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (rows, '[{"id": "A-1", "note": "ü"}]'),
        (lambda: "Grüße".encode(), "Grüße"),
        (lambda: b"\xff\x00", "data:application/octet-stream;base64,/wA="),
        (lambda: Output(b"hello"), '{"stdout": "hello"}'),
        (lambda: namedtuple("Row", "id eur")("A-1", 5), '{"id": "A-1", "eur": 5}'),
        (lambda: {date(2027, 1, 2): deque([1])}, '{"2027-01-02": [1]}'),
        (lambda: {"a": 1}.values(), "[1]"),
        (lambda: numpy.arange(1001), str(list(range(1001)))),
        (Order, '{"id": "A-1"}'),
    ],
    ids=range(9),
)
def test_a_result_keeps_its_content(agent, make, text):
    look = tool(lambda: make(), name="look", description="Looks.", risk="read")
    assert agent(call("look"), "ok", tools=[look]).run("go").calls[0].result == text


def test_a_hint_is_for_the_model_and_a_person_reads_the_rest():
    def effect(to):
        if to == "nobody@example.com":
            raise NeedsUser("The user must be known. Correct MAIL_FROM.")
        return Effect()

    def send(to: Recipients) -> None:
        """Sends."""

    script = [call("send", to="Bob"), call("send", to="nobody@example.com"), call("send", to="ann@example.com")]
    agent = Agent(ScriptedModel(script), [tool(send, risk="write", effect=effect)])
    run = agent.run("go")
    assert "name@example.com. If you have none, ask the user." in run.calls[0].result
    assert run.calls[1].result.endswith("Correct MAIL_FROM. You cannot fix this yourself, so tell the user.")
    for to, said in [
        ("Bob", "to: 'Bob' is not an email address like name@example.com."),
        ("nobody@example.com", "The user must be known. Correct MAIL_FROM."),
    ]:
        with pytest.raises(InvalidDecision) as raised:
            agent.approve(run.pending[0].id, {"to": to})
        assert str(raised.value) == f"The edit is invalid, and the approval stays open. {said}"
