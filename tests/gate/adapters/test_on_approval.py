"""A gate's `on_approval` hears each question once."""

import pytest

from handrail import Approvers, Gate, tool
from handrail.testing import call

A, B = call("refund", order="A", eur=30), call("refund", order="B", eur=5)


def test_an_open_question_is_not_heard_again(host, shop):
    heard = []
    graph = host(gate := Gate(shop.tools, on_approval=heard.append), [[A, B], "ok"])
    graph("go")
    graph(None)
    gate.approve(heard[0].id)
    graph(None)
    graph(None)
    assert [approval.args["order"] for approval in heard] == ["A", "B"]


def test_a_question_is_heard_again_if_the_function_has_failed(host, shop):
    heard = []

    def notify(approval):
        heard.append(approval.id)
        if len(heard) == 1:
            raise ConnectionError("down")

    graph = host(Gate(shop.tools, on_approval=notify), [A])
    with pytest.raises(ConnectionError):
        graph("go")
    graph(None)
    graph(None)
    assert heard == [heard[0]] * 2


def test_a_question_is_heard_once_more_after_a_yes_that_is_not_the_last(host):
    heard, pay = [], tool(lambda: "Paid.", name="pay", description="Pays.", approvers=Approvers("finance", count=2))
    graph = host(gate := Gate([pay], roles={"finance": ["ann", "bo"]}, on_approval=heard.append), [call("pay")])
    graph("go")
    gate.approve(heard[0].id, by="ann")
    graph(None)
    graph(None)
    assert [list(approval.approved_by) for approval in heard] == [[], ["ann"]]
