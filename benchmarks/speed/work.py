"""The work that every contender is given: the rows, the tools, and what those return."""

import asyncio
import json
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

PROMPT = "You are a clerk. Use the tools."
ANSWER = "That was the last record."
SENSITIVE = "refund"
"""The one tool that needs approval. It is always offered, and called only in work with `write`."""
Function = Callable[..., Any]


@dataclass(frozen=True)
class Work:
    title: str
    steps: int
    """Replies with calls. One more request fetches the answer."""
    tools: int = 5
    calls: int = 1
    """In each reply."""
    runs: int = 1
    """At once."""
    is_async: bool = False
    wait: float = 0
    """Seconds that a tool takes."""
    write: bool = False
    """Whether the last step calls the sensitive tool, which is then approved."""
    clock: str = "cpu"
    rounds: int = 9

    def message(self, run: str) -> str:
        """The user's message, which is the server's script too."""
        return json.dumps({"run": run, **asdict(self)})


ROWS = {
    "short": Work("20 steps, 5 tools", 20, rounds=15),
    "long": Work("200 steps, 5 tools", 200, rounds=4),
    "tools": Work("10 steps, 500 tools", 10, tools=500, rounds=5),
    "async": Work("200 async runs of 3 steps", 3, runs=200, is_async=True, clock="wall", rounds=3),
    "reads": Work("10 reads of 200 ms", 1, calls=10, wait=0.2, clock="wall", rounds=3),
    "async-reads": Work("10 reads of 200 ms, async", 1, calls=10, wait=0.2, is_async=True, clock="wall", rounds=3),
}
GATE_ROWS = {
    "gate": Work("20 steps", 20, rounds=15),
    "gate-write": Work("A read and an approved write", 2, write=True, rounds=25),
}
"""For `create_agent` with the gate, beside it with LangChain's approval middleware."""
SIZES = {
    "longest": [Work(f"{steps:,} steps", steps, rounds=1) for steps in (500, 1000, 2000)],
    "crowd": [
        Work(
            f"{runs:,} `arun` at once, with a read and an approved write",
            2,
            runs=runs,
            is_async=True,
            write=True,
            rounds=rounds,
        )
        for runs, rounds in ((50, 9), (1000, 3))
    ],
}
"""For Handrail alone, at several sizes."""


def record(number: int) -> str:
    """2 kB of text."""
    line = f'Order {number} for "Müller & Sons" left the depot, and is due on day {number % 28 + 1}.\n'
    return (line * 40)[:1999] + "."


def tool_name(number: int, work: Work) -> str:
    """Which tool reads that record."""
    return f"look_up_{number % (work.tools - 1)}"


class Desk:
    """Makes the tools as plain functions, and counts their calls."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.served: list[int] = []
        self.threads = 0
        """The most that the process has had during a call."""

    def reads(self) -> list[Function]:
        return [self._read(tool_name(number, self.work)) for number in range(self.work.tools - 1)]

    def write(self) -> Function:
        def refund(order: str, eur: float) -> str:
            """Pay money back to the customer."""
            return self._serve(int(order))

        return refund

    def _read(self, name: str) -> Function:
        def blocking(number: int, archive: str = "current") -> str:
            if self.work.wait:
                time.sleep(self.work.wait)
            return self._serve(number)

        async def awaiting(number: int, archive: str = "current") -> str:
            if self.work.wait:
                await asyncio.sleep(self.work.wait)
            return self._serve(number)

        function: Function = awaiting if self.work.is_async else blocking
        function.__name__ = function.__qualname__ = name
        function.__doc__ = f"Look up a record in cabinet {name.rpartition('_')[2]}, by its number."
        return function

    def _serve(self, number: int) -> str:
        self.served.append(number)
        self.threads = max(self.threads, threading.active_count())
        return record(number)
