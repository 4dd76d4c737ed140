"""How often the right tool is in the first request of an agent with all the tools of two BFCL sets.

    python benchmarks/many_tools.py [--bfcl FOLDER] [--half development|held-out] [--max-tools N] [--misses]

The requests are those that `openai:` sends to a server on loopback. No model is needed.

The questions are the 300 cases with even ids in `simple_python` and `multiple`. No held-out question was used for
tuning, but BFCL repeats some questions in both halves. The German requests are model-written and model-labelled, by
a model that also wrote for the glossary, so other people's German may do worse.
"""

import argparse
import json
import os
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path

from handrail import Agent
from handrail.evaluation import bfcl
from handrail.evaluation.stand_ins import from_definition

SETS = ("simple_python", "multiple")
GERMAN = Path(__file__).parent / "cases" / "many_tools_german.jsonl"


class Recorder(BaseHTTPRequestHandler):
    latest = b""

    def do_POST(self) -> None:
        Recorder.latest = self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
        body = json.dumps({"id": "1", "model": "recorder", "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def definitions(folder: str | None) -> list[bfcl.Definition]:
    """Of the tools that share a name, the first."""
    found: dict[str, bfcl.Definition] = {}
    for name in SETS:
        for line in (bfcl.find_folder(folder) / f"{bfcl.PREFIX}{name}.json").read_text(encoding="utf-8").splitlines():
            for definition in map(bfcl.to_definition, json.loads(line)["function"]):
                found.setdefault(definition["function"]["name"], definition)
    return list(found.values())


def questions(folder: str | None, remainder: int) -> list[tuple[str, list[str]]]:
    def keep(id: str) -> bool:
        return int(id.rpartition("_")[2]) % 4 == remainder

    cases = [case for name in SETS for case in bfcl.read_set(name, folder, keep=keep)]
    return [(case.prompt, [case.steps[0].calls[0].tool]) for case in cases]


def request(agent: Agent, text: str, thread: str | None = None) -> tuple[set[str], int]:
    """The tools of the request for a text, and its size in bytes."""
    if (run := agent.run(text, thread=thread)).status != "done":
        raise SystemExit(run.error)
    return {each["function"]["name"] for each in json.loads(Recorder.latest)["tools"]}, len(Recorder.latest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bfcl", help="Default: the installed bfcl-eval package.")
    parser.add_argument("--half", choices=["development", "held-out"])
    parser.add_argument("--max-tools", type=int)
    parser.add_argument("--misses", action="store_true")
    options = parser.parse_args()

    server = HTTPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1", "OPENAI_API_KEY": "none"}
    every = definitions(options.bfcl)
    whole = len(json.dumps(every, separators=(",", ":"), ensure_ascii=False).encode())
    agent = Agent(
        "openai:recorder", map(from_definition, every), store=":memory:", max_tools=options.max_tools or "auto"
    )
    print(f"{len(every)} tools, {whole:,} bytes")

    def report(label: str, cases: list[tuple[str, list[str]]], thread: str | None = None) -> None:
        sent = [request(agent, text, thread) for text, _ in cases]
        misses = [case for case, (names, _) in zip(cases, sent, strict=True) if not names.issuperset(case[1])]
        sizes, right = [size for _, size in sent], len(cases) - len(misses)
        smaller = f", {whole / statistics.mean(sizes):.1f} times smaller (at least {whole / max(sizes):.1f})"
        count = statistics.mean(len(names) for names, _ in sent)
        print(
            f"{label}: {right} of {len(cases)} ({right / len(cases):.1%}), {count:.1f} tools{'' if thread else smaller}"
        )
        for text, tools in misses if options.misses else ():
            print(f"    {', '.join(tools)}: {text}")

    time_ranking(every, [text for text, _ in questions(options.bfcl, 0)])
    german = [json.loads(line) for line in GERMAN.read_text(encoding="utf-8").splitlines()]
    for half, remainder in {"development": 0, "held-out": 2}.items():
        if options.half in (None, half):
            cases = questions(options.bfcl, remainder)
            mixed = [case for start in range(15) for case in cases[start::15]]  # neighbours share a topic
            report(half, cases)
            report("  two in one message", [(f"{a} {b}", [*one, *other]) for (a, one), (b, other) in pairwise(mixed)])
            report("  all in one thread", mixed, thread=half)
            report("  German", [(case["prompt"], [case["tool"]]) for case in german if case["half"] == half])
    if not options.half:
        report(
            "German, written later", [(case["prompt"], [case["tool"]]) for case in german if case["half"] == "later"]
        )


def time_ranking(every: list[bfcl.Definition], texts: list[str]) -> None:
    from handrail.graph.request.tool_selection.catalogue import Catalogue

    tools = {tool.name: tool for tool in map(from_definition, every)}
    times = [time.process_time()]
    for _ in range(2):  # the first loads the libraries and the vectors too
        (catalogue := Catalogue(tools)).matches("")
        times.append(time.process_time())
    for text in texts:
        catalogue.matches(text)
    first, again = (1000 * (end - start) for start, end in pairwise(times))
    each = 1000 * (time.process_time() - times[-1]) / len(texts)
    print(f"CPU: {first:.0f} ms for the first index, {again:.0f} ms for another, {each:.2f} ms a request")


if __name__ == "__main__":
    main()
