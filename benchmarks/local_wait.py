"""Times `handrail run` and `handrail approve` on an embedded model, each first cold and then warm.

    python benchmarks/local_wait.py local

The commands have a store, a workspace and a worker of their own, so a model that you have loaded is left alone. Every
request differs, since a worker answers a repeated one from memory. A first request, which is not timed, downloads and
quantises the model.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

REQUESTS = {"cold": "Write the word milk into shopping.txt.", "warm": "Write the word Friday into deadline.txt."}


def handrail(*words: str) -> tuple[float, dict]:
    """Return the command's seconds and its output."""
    started = time.monotonic()
    command = [sys.executable, "-P", "-m", "handrail", *words, "--json"]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise SystemExit(f"handrail {words[0]} failed:\n{done.stderr}{done.stdout}")
    return time.monotonic() - started, json.loads(done.stdout)


def run(model: str, request: str) -> tuple[float, str]:
    """Return the seconds until the run waits for an approval, and that approval's id."""
    seconds, result = handrail("run", "-m", model, request)
    if not result["pending"]:
        raise SystemExit(f"{model} made no call that needs an approval for {request!r}: {result}")
    return seconds, result["pending"][0]["id"]


def measure(model: str) -> dict[str, tuple[float, float]]:
    """Return the cold and the warm seconds of each command."""
    handrail("run", "-m", model, "Hello")
    handrail("unload")
    cold_run, first = run(model, REQUESTS["cold"])
    warm_run, second = run(model, REQUESTS["warm"])
    warm_approve, _ = handrail("approve", second)
    handrail("unload")
    cold_approve, _ = handrail("approve", first)
    return {"run": (cold_run, warm_run), "approve": (cold_approve, warm_approve)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default="local", help="local, or local:REPO_OR_FOLDER")
    model = parser.parse_args().model

    with TemporaryDirectory() as scratch:
        (workspace := Path(scratch, "workspace")).mkdir()
        (config := Path(scratch, "config.toml")).touch()
        own = {"STORE": Path(scratch, "store.db"), "WORKSPACE": workspace, "CONFIG": config, "KEEP_ALIVE": "5m"}
        os.environ.update({f"HANDRAIL_{name}": str(value) for name, value in own.items()}, XDG_RUNTIME_DIR=scratch)
        try:
            rows = measure(model)
        finally:
            handrail("unload")
    print("| Command | Cold, s | Warm, s | Warm / cold |\n|---|---|---|---|")
    for name, (cold, warm) in rows.items():
        print(f"| `handrail {name}` | {cold:.1f} | {warm:.1f} | {warm / cold:.2f} |")


if __name__ == "__main__":
    main()
