"""Times the inbox and one run in a store of 1,000 threads and in one of 100,000: `python benchmarks/store_scale.py`.

It starts its own PostgreSQL, with fsync on. The two sizes take turns, so that both meet the same noise.

The store is filled with copies of a real thread that has a read, an approved write and a permission. A user has ten
threads. After the first row, a tenth as many threads again are waiting. Times are medians, after VACUUM ANALYZE.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).absolute().parents[1] / "tests"))

from support.crowd import Crowd
from support.postgres import postgres_server, sql

OPEN = 50


def compare(engine, name, works, rounds):
    """Prints a row, and returns how many times as long the large store took."""
    times = [[], []]
    for _ in range(rounds + 10):
        for work, taken in zip(works, times, strict=True):
            began = time.perf_counter()
            work()
            taken.append(time.perf_counter() - began)
    small, large = (statistics.median(taken[10:]) * 1000 for taken in times)
    print(f"| {engine} | {name} | {small:.2f} | {large:.2f} | {large / small:.2f} |", flush=True)
    return large / small


def measure(engine, locations, sizes, rounds):
    def fill(thread, counts, name=None):
        for crowd, location, count in zip(crowds, locations, counts, strict=True):
            crowd.copy(thread, count, name)
            if crowd.store.database.shared:  # as autovacuum would have, had the threads come one by one
                sql(location, "VACUUM ANALYZE")
                sql(location, "CHECKPOINT")

    crowds = list(map(Crowd, locations))
    fill("done", sizes)
    fill("waiting", [OPEN - 1] * 2)
    yield compare(engine, f"pending(), with {OPEN} open", [crowd.agent.pending for crowd in crowds], rounds)
    fill("waiting", [size // 10 for size in sizes], "backlog")
    small, large = (crowd.work() for crowd in crowds)
    for name in small:
        yield compare(engine, name, [small[name], large[name]], rounds)
    began, found = time.perf_counter(), crowds[1].agent.pending()
    print(f"| {engine} | pending(), with all {len(found):,} | | {(time.perf_counter() - began) * 1000:.0f} | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[1000, 100_000])
    parser.add_argument("--rounds", type=int, default=50)
    options = parser.parse_args()
    os.environ["LANGSMITH_TRACING"] = "false"
    print(
        "| Store | Work | {:,} threads, ms | {:,} threads, ms | Ratio |\n|---|---|---|---|---|".format(*options.sizes)
    )
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{name}.db" for name in ("small", "large")]
        ratios = list(measure("SQLite", files, options.sizes, options.rounds))
    with postgres_server(fsync="on", shared_buffers="128MB") as server:
        ratios += measure("PostgreSQL", [server.database(), server.database()], options.sizes, options.rounds)
    print(f"\nThe worst ratio is {max(ratios):.2f}. The target is 2.")
    return max(ratios) > 2


sys.exit(main())
