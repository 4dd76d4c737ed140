"""One contender, in a process of its own. Reads a `Work` from each line of stdin, and writes what it measured."""

import asyncio
import gc
import json
import os
import resource
import sqlite3
import sys
import time
import traceback
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import uuid4

from work import ANSWER, Desk, Work


class Bench:
    """An agent with its store, made and warmed up outside the timing."""

    def __init__(self, contender: str, work: Work, folder: Path, loop: asyncio.AbstractEventLoop) -> None:
        self._work, self._loop, self._desk = work, loop, Desk(work)
        self._store = folder / f"{uuid4().hex}.db"

        async def make() -> Any:  # some stores take hold of the running loop
            return import_module(f"contenders.{contender}").Contender(self._desk, self._store)

        self._agent = loop.run_until_complete(make())
        self._run(replace(work, steps=1, runs=1))

    def measure(self) -> dict[str, float]:
        work, desk = self._work, self._desk
        gc.collect()
        desk.served = []
        stored, memory, cpu, wall = self._stored(), _peak(), time.process_time(), time.perf_counter()
        self._run(work)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        if sorted(desk.served) != sorted([*range(work.steps * work.calls)] * work.runs):
            raise RuntimeError("The tools did not run as scripted.")
        stored, memory = self._stored() - stored, _peak() - memory
        return {"cpu": cpu, "wall": wall, "store": stored, "memory": memory, "threads": desk.threads}

    def _run(self, work: Work) -> None:
        threads = [uuid4().hex for _ in range(work.runs)]

        async def together() -> list[str]:
            return await asyncio.gather(*(self._agent.arun(work.message(id), id) for id in threads))

        if work.is_async:
            answers = self._loop.run_until_complete(together())
        else:
            answers = [self._agent.run(work.message(id), id) for id in threads]
        if set(answers) != {ANSWER}:
            raise RuntimeError(f"A run ended with {set(answers) - {ANSWER}}.")

    def _stored(self) -> int:
        """Bytes in the store, as if its log had been folded into it."""
        with closing(sqlite3.connect(self._store)) as store:
            size: int = store.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]
        return size


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(contender: str, folder: str) -> None:
    reports, sys.stdout = sys.stdout, sys.stderr
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    benches: dict[Work, Bench] = {}
    for order in map(json.loads, sys.stdin):
        if (work := Work(**order)) not in benches:
            benches = {work: Bench(contender, work, Path(folder), loop)}
        print(json.dumps(benches[work].measure()), file=reports, flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception:
        traceback.print_exc()
    os._exit(0)  # aiosqlite's threads would keep the process alive
