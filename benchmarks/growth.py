"""Times each job at its usual size and at ten times that, and prints a table: `python benchmarks/growth.py`.

The figures are mean CPU times, garbage collection and child processes included, on a SQLite file with a scripted
model. The two sizes take turns, so that both meet the same noise. Words on the command line select rows by title.
"""

import getpass
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from uuid import uuid4

sys.path.insert(0, str(Path(__file__).absolute().parents[1] / "tests"))

from langgraph.checkpoint.memory import InMemorySaver

from handrail import Agent, Approvers, Budget, Cap, Gate, tool
from handrail.store import Store
from handrail.testing import ScriptedModel, call
from support.crowd import copy_rows, copy_spending
from support.hosts import Host, asked

Jobs = Iterator[Callable[[], object]]
"""Yields the same job again and again. What happens between two yields is not timed."""
ONE_REQUEST = threading.Lock()
ROLES = {"staff": ["ann", "bob", getpass.getuser()]}


@tool(risk="read")
def look_up(order: int) -> str:
    """Look up an order."""
    return f"Order {order} has left the depot. " * 10


@tool(risk="write", targets=["to"])
def send(to: str) -> str:
    """Send a message."""
    return "Sent."


@tool(risk="write", ask_if=lambda eur: eur > 100, cap=Cap("eur", 10**7, per="30d"), approvers=Approvers("staff", 2))
def pay(eur: int) -> str:
    """Pay a vendor."""
    return "Paid."


class Model(ScriptedModel):
    """Makes these calls after each message from the user, and answers once it has their results."""

    def __init__(self, *calls):
        super().__init__(lambda messages: list(calls) if messages[-1].type == "human" else "Done.")

    def _next(self, messages):
        with ONE_REQUEST:
            self.requests.clear()
            return super()._next(messages)


def new_store():
    return Store(f"{uuid4().hex}.db")


def sends(count):
    return [call("send", to=f"user{number}") for number in range(count)]


def finished(run):
    if run.status != "done" or any(each.status != "done" for each in run.calls):
        raise RuntimeError(f"The job did not finish: {run!r:.1000}")
    return run


def approve_all(agent, run):
    while run.pending:
        run = agent.approve(run.pending[0].id)
    return finished(run)


def command(*words, code=0):
    done = subprocess.run([sys.executable, "-m", "handrail", *words], capture_output=True, text=True)
    if done.returncode != code:
        raise RuntimeError(done.stderr)


def cli_agent():
    """What the command line's `-a growth:agent` imports."""
    return Agent(Model(), [send, pay], roles=ROLES, store=os.environ.get("HANDRAIL_STORE"))


def turn(made, turns) -> Jobs:
    agent = Agent(Model(made), [look_up, send], store=(store := new_store()), on_approval=lambda _: True)
    first = finished(agent.run("Go on", thread="long")).messages
    copy_rows(store, "long", turns - 1, ("calls", "approvals"), as_turns=True)
    history = [message.model_copy(deep=True) for _ in range(turns - 1) for message in first]
    for index, message in enumerate(history):
        for each in getattr(message, "tool_calls", ()):
            each["id"] = history[index + 1].tool_call_id = f"{each['id']}-{index}"
    agent.run([history[0].model_copy(update={"content": "Begin"}), *history[1:], "Go on"], thread="long")
    del history
    while True:
        yield lambda: finished(agent.run("Go on", thread="long"))


def by_callback(count) -> Jobs:
    agent = Agent(Model(*sends(count)), [send], store=new_store(), on_approval=lambda _: True)
    while True:
        yield lambda: finished(agent.run("Send"))


def one_by_one(count) -> Jobs:
    agent = Agent(Model(*sends(count)), [send], store=new_store())
    while True:
        yield partial(approve_all, agent, agent.run("Send"))


def behind_gate(kind, on_approval, count) -> Jobs:
    def job(gate, host, config):
        result = host("Send", config)
        if not on_approval:
            for approval in gate.pending():
                gate.approve(approval.id)
            result = host(None, config)
        if [message.text for message in result["messages"]].count("Sent.") != count:
            raise RuntimeError(f"The job did not finish: {result!r:.1000}")

    gate = Gate([send], store=new_store(), on_approval=on_approval)
    while True:
        host = Host.of(kind, gate, [sends(count), "Done."])
        yield partial(job, gate, host, {"configurable": {"thread_id": uuid4().hex}})


def one_command(count) -> Jobs:
    agent = Agent(Model(*sends(count)), [send], store=(store := new_store()))
    for approval in agent.run("Send").pending:
        os.environ["HANDRAIL_STORE"] = store.database.location
        yield partial(command, "approve", approval.id, "-a", f"{__file__}:agent", code=3)


