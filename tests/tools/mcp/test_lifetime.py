"""An MCP server starts, fails, comes back and ends."""

import asyncio
import gc
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest

from handrail import Agent
from handrail.testing import ScriptedModel, call
from handrail.tools import calculate
from handrail.tools.mcp import mcp
from support.agents import scripted
from support.mcp_servers import PAY, READS, Stage, gone, names
from support.processes import Child, needs_fork, until


def test_nothing_starts_before_a_run_and_one_process_serves_every_run_and_loop(stage):
    agent = Agent(ScriptedModel([call("look"), "Seen."] * 3), [stage.server(risk=READS)], allow=["pay"])
    agent.replace(retries=1).compile()
    assert ("shop" in repr(agent), stage.log("start")) == (True, [])
    runs = [agent.run("Look", tool_choice="look"), asyncio.run(agent.arun("Look")), asyncio.run(agent.arun("Look"))]
    assert [run.calls[0].result for run in runs] == ["look ran"] * 3
    assert len(stage.log("start")) == 1


def test_a_write_that_kills_the_server_is_in_doubt_and_its_waiver_ends(stage, agent):
    stage.plan(actions={"pay": "die"})
    driver = agent(PAY, call("look"), PAY, tools=[stage.server(risk=READS)], allow=["pay"])
    (approval,) = driver.run("Pay ann 5").pending
    assert "out of memory" in driver.told[0] and "may have taken effect" in driver.told[0]
    assert driver.told[1] == "look ran"
    assert "may have happened" in approval.reason
    assert [name for name, _ in stage.log("call")] == ["pay", "look"]


@pytest.mark.parametrize("risk", ["read", "write"])
def test_a_server_that_died_while_idle_is_started_again_without_doubt(stage, risk):
    def kill_it(_):
        os.kill(pid := stage.log("start")[0], signal.SIGTERM)
        until(lambda: gone(pid))
        return PAY

    run = scripted([kill_it, "Paid."], [stage.server(risk=risk)], allow=["pay"]).run("Pay ann 5")
    assert (run.calls[0].result, len(stage.log("call")), len(stage.log("start"))) == ("pay ran", 1, 2)


def test_a_server_that_stays_dead_is_an_error_for_the_model(stage):
    def break_it(_):
        stage.plan(start="fail", stderr="disk full")
        os.kill(stage.log("start")[0], signal.SIGTERM)
        return PAY

    agent = scripted([break_it, "It is down."], [stage.server()], allow=["pay"])
    assert agent.run("Pay ann 5").status == "done"
    assert "Nothing was sent" in agent.told[0] and "disk full" in agent.told[0]


@pytest.mark.slow
def test_a_hung_server_is_replaced_and_its_write_is_unknown(stage, monkeypatch):
    monkeypatch.setattr(import_module("handrail.tools.mcp.connection"), "PROBE_SECONDS", 0.5)
    stage.plan(actions={"pay": "hang"})
    agent = scripted([PAY, call("look"), "Done."], [stage.server(risk=READS, timeout={"pay": 1})], allow=["pay"])
    (approval,) = agent.run("Pay ann 5").pending
    assert approval.unknown
    assert agent.settle(approval.id, "happened").calls[1].result == "look ran"
    assert [gone(pid) for pid in stage.log("start")] == [True, False]


def test_servers_that_cannot_start_are_reported_and_leave_the_rest_working(stage, tmp_path, caplog, capfd):
    with Stage(tmp_path / "a") as failing, Stage(tmp_path / "b") as silent:
        failing.plan(start="fail", stderr="\x1b[2Jbad key hunter2-hunter2")
        silent.plan(start="hang")
        broken = [failing.server(env={"API_KEY": "hunter2-hunter2"}), silent.server(start_timeout=0.2), mcp("no-such")]
        agent = scripted([call("look"), "Seen."], [calculate, *broken, stage.server(risk=READS)])
        assert agent.run("Look").steps[0].tools == ["calculate", "look", "pay"]
    for said in ("\\x1b[2Jbad key [secret]", "within 0.2 seconds", "no program 'no-such'"):
        assert caplog.text.count(said) >= 1
    assert "hunter2" not in caplog.text
    assert capfd.readouterr() == ("", "")


def test_a_server_that_failed_is_tried_again(stage, monkeypatch):
    monkeypatch.setattr(import_module("handrail.tools.mcp.connection"), "RETRY_SECONDS", 0)
    stage.plan(start="fail")
    agent = Agent(ScriptedModel([]), [server := stage.server()])
    assert names(agent) == []
    stage.plan(start=None)
    assert (names(agent), server.problem) == (["look", "pay"], None)


def test_a_server_gets_its_own_variables_and_none_of_our_keys(stage, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ours-0123456789")
    stage.plan(actions={"look": "environment"})
    server = stage.server(risk="read", env={"SHOP_TOKEN": "their-token", "ROOT": "/srv/shop"}, cwd=stage.folder)
    seen = json.loads(scripted([call("look"), "Seen."], [server]).run("Look").calls[0].result)
    assert "OPENAI_API_KEY" not in seen
    assert (seen["SHOP_TOKEN"], seen["ROOT"], Path(seen["cwd"])) == ("[secret]", "/srv/shop", stage.folder)


@pytest.mark.parametrize(
    ("answer", "doubtful"),
    [
        ({"result": {"content": [{"type": "text", "text": "It broke"}], "isError": True}}, True),
        ({"error": {"code": -32603, "message": "It broke"}}, True),
        ({"error": {"code": -32602, "message": "It broke"}}, False),
    ],
)
def test_a_failed_write_may_have_happened_unless_its_arguments_were_refused(stage, answer, doubtful):
    stage.plan(actions={"pay": answer})
    agent = scripted([PAY, "It failed."], [stage.server()], allow=["pay"])
    agent.run("Pay ann 5")
    assert "It broke" in agent.told[0] and ("may have taken effect" in agent.told[0]) == doubtful
    assert len(stage.log("call")) == 1


@pytest.mark.slow
def test_threads_share_one_process(stage):
    server = stage.server()
    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(lambda _: scripted([PAY, "Paid."], [server], allow=["pay"]).run("Pay ann 5"), range(6))
        assert [run.calls[0].result for run in runs] == ["pay ran"] * 6
    assert (len(stage.log("start")), len(stage.log("call"))) == (1, 6)


@pytest.mark.slow
def test_a_server_ends_when_it_is_closed_or_no_longer_used(stage):
    with mcp(stage.command) as server:
        server.tools()
    assert gone(stage.log("start")[0])
    server.tools()
    del server
    gc.collect()
    until(lambda: gone(stage.log("start")[1]))


@pytest.mark.slow
@needs_fork
def test_a_forked_child_starts_its_own_server_and_leaves_ours(stage):
    def look():
        return scripted([call("look"), "Seen."], [server], store=":memory:").run("Look").calls[0].result

    server = stage.server(risk="read")
    assert [look(), Child(look).result(), look()] == ["look ran"] * 3
    assert len(stage.log("start")) == 2
