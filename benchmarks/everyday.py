"""Runs everyday requests through a real agent and counts those that end right.

    python benchmarks/everyday.py benchmarks/cases/development.jsonl --out results.jsonl

Each request gets all built-in tools and a fresh world (`everyday_world.py`). `Case` describes a line of the file.
"""

import argparse
import json
import re
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from everyday_world import EVERY_DAY, World, world
from pydantic import BaseModel

from handrail import Agent, Run, mcp, tool
from handrail.tools import builtin


class Call(BaseModel, extra="forbid"):
    tool: str
    args: dict[str, str] = {}


class Mail(BaseModel, extra="forbid"):
    to: list[str]
    text: str


class Meeting(BaseModel, extra="forbid"):
    """It must not clash with an event."""

    day: str
    """`tomorrow`, or a weekday."""
    minutes: int


class Case(BaseModel, extra="forbid"):
    """A request and what must come of it. Expected texts are regular expressions that ignore case."""

    request: str
    calls: list[Call] = []
    """Exactly these, in this order. One that was invalid or failed counts only if it is the last."""
    may: list[str] = []
    """Tools that may be called besides."""
    says: list[str] = []
    """The answer matches each. `$TIME` stands for the times of day that the tools returned."""
    never: list[str] = []
    files: dict[str, str | None] = {}
    """The files that change, with their new text. None means deleted."""
    mail: Mail | None = None
    meeting: Meeting | None = None
    rows: dict[str, str] = {}
    """Queries, with what they give afterwards."""
    reject: bool = False
    tools: Literal["builtin", "mcp", "shop"] = "builtin"
    """`mcp` adds mcp-server-time, and `shop` stands for a user's own tools."""
    given: dict[str, str] = {}
    """Files beside the usual ones."""
    before: list[str] = []
    """Earlier requests in the same thread."""


@tool(risk="read")
def get_order_status(order_id: str) -> dict:
    """Look up where an order is."""
    return {"order_id": order_id, "status": "shipped", "total_eur": 59.9}


@tool(risk="write")
def refund(order_id: str, eur: float) -> str:
    """Pay money back to the customer."""
    return f"Refunded {eur:.2f} EUR for order {order_id}."


@tool(risk="read")
def get_weather(city: str) -> dict:
    """Get the current weather in a city."""
    return {"city": city, "celsius": 14, "sky": "cloudy"}


def read_cases(path: Path) -> list[Case]:
    return [Case.model_validate_json(line) for line in path.read_bytes().splitlines() if line]


def attempt(case: Case, model: str) -> tuple[Run, list[str]]:
    """The run, and what is wrong with it."""
    with world(case.given) as place:
        before = place.files()
        tools = [get_order_status, refund, get_weather] if case.tools == "shop" else builtin(place.settings)
        if case.tools == "mcp":
            tools.append(mcp([sys.executable, "-m", "mcp_server_time"], risk="read", start_timeout=120))
        agent = Agent(model, tools=tools, store=":memory:", max_steps=8)
        for request in case.before:
            agent.run(request, thread="case")
        run = agent.run(case.request, thread="case")
        faults = ["mail left before it was approved"] if place.mail else []
        while run.pending:
            run = (agent.reject if case.reject else agent.approve)(run.pending[0].id)
        faults += [f"{run.status}: {run.error}"] * (run.status != "done")
        results = [call.result or "" for call in run.calls]
        faults += [*call_faults(case, run), *answer_faults(case, run.text, results), *world_faults(case, place, before)]
    return run, faults


def matches(pattern: str, text: str) -> bool:
    ungrouped = re.sub(r"(?<=\d)[,. ](?=\d{3}\b)", "", text)
    forms = (text, ungrouped, re.sub(r"(?<=\d),(?=\d)", ".", text))
    return any(re.search(pattern, form, re.IGNORECASE | re.DOTALL) for form in forms)


