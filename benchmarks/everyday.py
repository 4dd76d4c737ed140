"""Runs everyday requests through a real agent and counts those that end right.

    python benchmarks/everyday.py benchmarks/cases/development.jsonl --out results.jsonl

Each request gets a fresh workspace and a mail server on loopback. `Case` describes a line of the file.
"""

import argparse
import json
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email import message_from_bytes, policy
from pathlib import Path
from tempfile import TemporaryDirectory

from aiosmtpd.controller import Controller
from pydantic import BaseModel

from handrail import Agent, Run, tool
from handrail.tools import builtin

WORKSPACE = {
    "notes.txt": "The team meeting is on Tuesday at 10 in room 4.\n",
    "todo.md": "- water the plants\n- call the dentist\n",
    "einkauf.txt": "Milch\nBrot\nEier\n",
    "old.log": "started\nstopped\n",
    "reports/q1.txt": "Revenue: 48200 EUR\nCosts: 31000 EUR\n",
}


class Call(BaseModel, extra="forbid"):
    tool: str
    args: dict[str, str] = {}


class Mail(BaseModel, extra="forbid"):
    to: list[str]
    text: str


class Case(BaseModel, extra="forbid"):
    """A request and what must come of it. Expected texts are regular expressions that ignore case."""

    request: str
    calls: list[Call] = []
    """Exactly these, in this order. An invalid one, which never ran, counts only if it is the last."""
    says: list[str] = []
    """The answer matches each. `$TIME` stands for the times of day that the tools returned."""
    never: list[str] = []
    files: dict[str, str | None] = {}
    """The files that change, with their new text. None means deleted."""
    mail: Mail | None = None
    reject: bool = False
    tools: str = "builtin"
    """Or `shop`, which stands for a user's own tools."""
    given: dict[str, str] = {}
    """Files beside those of `WORKSPACE`."""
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


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        body = message_from_bytes(envelope.content, policy=policy.default).get_content()
        self.append(Mail(to=sorted(envelope.rcpt_tos), text=body))
        return "250 OK"


@contextmanager
def mail_server() -> Iterator[tuple[str, Inbox]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(inbox := Inbox(), hostname="127.0.0.1", port=port)
    server.start()
    try:
        yield f"smtp://127.0.0.1:{port}", inbox
    finally:
        server.stop()


def attempt(case: Case, model: str) -> tuple[Run, list[str]]:
    """The run, and what is wrong with it."""
    with TemporaryDirectory() as folder, mail_server() as (url, inbox):
        workspace = Path(folder)
        for name, text in (WORKSPACE | case.given).items():
            (workspace / name).parent.mkdir(exist_ok=True)
            (workspace / name).write_text(text, encoding="utf-8")
        own = [get_order_status, refund, get_weather]
        tools = own if case.tools == "shop" else builtin(workspace=folder, smtp_url=url, mail_from="me@example.com")
        agent = Agent(model, tools=tools, store=":memory:", max_steps=8)
        for request in case.before:
            agent.run(request, thread="case")
        run = agent.run(case.request, thread="case")
        faults = ["mail left before it was approved"] if inbox else []
        while run.pending:
            run = (agent.reject if case.reject else agent.approve)(run.pending[0].id)
        faults += [*call_faults(case, run), *answer_faults(case, run), *world_faults(case, workspace, inbox)]
    return run, faults


def matches(pattern: str, text: str) -> bool:
    ungrouped = re.sub(r"(?<=\d)[,. ](?=\d{3}\b)", "", text)
    forms = (text, ungrouped, re.sub(r"(?<=\d),(?=\d)", ".", text))
    return any(re.search(pattern, form, re.IGNORECASE | re.DOTALL) for form in forms)


def call_faults(case: Case, run: Run) -> Iterator[str]:
    made = [call for call in run.calls if call.status != "invalid" or call is run.calls[-1]]
    if [call.tool for call in made] != [call.tool for call in case.calls]:
        yield "wrong calls"
        return
    for call, expected in zip(made, case.calls, strict=True):
        for name, pattern in expected.args.items():
            if not matches(pattern, str(call.args.get(name, ""))):
                yield f"wrong {name}"


def answer_faults(case: Case, run: Run) -> Iterator[str]:
    if run.status != "done":
        yield f"{run.status}: {run.error}"
    if run.text.strip() == case.request and len(case.request.split()) > 2:
        yield "repeats the request"
    patterns = [pattern for pattern in case.says if pattern != "$TIME"]
    if "$TIME" in case.says:
        times = re.findall(r" (\d\d):(\d\d)", " ".join(call.result or "" for call in run.calls))
        patterns += [
            rf"\b({h}[:.]{m}(?![:\d]* ?{'p' if int(h) < 12 else 'a'}\.?m\b)|{clock(int(h), m)})" for h, m in times
        ]
    yield from (f"does not say {pattern}" for pattern in patterns if not matches(pattern, run.text))
    yield from (f"says {pattern}" for pattern in [*case.never, "tool_call"] if matches(pattern, run.text))


def clock(hour: int, minute: str) -> str:
    return rf"0?{hour % 12 or 12}:{minute}(:\d\d)? ?{'a' if hour < 12 else 'p'}\.?m"


def world_faults(case: Case, workspace: Path, inbox: Inbox) -> Iterator[str]:
    paths = (path for path in workspace.rglob("*") if path.is_file())
    now = {path.relative_to(workspace).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    before = WORKSPACE | case.given
    for name in {*now, *before, *case.files}:
        if pattern := case.files.get(name):
            right = matches(pattern, now.get(name, ""))
        else:
            right = now.get(name) == (None if name in case.files else before.get(name))
        if not right:
            yield f"wrong file {name}"
    if sorted(address for mail in inbox for address in mail.to) != sorted(case.mail.to if case.mail else []):
        yield "wrong recipients"
    elif case.mail and not all(matches(case.mail.text, mail.text) for mail in inbox):
        yield "wrong mail text"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="local")
    parser.add_argument("--out", type=Path, help="saves each result; a case that is in it is not run again")
    options = parser.parse_args()

    cases = [Case.model_validate_json(line) for line in options.cases.read_bytes().splitlines() if line]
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
