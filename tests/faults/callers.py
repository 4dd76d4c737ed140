"""The three callers of the gate behind one interface: `Agent`, `create_agent` with the middleware, and a wired node.

Each action returns a view of the thread that can be sent to another process as JSON.
"""

import asyncio
import sqlite3
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import wraps

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from faults.office import ASKED, EDITED, WAIVED, mail_options, office, reply_to, request
from handrail import Gate, NotFound
from handrail.store import Store
from handrail.testing import ScriptedModel
from support.hosts import HOSTS
from support.smtp import smtp_server

CALLERS = ("agent", *HOSTS)
NO_THREAD = {"status": "done", "pending": [], "said": [], "results": []}


@dataclass(frozen=True)
class Setup:
    """What all processes of a test share."""

    kind: str
    store: str
    checkpoints: str
    """The SQLite file of LangGraph's checkpointer, which `Agent` does not use."""
    smtp_url: str

    @property
    def hosted(self):
        return self.kind != "agent"

    def caller(self, thread, **options):
        return (HostedCaller if self.hosted else AgentCaller)(self, thread, **options)


@dataclass
class Caller:
    setup: Setup
    thread: str
    model: object = reply_to
    asynchronous: bool = False
    durability: str | None = None
    save_seconds: float = 0
    """How long LangGraph's checkpointer takes to reach its database."""


class AgentCaller(Caller):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.inbox = office(self.setup.store, self.setup.smtp_url, self.model)

    def run(self, text):
        return self._call("run", text, thread=self.thread)

    def decide(self, id, decision):
        return self._call("decide", id, decision)

    def resume(self):
        return self._call("resume", self.thread)

    def get(self):
        return self._call("get", self.thread)

    def _call(self, method, *arguments, **options):
        try:
            if self.asynchronous:
                run = asyncio.run(getattr(self.inbox, f"a{method}")(*arguments, **options))
            else:
                run = getattr(self.inbox, method)(*arguments, **options)
        except NotFound:
            if method == "decide":
                raise
            return NO_THREAD
        view = _view(run.status, run.pending, run.messages)
        return view | {"empty": not view["said"]}


class HostedCaller(Caller):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.inbox = Gate(store=self.setup.store, **mail_options(self.setup.smtp_url))
        self._config = {"configurable": {"thread_id": self.thread}}

    def run(self, text):
        return self._invoke({"messages": [text]})

    def decide(self, id, decision):
        self.inbox.decide(id, decision)
        return self.resume()

    def answer(self, id, decision):
        """Decide through `Command(resume=…)`. Without an id, the answer goes by its place."""
        return self._invoke(Command(resume=[decision | ({"id": id} if id else {})]))

    def resume(self):
        return self._invoke(None)

    def get(self):
        with closing(sqlite3.connect(self.setup.checkpoints, timeout=60, check_same_thread=False)) as connection:
            return self._view(self._graph(SqliteSaver(connection)).get_state(self._config))

    def _invoke(self, input):
        if self.asynchronous:
            return asyncio.run(self._ainvoke(input))
        with closing(sqlite3.connect(self.setup.checkpoints, timeout=60, check_same_thread=False)) as connection:
            saver = SqliteSaver(connection)
            saver.put, saver.put_writes = self._delayed(saver.put), self._delayed(saver.put_writes)
            graph = self._graph(saver)
            if input is not None or saver.get_tuple(self._config):  # LangGraph cannot resume what it never saved
                graph.invoke(input, self._config, durability=self.durability)
            return self._view(graph.get_state(self._config))

    async def _ainvoke(self, input):
        async with AsyncSqliteSaver.from_conn_string(self.setup.checkpoints) as saver:
            await saver.conn.execute("PRAGMA busy_timeout = 60000")
            saver.aput, saver.aput_writes = self._adelayed(saver.aput), self._adelayed(saver.aput_writes)
            graph = self._graph(saver)
            if input is not None or await saver.aget_tuple(self._config):
                await graph.ainvoke(input, self._config, durability=self.durability)
            return self._view(await graph.aget_state(self._config))

    def _graph(self, saver):
        return HOSTS[self.setup.kind](self.inbox, ScriptedModel([self.model] * 1000), saver)

    def _view(self, state):
        pending = [question for question in self.inbox.pending() if question.thread == self.thread]
        shown = [request["id"] for each in state.interrupts for request in each.value["action_requests"]]
        status = "unfinished" if state.tasks else "done"
        return _view(status, pending, state.values.get("messages", [])) | {"shown": shown}

    def _delayed(self, save):
        return wraps(save)(lambda *arguments: (time.sleep(self.save_seconds), save(*arguments))[1])

    def _adelayed(self, save):
        @wraps(save)
        async def delayed(*arguments):
            await asyncio.sleep(self.save_seconds)
            return await save(*arguments)

        return delayed


def _view(status, pending, messages):
    return {
        "status": status,
        "pending": [{"id": q.id, "subject": q.args["subject"], "unknown": q.unknown} for q in pending],
        "said": [message.text for message in messages if message.type == "human"],
        "results": [message.status for message in messages if message.type == "tool"],
    }


@contextmanager
def prepared(kind, store):
    """Yields a setup and its mail server."""
    with smtp_server() as box, tempfile.TemporaryDirectory() as folder:
        setup = Setup(kind, store, f"{folder}/checkpoints.db", box.url)
        warm_up(box, kind, setup.checkpoints)
        Store(store)  # which loads its driver, and leaves making the tables to the children
        yield setup, box


def warm_up(box, kind="agent", checkpoints=""):
    """Imports and caches all that a run needs, so that no forked child has to."""
    setup = Setup(kind, ":memory:", checkpoints, box.url)
    for asynchronous in (False, True):
        caller = setup.caller(f"warm {asynchronous}", asynchronous=asynchronous)
        (question,) = caller.run(request([(ASKED, "warm"), (WAIVED, "up")]))["pending"]
        edit = {"type": "edit", "edited_action": {"args": {"to": EDITED}}}
        assert caller.decide(question["id"], edit)["status"] == "done"
    box.envelopes.clear()
    box.messages.clear()
