"""Fills a store with copies of two real threads, and names the work whose cost must not grow with it."""

import re

from handrail import Agent, Permission
from handrail.store import Store, database
from handrail.testing import ScriptedModel, call
from support.agents import Shop

THREADS_OF_A_USER = 10
_TABLES = ("threads", "messages", "checkpoints", "calls", "replies", "approvals", "permissions", "marks")


def _reply(messages):
    turns = {"human": call("status", order="A"), "status": call("refund", order="A", eur=1), "refund": "Paid."}
    return turns[messages[-1].name or messages[-1].type]


def _numbers(count):
    return f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count})"


def copy_rows(store, thread, count, tables, name=None, *, as_turns=False):
    """Copy a thread, with ids, users and times of their own. With `as_turns`, the copies are earlier turns of it."""
    for table in tables:
        key = "id" if table == "threads" else "thread"
        declared = re.search(rf"TABLE handrail_{table} \((.*?)\);", database.schema(), re.DOTALL)[1]
        columns = re.findall(r"(\S+) (?:TEXT|INTEGER|DOUBLE)", declared)
        changed = {column: f"{column} - n" for column in ("updated", "asked", "sequence", "granted")}
        renamed = (
            ["id", "turn", "call"] if as_turns else [key, "id"] if table in ("approvals", "permissions") else [key]
        )
        changed |= {column: f"{column} || '{name or thread}' || n" for column in (*renamed, "approval")}
        if not as_turns:
            changed['"user"'] = f"'{name or thread} user ' || (n / {THREADS_OF_A_USER})"
        store.database.change(
            f"{_numbers(count)} INSERT INTO handrail_{table} "
            f"SELECT {', '.join(changed.get(column, column) for column in columns)} "
            f"FROM numbers CROSS JOIN handrail_{table} WHERE {key} = ?",
            [thread],
        )


def copy_spending(store, count):
    """Repeat the first amount that was counted against a cap."""
    store.database.change(
        f"{_numbers(count)} INSERT INTO handrail_spending SELECT agent, tool, n + 2, call || n, amount, spent, "
        "CAST((n + 1) * amount AS TEXT), 0 FROM numbers CROSS JOIN handrail_spending WHERE number = 1"
    )


class Crowd:
    """Each finished thread has a read, an approved write, and a standing permission of its user."""

    def __init__(self, location):
        self.store = Store(location)
        self.agent = Agent(ScriptedModel([_reply] * 100_000), Shop().tools, store=self.store)
        self.agent.run("Refund A", thread="done", user="first", on_approval=lambda _: True)
        self.agent.allow(Permission("refund", order="B"), thread="done", user="first")
        self.agent.run("Refund A", thread="waiting", user="first")

    def copy(self, thread, count, name=None):
        copy_rows(self.store, thread, count, _TABLES, name)

    def work(self):
        agent = self.agent
        return {
            "pending(limit=50)": lambda: agent.pending(limit=50),
            "pending(limit=50, after=…)": lambda: agent.pending(limit=50, after=agent.pending(limit=1)[0].id),
            "pending(user=…)": lambda: agent.pending(user="waiting user 1"),
            "threads(limit=50)": lambda: agent.threads(limit=50),
            "threads(user=…)": lambda: agent.threads(user="done user 1"),
            "stalled()": agent.stalled,
            "record(thread)": lambda: agent.record("done"),
            "A run with a read, and a write that is approved": lambda: agent.approve(
                agent.run("Refund A", user="new").pending[0].id
            ),
        }
