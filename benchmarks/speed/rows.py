"""Takes the samples. Within a row the contenders take turns, so that a busy moment hits them all."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from processes import CONTENDERS, HERE, OURS, RIVAL, Sample, Stage, Worker
from work import GATE_ROWS, ROWS, SIZES, Work

Row = dict[str, Any]
START = ("help", "pending", "first-run")


def measure(stage: Stage, names: list[str], wanted: list[str], quick: bool) -> Iterator[tuple[str, Row]]:
    sized = _small if quick else lambda work: work
    with ExitStack() as stack:

        @cache
        def worker(python: str, contender: str) -> Worker:
            return stack.enter_context(stage.worker(python, contender))

        for key in wanted:
            if key in START:
                yield key, _start(stage, key, 2 if quick else 5)
            elif key in SIZES:
                yield key, {"title": key, "sizes": [_alone(stage, sized(work)) for work in SIZES[key]]}
            elif key in GATE_ROWS:
                pair = {OURS: worker(sys.executable, "with_gate"), RIVAL: worker(sys.executable, CONTENDERS[RIVAL])}
                yield key, _side_by_side(pair, sized(GATE_ROWS[key]))
            else:
                workers = {name: worker(stage.python(name), CONTENDERS[name]) for name in names}
                yield key, _side_by_side(workers, sized(ROWS[key]))


def _small(work: Work) -> Work:
    """Two rounds, with a quarter of the steps or runs where those are many."""
    steps, runs = work.steps // 4 if work.steps > 20 else work.steps, max(work.runs // 4, 1)
    title = work.title.replace(f"{work.steps:,} steps", f"{steps} steps").replace(f"{work.runs:,} ", f"{runs} ")
    return replace(work, title=title, steps=steps, runs=runs, rounds=min(work.rounds, 2))


def _side_by_side(workers: Mapping[str, Worker], work: Work) -> Row:
    trials = {name: partial(worker.measure, work) for name, worker in workers.items()}
    return asdict(work) | {"samples": _in_turns(trials, work.rounds)}


def _alone(stage: Stage, work: Work) -> Row:
    with stage.worker(sys.executable, CONTENDERS[OURS]) as fresh:  # a process's peak of memory never falls
        return _side_by_side({OURS: fresh}, work)


def _in_turns(trials: Mapping[str, Callable[[], Sample]], rounds: int) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {name: [] for name in trials}
    for number in range(rounds):
        for name in reversed(list(trials)) if number % 2 else trials:
            samples[name].append(trials[name]())
    return samples


def _start(stage: Stage, key: str, rounds: int) -> Row:
    """Whole processes, from their start to their exit."""
    if key == "first-run":
        title = "A first run of one step, with imports"
        commands = {name: [stage.python(name), HERE / "first_run.py", CONTENDERS[name]] for name in (OURS, RIVAL)}
    else:
        argument = "--help" if key == "help" else key
        title = f"handrail {argument}, or importing create_agent"
        commands = {
            OURS: [Path(sys.executable).with_name("handrail"), argument],
            RIVAL: [stage.peers, "-c", "from langchain.agents import create_agent"],
        }
    trials = {name: partial(_timed, command, stage) for name, command in commands.items()}
    _in_turns(trials, 1)  # fills the caches of bytecode and of the disk
    return {"title": title, "clock": "wall", "samples": _in_turns(trials, rounds)}


def _timed(command: list[Any], stage: Stage) -> Sample:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cpu, wall = spent(), time.perf_counter()
    subprocess.run(command, env=stage.env, cwd=stage.folder, check=True, capture_output=True)
    return {"cpu": spent() - cpu, "wall": time.perf_counter() - wall}
