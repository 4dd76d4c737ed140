"""A cleared write of an independent tool does not wait for the approval of another call."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from handrail import Agent, Gate, tool
from handrail.testing import ScriptedModel, call
from handrail.tools import ask_user
from support.hosts import HOSTS, Host


@pytest.fixture(params=["Agent", "compiled", *HOSTS])
def start(request):
    """Runs the calls, and returns what was done, a function that approves a sum, and the model."""

    def start(*calls, independent=True):
        done, model = [], ScriptedModel([list(calls), "ok"])

        @tool(risk="write", independent=independent, neutral=True, ask_if=lambda eur: eur >= 100)
        def pay(eur: int) -> str:
            """Pays."""
            done.append(eur)
            return f"Paid {eur}."

        tools = [pay, tool(lambda eur: done.append(eur), name="open_account", description="Opens.", neutral=True)]
        tools.append(ask_user)
        inbox = Gate(tools) if request.param in HOSTS else Agent(model, tools)
        if request.param == "Agent":
            inbox.run("go")
        else:
            saver = InMemorySaver()
            graph = Host(HOSTS[request.param](inbox, model, saver) if request.param in HOSTS else inbox.compile(saver))
            graph("go")

        def approve(eur):
            inbox.approve(next(each.id for each in inbox.pending() if each.args["eur"] == eur))
            if request.param != "Agent":
                graph(None)

        return done, approve, model

    return start


def test_each_runs_once_as_soon_as_it_is_cleared_and_the_results_keep_their_order(start):
    done, approve, model = start(*(call("pay", eur=eur) for eur in (500, 5, 600, 6)))
    assert sorted(done) == [5, 6]
    approve(600)
    assert done[2:] == [600]
    approve(500)
    told = [message.text for message in model.requests[1] if message.type == "tool"]
    assert (done[2:], told) == ([600, 500], ["Paid 500.", "Paid 5.", "Paid 600.", "Paid 6."])


def test_without_the_declaration_all_wait(start):
    assert start(call("pay", eur=500), call("pay", eur=5), independent=False)[0] == []


def test_it_does_not_pass_a_write_of_another_kind(start):
    done, approve, _ = start(call("pay", eur=4), call("open_account", eur=0), call("pay", eur=5))
    assert done == [4]
    approve(0)
    assert done == [4, 0, 5]


def test_it_does_not_pass_a_question_to_the_user(start):
    assert start(call("ask_user", question="Shall I?"), call("pay", eur=500), call("pay", eur=5))[0] == []
