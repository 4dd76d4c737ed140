"""What is kept of a run that did not finish, and what never is."""

import pytest

from handrail import Agent, tool
from handrail.base.settings import data_folder
from handrail.evaluation import evaluate
from support.chat_server import Failure

CASES = [{"prompt": f"Hello {number}", "expect": []} for number in range(5)]
DOWN = Failure(400, "down")


def look(word: str):
    """Look a word up."""


def run(server, *turns, cases=CASES[:2], model="ollama:test", tools=(look,), prompt=None, **options):
    """The report, and the prompts that were asked."""
    server.turns[:], server.requests[:] = turns, []
    report = evaluate(cases, model, agent=Agent(model, tools, prompt=prompt), resume=True, **options)
    return report, [request["messages"][-1]["content"] for request in server.requests]


def test_an_outage_is_asked_again_and_a_finished_run_is_not_replayed(server):
    report, _ = run(server, "Hi", DOWN)
    assert [(result.passed, bool(result.error)) for result in report.results] == [(True, False), (False, True)]
    report, asked = run(server, "Hi", cases=[CASES[1], CASES[0]])
    assert asked == ["Hello 1"]
    assert [(result.id, result.resumed) for result in report.results] == [("case-1", False), ("case-2", True)]
    assert report.scores[0].usage.input_tokens == 20
    assert run(server, "Hi", "Hi")[1] == ["Hello 0", "Hello 1"]
    assert list((data_folder() / "eval").iterdir()) == []


@pytest.mark.parametrize(
    "change",
    [
        {"cases": [CASES[0] | {"expect": "look"}]},
        {"cases": [CASES[0] | {"system": "Be brief."}]},
        {"tools": [tool(look, description="Find a word.")]},
        {"prompt": "Be brief."},
        {"model": "openai:test"},
        {"fresh": True},
        {},
    ],
)
def test_nothing_is_reused_after_a_change(server, change):
    run(server, "Hi", DOWN)
    if not change:
        server.models["test"] |= {"modified_at": "2030-01-01T00:00:00Z"}
    assert run(server, "Hi", **{"cases": CASES[:1]} | change)[1] == ["Hello 0"]


def test_a_dead_server_is_given_up_and_refused_cases_do_not_block_the_rest(server):
    report, asked = run(server, *[DOWN] * 5, cases=CASES)
    assert (len(asked), report.scores[0].not_scored) == (3, 5)
    report, asked = run(server, "Hi", "Hi", *[DOWN] * 3, cases=CASES)
    assert (asked[:2], report.scores[0].passed.of) == (["Hello 3", "Hello 4"], 2)


def test_a_damaged_result_is_asked_again(server):
    run(server, "Hi", DOWN)
    for path in (data_folder() / "eval").iterdir():
        path.write_text("{")
    assert run(server, "Hi", "Hi")[1] == ["Hello 0", "Hello 1"]