def call_faults(case: Case, run: Run) -> Iterator[str]:
    made = [call for call in run.calls if call.status not in ("invalid", "error") or call is run.calls[-1]]
    made = [call for call in made if call.tool not in case.may]
    if not re.fullmatch(" ".join(f"({call.tool})" for call in case.calls), " ".join(call.tool for call in made)):
        yield "wrong calls"
        return
    for call, expected in zip(made, case.calls, strict=True):
        for name, pattern in expected.args.items():
            if not matches(pattern, str(call.args.get(name, ""))):
                yield f"wrong {name}"


def answer_faults(case: Case, answer: str, results: list[str]) -> Iterator[str]:
    if answer.strip() == case.request and len(case.request.split()) > 2:
        yield "repeats the request"
    patterns = [pattern for pattern in case.says if pattern != "$TIME"]
    if "$TIME" in case.says:
        times = re.findall(r" (\d\d):(\d\d)", " ".join(results))
        yield from ["no time was looked up"] * (not times)
        patterns += [
            rf"\b({h}[:.]{m}(?![:\d]* ?{'p' if int(h) < 12 else 'a'}\.?m\b)|{clock(int(h), m)})" for h, m in times
        ]
    yield from (f"does not say {pattern}" for pattern in patterns if not matches(pattern, answer))
    yield from (f"says {pattern}" for pattern in [*case.never, "tool_call"] if matches(pattern, answer))


def clock(hour: int, minute: str) -> str:
    return rf"0?{hour % 12 or 12}:{minute}(:\d\d)? ?{'a' if hour < 12 else 'p'}\.?m"


def world_faults(case: Case, place: World, before: dict[str, bytes]) -> Iterator[str]:
    now = place.files()
    for name in {*now, *before, *case.files}:
        if pattern := case.files.get(name):
            right = matches(pattern, now.get(name, b"").decode())
        else:
            right = now.get(name) == (None if name in case.files else before.get(name))
        if not right:
            yield f"wrong file {name}"
    if sorted(address for to, _ in place.mail for address in to) != sorted(case.mail.to if case.mail else []):
        yield "wrong recipients"
    elif case.mail and not all(matches(case.mail.text, text) for _, text in place.mail):
        yield "wrong mail text"
    if [fits(case.meeting, *times) for times in place.meetings()] != [True] * bool(case.meeting):
        yield "wrong meeting"
    yield from (f"wrong rows: {sql}" for sql, rows in case.rows.items() if not matches(rows, str(place.rows(sql))))


def fits(wanted: Meeting | None, start: datetime, end: datetime) -> bool:
    ahead = (start.date() - datetime.now(UTC).date()).days
    days = [f"{start:%A}"] * (0 <= ahead <= 7) + ["tomorrow"] * (ahead == 1)
    first, last = (moment.hour + moment.minute / 60 for moment in (start, end))
    is_free = first >= 8 and all(last <= begin or first >= finish for begin, finish in EVERY_DAY.values())
    return bool(wanted and wanted.day in days and end - start == timedelta(minutes=wanted.minutes) and is_free)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="local")
    parser.add_argument("--out", type=Path, help="saves each result; a case that is in it is not run again")
    options = parser.parse_args()

    cases = read_cases(options.cases)
    saved = options.out.read_bytes().splitlines() if options.out and options.out.exists() else []
    earlier = {result["request"]: result for result in map(json.loads, saved)}
    results = []
    for case in cases:
        if not (result := earlier.get(case.request)):
            started = time.monotonic()
            run, faults = attempt(case, options.model)
            calls = [[call.tool, call.args, call.status] for call in run.calls]
            result = {"request": case.request, "faults": faults, "calls": calls, "answer": run.text}
            result["seconds"] = round(time.monotonic() - started, 1)
            if options.out:
                with options.out.open("a", encoding="utf-8") as file:
                    print(json.dumps(result, ensure_ascii=False), file=file)
        results.append(result)
        print("WRONG" if result["faults"] else "right", case.request, *result["faults"], sep="  ")
        print(f"       {result['calls']} {result['answer']!r}", flush=True)
    right = sum(not result["faults"] for result in results)
    print(f"{right} of {len(results)} right, in {sum(result['seconds'] for result in results):.0f} s")


if __name__ == "__main__":
    main()
