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


class Crowd:
    """Each finished thread has a read, an approved write, and a standing permission of its user."""

    def __init__(self, location):
        self.store = Store(location)
        self.agent = Agent(ScriptedModel([_reply] * 100_000), Shop().tools, store=self.store)
        self.agent.run("Refund A", thread="done", user="first", on_approval=lambda _: True)
        self.agent.allow(Permission("refund", order="B"), thread="done", user="first")
        self.agent.run("Refund A", thread="waiting", user="first")

    def copy(self, thread, count, name=None):
        """With ids, users and times of their own."""
        for table in _TABLES:
            key = "id" if table == "threads" else "thread"
            declared = re.search(rf"TABLE handrail_{table} \((.*?)\);", database.schema(), re.DOTALL)[1]
            columns = re.findall(r"(\S+) (?:TEXT|INTEGER|DOUBLE)", declared)
            changed = {column: f"{column} - n" for column in ("updated", "asked", "sequence", "granted")}
            changed |= {column: f"{column} || '{name or thread}' || n" for column in (key, "approval")}
            changed['"user"'] = f"'{name or thread} user ' || (n / {THREADS_OF_A_USER})"
            if table in ("approvals", "permissions"):
                changed["id"] = f"id || '{name or thread}' || n"
            self.store.database.change(
                f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}) "
                f"INSERT INTO handrail_{table} SELECT {', '.join(changed.get(column, column) for column in columns)} "
                f"FROM numbers CROSS JOIN handrail_{table} WHERE {key} = ?",
                [thread],
            )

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
