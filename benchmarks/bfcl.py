"""Scores Handrail and LangChain's `create_agent` on the same cases of BFCL v4, with the same model.

    python benchmarks/bfcl.py ollama:smollm2:1.7b --out results.jsonl

Only the first reply to a case is scored, by BFCL's rules, and no tool runs. The cases are those with an even id
that come first when sorted by the SHA-256 of their id. Nothing was tuned to the first 20 of a set.
"""

import argparse
import hashlib
import json
import sys
import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langchain_ollama import ChatOllama

from handrail.evaluation import bfcl, evaluate
from handrail.evaluation.case import Case
from handrail.evaluation.results import Rate
from handrail.evaluation.scoring import check

Row = dict[str, Any]


def chosen(folder: Path | None, each: int) -> list[Case]:
    """The sets take turns, so that a run that is cut short has seen them all."""
    sets = [bfcl.read_set(name, folder, keep=lambda id: id[-1] in "02468") for name in bfcl.MAIN_SETS]
    shuffled = [sorted(cases, key=lambda case: hashlib.sha256(case.id.encode()).digest())[:each] for cases in sets]
    return list(chain.from_iterable(zip(*shuffled, strict=False)))


def peer(case: Case, model: str) -> Row:
    functions = [definition["function"] for definition in case.tools]
    tools = [
        StructuredTool(name=each["name"], description=each["description"], args_schema=each["parameters"], func=dict)
        for each in functions
    ]
    chat = ChatOllama(model=model.removeprefix("ollama:"), temperature=0, num_predict=1024)
    reply = create_agent(chat, tools, interrupt_before=["tools"]).invoke({"messages": [case.prompt]})["messages"][-1]
    calls = [(call["name"], call["args"]) for call in reply.tool_calls]
    usage = reply.usage_metadata
    return {
        "fault": check(case, calls).fault,
        "calls": calls,
        "in": usage["input_tokens"],
        "out": usage["output_tokens"],
    }


def handrail(case: Case, model: str) -> Row:
    [result] = evaluate([case], model).results
    if result.error:
        raise SystemExit(result.error)
    calls = [(call["tool"], call["args"]) for call in result.got]
    return {"fault": result.fault, "calls": calls, "in": result.usage.input_tokens, "out": result.usage.output_tokens}


AGENTS: dict[str, Callable[[Case, str], Row]] = {"create_agent": peer, "handrail": handrail}


def summary(agent: str, rows: list[Row]) -> str:
    lines = [f"\n{agent:18} {'right':>10} {'95% interval':>13} {'tokens in':>10} {'out':>5} {'seconds':>8}"]
    for name in (*bfcl.MAIN_SETS, "all"):
        some = [row for row in rows if name in (row["set"], "all")]
        rate = Rate.count(row["fault"] is None for row in some)
        score, interval = f"{rate.right} of {rate.of}", "{:.0%} to {:.0%}".format(*rate.interval)
        read, written, seconds = (fmean(row[key] for row in some) for key in ("in", "out", "seconds"))
        lines.append(f"{name:18} {score:>10} {interval:>13} {read:10.0f} {written:5.0f} {seconds:8.1f}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="ollama:NAME; any other model is scored for Handrail alone")
    parser.add_argument("--data", type=Path, help="BFCL's folder (default: the installed bfcl-eval package)")
    parser.add_argument("--each", type=int, default=20, help="cases of each set (default: 20)")
    parser.add_argument("--only", choices=AGENTS)
    parser.add_argument("--out", type=Path, help="saves each result; a case that is in it is not run again")
    options = parser.parse_args()

    cases = chosen(options.data, options.each)
    saved = options.out.read_bytes().splitlines() if options.out and options.out.exists() else []
    earlier = {(row["agent"], row["model"], row["id"]): row for row in map(json.loads, saved)}
    agents = [options.only] if options.only else list(AGENTS) if options.model.startswith("ollama:") else ["handrail"]
    for agent in agents:  # one after the other, so that each keeps the server's prompt cache
        rows = []
        for case in cases:
            if not (row := earlier.get((agent, options.model, case.id))):
                started = time.monotonic()
                row = {"agent": agent, "model": options.model, "id": case.id, "set": case.group}
                row |= AGENTS[agent](case, options.model) | {"seconds": round(time.monotonic() - started, 1)}
                if options.out:
                    with options.out.open("a", encoding="utf-8") as file:
                        print(json.dumps(row), file=file)
                print(agent, case.id, row["fault"] or "right", file=sys.stderr, flush=True)
            rows.append(row)
        print(summary(agent, rows))


if __name__ == "__main__":
    main()
