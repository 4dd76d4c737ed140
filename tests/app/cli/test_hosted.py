"""The command, from another process, on the threads of a user's own graph."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from handrail.testing import ScriptedModel, call
from support.command import handrail
from support.hosts import Host

pytestmark = pytest.mark.slow
SHOP = '''
import asyncio
from pathlib import Path
from handrail import Agent, Approvers, Gate, tool

@tool(risk="write", targets=["order"])
def refund(order: str, eur: float) -> str:
    """Pay money back."""
    with Path("ledger.txt").open("a") as ledger:
        print(order, eur, file=ledger)
    return "paid"

@tool(risk="write", timeout=0.05)
async def ship() -> str:
    """Ship the goods."""
    await asyncio.sleep(60)

@tool(approvers=Approvers("finance", count=2))
def pay() -> str:
    """Pay the rent."""
    return "paid"

gate = Gate([refund, ship, pay], store="shop.db", name="shop", roles={"finance": ["ann", "bob"]})
agent = Agent("ollama:test", [refund], store="shop.db", name="desk")
'''
PROGRAM = """
import pickle, sys
from pathlib import Path
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from handrail.testing import ScriptedModel, call
from shop import gate

saver, file = InMemorySaver(), Path("saver.pickle")
if resumes := file.exists():
    saver.storage["t"][""], writes, saver.blobs = pickle.loads(file.read_bytes())
    saver.writes.update(writes)
model = ScriptedModel(["Paid." if resumes else call("refund", order="A", eur=30)])
graph = create_agent(model, middleware=[gate.middleware()], checkpointer=saver)
result = graph.invoke(None if resumes else {"messages": ["Refund A"]}, {"configurable": {"thread_id": "t"}})
file.write_bytes(pickle.dumps((saver.storage["t"][""], dict(saver.writes), dict(saver.blobs))))
sys.stdout.write(result["messages"][-1].text)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(SHOP)
    return runpy.run_path("shop.py", run_name="shop")


def gated(gate, *turns, tools=()):
    model = ScriptedModel(list(turns))
    return Host(create_agent(model, tools, middleware=[gate.middleware()], checkpointer=InMemorySaver()), model)


def refund(order):
    return call("refund", order=order, eur=30)


def asked(result):
    return result["__interrupt__"][0].value["action_requests"][0]["id"]


def ledger():
    return Path("ledger.txt").read_text().splitlines() if Path("ledger.txt").exists() else []


def test_a_gates_call_is_edited_with_the_gate_and_runs_when_the_users_program_starts_again(module):
    def program():
        return subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=120)

    program()
    id = module["gate"].pending()[0].id
    listed = handrail("pending", "-a", "shop:gate")
    assert (id in listed.stdout, "handrail approve ID -a shop:gate" in listed.stderr) == (True, True)
    assert "valid number" in handrail("approve", id, "-a", "shop:gate", "--set", "eur=lots", code=2).stderr
    said = handrail("approve", id, "-a", "shop:gate", "--set", "eur=20").stderr
    assert ("Recorded: approved as edited.\nYour graph acts on it" in said, ledger()) == (True, [])
    assert "graph.invoke(None, config)" in handrail("resume", "t", code=2).stderr
    assert (program(), ledger()) == ("Paid.", ["A 20.0"])
    assert "already approved" in handrail("approve", id, code=1).stderr
    assert re.search(rf"{id}: approved by .*← done: paid\nhosted: ", handrail("log", "t").stdout, re.S)
    assert re.match(r"t .* hosted +Refund A", handrail("log").stdout)


def test_every_decision_but_an_edit_needs_only_the_store(module, monkeypatch):
    Path("shop.py").unlink()
    monkeypatch.setenv("HANDRAIL_STORE", "shop.db")
    graph = gated(module["gate"], refund("A"), refund("B"), refund("C"), call("ship"), "Done.")
    id = asked(graph("Refund them"))
    assert "-a module:name" in handrail("approve", id, "--set", "eur=1", code=2).stderr
    assert "Recorded: approved, always." in handrail("approve", id, "--always").stderr
    assert "Recorded: rejected." in handrail("reject", asked(graph(None)), "too", "late").stderr
    handrail("respond", asked(graph(None)), "Paid in cash")
    handrail("approve", asked(graph(None)))
    assert "Recorded: not happened." in handrail("settle", asked(graph(None)), "not-happened").stderr
    assert (graph(None)["messages"][-1].text, ledger()) == ("Done.", ["A 30.0"])
    assert ("too late" in graph.told[1], "Paid in cash" in graph.told[2]) == (True, True)
    (grant,) = json.loads(handrail("permissions", "--json").stdout)
    assert (grant["agent"], grant["targets"]) == ("shop", {"order": ["A"]})


def test_a_call_with_approvers_needs_the_gates_roles_and_every_yes(module, monkeypatch):
    monkeypatch.setenv("HANDRAIL_STORE", "shop.db")
    monkeypatch.setenv("LOGNAME", "ann")
    graph = gated(module["gate"], call("pay"), "Paid.")
    id = asked(graph("Pay"))
    assert "with -a" in handrail("approve", id, code=2).stderr
    said = handrail("approve", id, "-a", "shop:gate", code=3).stderr
    assert said.endswith("Recorded: 1 of the 2 approvals that this call needs.\n")
    module["gate"].approve(id, by="bob")
    assert (graph(None)["messages"][-1].text, graph.told) == ("Paid.", ["paid"])
    assert "yes from: ann (finance)" in handrail("log", "--record").stdout
    assert "approved by ann, bob" in handrail("log", "t").stdout


def test_a_permission_is_granted_to_a_gate_and_revoked(module):
    graph = gated(module["gate"], refund("A"), "Paid.", refund("A"))
    id = handrail("allow", "refund", "order=A", "-a", "shop:gate").stdout.split()[0]
    assert (graph("Refund A")["messages"][-1].text, ledger()) == ("Paid.", ["A 30.0"])
    handrail("revoke", id)
    assert asked(graph("Refund A again"))
    assert "in thread t" in handrail("allow", "refund", "-t", "t", "-a", "shop:gate").stdout
    assert "is a Gate, which has no model" in handrail("run", "Hi", "-a", "shop:gate", code=2).stderr


def test_an_edit_of_a_tool_that_only_the_agent_has_is_checked_by_the_graph(module):
    def label(copies: int, tags: list[str]) -> str:
        """Print labels."""
        return repr((copies, tags))

    graph = gated(module["gate"], call("label", copies=1, tags=[]), "Done.", tools=[label])
    handrail("approve", asked(graph("Print")), "-a", "shop:gate", "--set", "copies=2", "--set", 'tags=["a"]')
    graph(None)
    assert "(2, ['a'])" in graph.told[0]


def test_a_compiled_agent_under_another_checkpointer(module):
    graph = Host(
        module["agent"].replace(model=ScriptedModel([refund("A"), refund("B"), "Paid."])).compile(InMemorySaver())
    )
    said = handrail("approve", asked(graph("Refund them")), "-a", "shop:agent", "--set", "order=C\u200b").stderr
    assert 'Changed: refund(order="C\\u200b")' in said
    assert json.loads(handrail("approve", asked(graph(None)), "--json").stdout)["calls"][1]["status"] == "approved"
    assert (graph(None)["messages"][-1].text, len(ledger())) == ("Paid.", 2)
    assert handrail("log", "t").stdout.count("← done") == 2