@cache
def with_record(calls):
    """Make a store with so many recorded calls of `pay`. Half had two approvers, and half count against its cap."""
    agent = Agent(Model(call("pay", eur=1), call("pay", eur=500)), [pay], roles=ROLES)
    agent = agent.replace(store=(store := new_store()))
    with_two_yeses(agent, "paid")
    copy_rows(store, "paid", calls // 2 - 1, ("threads", "calls", "approvals"))
    copy_spending(store, calls // 2 - 1)
    return agent, store


def with_two_yeses(agent, thread=None):
    id = agent.run("Pay", thread=thread).pending[0].id
    agent.approve(id, by="ann")
    finished(agent.approve(id, by="bob"))


def under_cap(calls) -> Jobs:
    agent = with_record(calls)[0].replace(model=Model(call("pay", eur=1)))
    while True:
        yield lambda: finished(agent.run("Pay"))


def under_approvers(calls) -> Jobs:
    agent = with_record(calls)[0].replace(model=Model(call("pay", eur=500)))
    while True:
        yield partial(with_two_yeses, agent)


def controls_by_command(calls) -> Jobs:
    agent, store = with_record(calls)
    while True:
        id = agent.approve(agent.run("Pay").pending[0].id, by="ann").pending[0].id
        os.environ["HANDRAIL_STORE"] = store.database.location
        yield partial(command, "approve", id, "-a", f"{__file__}:agent")


def controls_in_graph(calls) -> Jobs:
    """As on a server: the decisions go to the store, and the compiled graph then goes on."""

    def job(config):
        (request,) = asked(host("Pay", config))
        for name in ("ann", "bob"):
            inbox.approve(request["id"], by=name)
        if host(None, config)["status"] != "done":
            raise RuntimeError("The job did not finish.")

    agent, store = with_record(calls)
    host, inbox = Host(agent.compile(InMemorySaver())), Gate([pay], store=store, roles=ROLES)
    while True:
        yield partial(job, {"configurable": {"thread_id": uuid4().hex}})


def whole_record(calls) -> Jobs:
    while True:
        yield with_record(calls)[0].record


def many_subagents(count) -> Jobs:
    clerk = Agent(Model(*sends(1)), [send], name="clerk").as_tool(description="Sends.")
    tasks = [call("clerk", task=f"Task {number}") for number in range(count)]
    agent = Agent(Model(*tasks), [clerk], store=new_store())
    while True:
        yield lambda: approve_all(agent, agent.run("Send"))


def long_subagent(steps) -> Jobs:
    while True:
        script = ScriptedModel([*(call("look_up", order=number) for number in range(steps)), "Done."])
        clerk = Agent(script, [look_up], name="clerk", max_steps=steps + 1).as_tool(description="Looks up.")
        agent = Agent(Model(call("clerk", task="Look")), [clerk], store=new_store(), budget=Budget(tokens=10**9))
        agent.pending()  # makes the store
        yield lambda: finished(agent.run("Look"))  # noqa: B023


@dataclass(frozen=True)
class Row:
    title: str
    jobs: Callable[[int], Jobs]
    size: int
    target: float
    rounds: int


ROWS = [
    Row("One turn with a read, after N turns", partial(turn, call("look_up", order=1)), 100, 10, 12),
    Row("One turn with an approved write, after N turns", partial(turn, *sends(1)), 100, 10, 8),
    Row("Deciding N calls of one reply: `on_approval`", by_callback, 20, 12, 3),
    Row("Deciding N calls: `agent.approve`, one by one", one_by_one, 20, 12, 3),
    Row("Deciding N calls: `gate.approve`, with the node", partial(behind_gate, "node", None), 20, 12, 3),
    Row("Deciding N calls: a gate's `on_approval`, with the node", partial(behind_gate, "node", bool), 20, 12, 3),
    Row("Deciding N calls: `gate.approve`, with the middleware", partial(behind_gate, "middleware", None), 20, 12, 3),
    Row("One `handrail approve`, with N calls open", one_command, 20, 1.2, 2),
    Row("A run under a cap, after N recorded calls", under_cap, 10_000, 1.5, 20),
    Row("A run with two approvers, after N recorded calls", under_approvers, 10_000, 1.5, 20),
    Row("Both rules through `handrail approve`, after N recorded calls", controls_by_command, 10_000, 1.2, 2),
    Row("Both rules in the graph that a server runs, after N recorded calls", controls_in_graph, 10_000, 1.5, 10),
    Row("`record()` of N calls", whole_record, 10_000, 12, 1),
    Row("N sub-agents in one reply, each with an approved write", many_subagents, 10, 12, 2),
    Row("A sub-agent of N steps, under a budget", long_subagent, 20, 12, 2),
]


def cpu_time():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(row):
    """Return the milliseconds that the job takes at each size."""
    small, large = row.jobs(row.size), row.jobs(10 * row.size)
    next(small)()  # imports and caches
    spent = [0.0, 0.0]
    for _ in range(row.rounds):
        for index, jobs in enumerate((small, large)):
            job, began = next(jobs), cpu_time()
            job()
            spent[index] += cpu_time() - began
    return [1000 * seconds / row.rounds for seconds in spent]


def main(words):
    print("| Job | N | ms at N | ms at 10 N | Ratio | Target |\n|---|---|---|---|---|---|")
    missed = False
    for row in ROWS:
        if not words or any(word in row.title for word in words):
            small, large = measure(row)
            missed |= large / small > row.target
            figures = f"{row.size:,} | {small:,.0f} | {large:,.0f} | {large / small:.1f} | {row.target:g}"
            print(f"| {row.title} | {figures} |", flush=True)
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME"), folder) | {"LANGSMITH_TRACING": "false"}
        sys.exit(main(sys.argv[1:]))
else:
    agent = cli_agent()
