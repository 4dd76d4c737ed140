"""A user's program under strict mypy. Each `type: ignore` has to be needed, or mypy reports it."""

import subprocess
import sys

import pytest

from support.processes import ROOT

PROGRAM = '''
from dataclasses import dataclass
from typing import TypedDict, assert_type

from pydantic import BaseModel

from handrail import Agent, Context, Run, tool


@dataclass
class Services:
    rate: float


class Paid(BaseModel):
    eur: float


class Refused(TypedDict):
    reason: str


@tool(risk="read")
def convert(eur: float, ctx: Context[Services]) -> float:
    """Convert."""
    assert_type(ctx.deps, Services)
    ctx.deps.fee  # type: ignore[attr-defined]
    return eur * ctx.deps.rate


def prompt(ctx: Context[Services]) -> str:
    return f"The rate is {ctx.deps.rate}."


def bare(ctx: Context, run: Run) -> None:
    print(ctx.deps.anything, run.output)


agent = Agent("ollama:qwen3", [convert], deps=Services(1.1), prompt=prompt)
assert_type(agent, Agent[Services])
assert_type(convert(1, Context(deps=Services(1.1))), float)
assert_type(agent.run("go", output=Paid).output, Paid | None)
assert_type(agent.run("go", output=Services).output, Services | None)
assert_type(agent.run("go", output=list[Refused]).output, list[Refused] | None)
assert_type(agent.run("go", output=Paid | Refused).output, Paid | Refused | None)
decided: Run[Paid] = agent.approve("id", deps=Services(1.2), config={"tags": ["shop"]})
plain = Agent("ollama:qwen3", prompt=lambda ctx: f"For {ctx.user}")
untyped = plain.run("go", deps=object())

for item in agent.stream("go", output=Paid):
    if isinstance(item, Run):
        assert_type(item.output, Paid | None)
    elif item["type"] == "text":
        assert_type(item["text"], str)


async def main() -> None:
    assert_type((await agent.arun("go", output=Paid)).output, Paid | None)


agent.run("go", deps="text")  # type: ignore[arg-type]
agent.approve("id", deps="text")  # type: ignore[arg-type]
agent.resume("thread", dep=Services(1))  # type: ignore[call-arg]
Agent("ollama:qwen3", deps="text", prompt=prompt)  # type: ignore[arg-type]
'''


@pytest.mark.slow
def test_a_checker_follows_deps_and_output(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM, "utf-8")
    command = [sys.executable, "-m", "mypy", "--strict", path]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
