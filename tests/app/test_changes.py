"""What a run changed stands beside its answer, whatever the answer claims."""

import pytest

from handrail import Agent, ToolError, tool
from handrail.testing import ScriptedModel, call
from handrail.views.changes import summary


@tool(risk="read")
def find() -> str:
    """Find a book."""
    return "B17"


@tool(risk="write")
def lend(days: int) -> str:
    """Lend it."""
    if days > 14:
        raise ToolError("Too long.")
    return "Lent."


def run_of(*calls, approve=True):
    agent = Agent(ScriptedModel([*calls, "I have lent it."]), [find, lend], store=":memory:")
    return agent.run("Lend it", on_approval=lambda _: approve)


def test_changes_are_the_writes_that_succeeded():
    run = run_of(call("find"), call("lend", days=30), call("lend", days=14))
    assert [(each.tool, each.args) for each in run.changes] == [("lend", {"days": 14})]
    assert summary(run) == [("Failed", "lend(days=30)"), ("Changed", "lend(days=14)")]


@pytest.mark.parametrize("calls", [[], [call("find")], [call("lend", days=3)]])
def test_a_claim_without_a_write_is_shown_beside_the_truth(calls):
    run = run_of(*calls, approve=False)
    assert run.changes == []
    assert "Nothing was changed." in run._repr_html_()


def test_a_write_that_failed_may_have_changed_something():
    assert summary(run_of(call("lend", days=30))) == [("Failed", "lend(days=30)")]
