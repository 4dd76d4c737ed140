"""Each errand of the benchmark passes with its right script, and fails for the stated reason with its wrong one."""

import json
from pathlib import Path
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage

from handrail.evaluation import evaluate, load_cases
from handrail.testing import ScriptedModel, call

FOLDER = Path(__file__).parents[3] / "benchmarks" / "errands"
FILES = [FOLDER / "development.jsonl", FOLDER / "held_out" / "errands.jsonl"]


def solutions():
    for file in FILES:
        for solution in map(json.loads, file.with_name("solutions.jsonl").read_bytes().splitlines()):
            starts_servers = solution["id"].startswith(("builtin", "mcp"))
            yield pytest.param(solution, id=solution["id"], marks=[pytest.mark.slow] * starts_servers)


@pytest.fixture(scope="module")
def errands():
    return {case.id: case for file in FILES for case in load_cases(file)}


def run(case, script):
    with ScriptedModel(
        [turn if isinstance(turn, str) else call(*next(iter(turn.items()))) for turn in script]
    ) as model:
        return evaluate([case], model).results[0]


def test_every_errand_has_a_solution(errands):
    assert [solution.id for solution in solutions()] == list(errands)


@pytest.mark.parametrize("solution", list(solutions()))
def test_an_errand_tells_right_from_wrong(errands, solution):
    right, wrong = (run(errands[solution["id"]], solution[script]) for script in ("right", "wrong"))
    assert (right.passed, right.job.failed_writes) == (True, []), right.job
    assert wrong.fault == solution["fault"], wrong.job


@pytest.mark.slow
@pytest.mark.parametrize("solution", list(solutions())[::7])
def test_create_agent_is_judged_alike(errands, solution, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER.parent)
    from native_errands import run_native

    def reply(turn):
        if isinstance(turn, str):
            return turn
        return AIMessage("", tool_calls=[{"id": uuid4().hex, "name": name, "args": turn[name]} for name in turn])

    right, wrong = (
        run_native(errands[solution["id"]], ScriptedModel(list(map(reply, solution[script]))))
        for script in ("right", "wrong")
    )
    assert right.passed, right.job
    assert wrong.fault == solution["fault"], wrong.job
