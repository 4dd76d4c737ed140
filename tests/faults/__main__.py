"""Kills and races Handrail's processes while they send mail: `python tests/faults kills --seed 1 --count 1000`."""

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
