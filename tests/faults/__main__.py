"""Kills and races Handrail's processes while they send mail: `python tests/faults kills --seed 1 --count 1000`.

`--caller` is `agent`, `middleware` (in `create_agent`) or `node` (in a hand-wired graph). `--postgres` changes the
store. The model is scripted, and the judge is the log of a real SMTP server on loopback. Kills and races need Linux.

- kills: Each message, decision and resume is a new process, sync or async. A reply has up to three mails, which are
  approved, edited, rejected or waived. SIGKILL comes at a seeded line of a seeded stage, after a seeded time, or from
  the mail server before it answers. Only kills that hit are counted, and the timing varies between runs. Behind the
  gate, half of the threads use `durability="sync"`, and a third of the others' processes save slowly.
- races: Eight processes decide one mail at once, with seeded pauses after each query. Then two processes resume one
  thread that has two approved mails.
- rules: A Hypothesis state machine mixes messages, decisions, permissions, expiry, resumes, replays and simulated
  crashes. `rules.py` states the rules a second time, without Handrail's code, and judges every question and write.

`test_promises.py` removes one guard at a time, to show that these tests can fail. Other machines and their clocks
are simulated. A power cut and a failover are not tested.
"""

import argparse
import gc
import json
import logging
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path[0] = str(Path(__file__).absolute().parents[1])

from faults import kills, machine, races  # noqa: E402
from faults.callers import CALLERS  # noqa: E402
from support.postgres import postgres_server  # noqa: E402


def orders(store, seed, count, caller):
    logging.getLogger("concurrent.futures").disabled = True  # it logs each task that outlives a simulated crash
    machine.run(seed, count, store, caller)
    yield {"faults": [], "counts": ["orders of events"] * count}


def isolate(folder):
    """From the user's own settings, and from their tracer."""
    for name in [name for name in os.environ if name.startswith(("HANDRAIL_", "LANGSMITH_", "LANGCHAIN_"))]:
        del os.environ[name]
    (folder / "config.toml").touch()
    os.environ["HANDRAIL_CONFIG"] = str(folder / "config.toml")


TRIALS = {"kills": kills.trials, "races": races.trials, "rules": orders}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=TRIALS)
    parser.add_argument("--caller", choices=CALLERS, default="agent")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=100, help="kills that hit, races, or orders of events")
    parser.add_argument("--save", type=Path, help="a file that gets one line of JSON for each thread")
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL server, and use it as the store")
    options = parser.parse_args()
    began, totals, faults = time.monotonic(), {}, 0
    with ExitStack() as stack:
        isolate(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
        file = options.save and stack.enter_context(options.save.open("w"))
        store = stack.enter_context(postgres_server()).database() if options.postgres else str(folder / "store.db")
        for trial in TRIALS[options.kind](store, options.seed, options.count, options.caller):
            gc.freeze()  # or each child's collector would touch, and so copy, all of our memory
            if file:
                print(json.dumps(trial), file=file, flush=True)
            for fault in trial["faults"]:
                faults += 1
                print(f"FAULT in thread {trial['thread']}: {fault}", flush=True)
            for name in trial["counts"]:
                totals[name] = totals.get(name, 0) + 1
    for name, count in sorted(totals.items()):
        print(f"{count:6}  {name}")
    print(f"{faults:6}  faults, in {time.monotonic() - began:.0f} s")
    return 1 if faults else 0


sys.exit(main())
