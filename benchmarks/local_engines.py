"""Times loading, reading and writing on the embedded engine, Ollama and llama.cpp, with the same 8-bit weights.

    python benchmarks/local_engines.py smol --llama-server /path/to/llama-server

The model is Ollama's import of the embedded model's weights, whose file llama.cpp gets too. Loading is timed up to the
first token of a reply. The prompt is as long as one with all built-in tools.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import islice
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import ollama

from handrail.models.local import SMALLER, registry, resources, weights
from handrail.models.local.engine import Engine

Tokens = Callable[[str], Iterator[object]]
WRITTEN, CONTEXT = 24, 8192
# Every engine's tokenizer makes one token of each word.
READ = 1100
PROMPT = " one two three four five six seven eight nine ten" * (READ // 10)
THREADS = resources.cores()


@contextmanager
def embedded() -> Iterator[Tokens]:
    """With a runtime folder of its own, so that the model starts cold."""
    with TemporaryDirectory() as folder, patch.dict(os.environ, XDG_RUNTIME_DIR=folder):
        engine = Engine(SMALLER, weights.find(SMALLER))
        yield lambda prompt: engine.generate(prompt, None, WRITTEN + 1)
        for worker in registry.running():
            registry.stop(worker)


@contextmanager
def on_ollama(model: str) -> Iterator[Tokens]:
    options = {"temperature": 0, "repeat_penalty": 1, "num_ctx": CONTEXT, "num_thread": THREADS}
    yield lambda prompt: ollama.generate(model, prompt, raw=True, stream=True, options=options)
    unload(model)


def unload(model: str) -> None:
    ollama.generate(model, keep_alive=0)
    while any(each.model.startswith(model) for each in ollama.ps().models):
        time.sleep(0.1)


@contextmanager
def on_llama_cpp(program: str, file: str) -> Iterator[Tokens]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "-m", file, "-c", CONTEXT, "-t", THREADS, "-np", 1, "--host", "127.0.0.1", "--port", port]
    server = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600)

    def tokens(prompt: str) -> Iterator[object]:
        with client.stream("POST", "/completion", json={"prompt": prompt, "temperature": 0, "stream": True}) as reply:
            yield from (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))

    try:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                if client.get("/health").is_success:
                    break
            time.sleep(0.05)
        yield tokens
    finally:
        server.kill()
        server.wait()


def measure(engine: AbstractContextManager[Tokens]) -> tuple[float, float, float]:
    def moments(prompt: str, count: int) -> list[float]:
        with closing(tokens(prompt)) as stream:
            return [time.monotonic() for _ in islice(stream, count)]

    started = time.monotonic()
    with engine as tokens:
        [loaded] = moments("Hello", 1)
        first, *rest = moments(PROMPT, WRITTEN + 1)
    return loaded - started, READ / (first - loaded), len(rest) / (rest[-1] - first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="its name in Ollama")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    file = re.search(r"^FROM (.+)$", ollama.show(options.model).modelfile, re.MULTILINE)[1]
    engines = {
        "embedded": embedded,
        "Ollama": lambda: on_ollama(options.model),
        "llama.cpp": lambda: on_llama_cpp(options.llama_server, file),
    }
    unload(options.model)
    rounds = [{name: measure(engine()) for name, engine in engines.items()} for _ in range(options.rounds)]
    print(f"Median and range of {options.rounds} rounds, {THREADS} threads\n")
    print("| Engine | Load, s | Prompt, tokens/s | Generation, tokens/s |\n|---|---|---|---|")
    for name in engines:
        columns = zip(*(each[name] for each in rounds), strict=True)
        print(f"| {name} |", " | ".join(f"{median(c):.1f} ({min(c):.1f} to {max(c):.1f})" for c in columns), "|")


if __name__ == "__main__":
    main()
