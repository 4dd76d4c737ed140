"""A real MCP server on stdio, through the middleware and through the node."""

import sys

import pytest
from langgraph.types import Command

from handrail import Gate, mcp
from handrail.testing import call
from support.hosts import HOSTS, Host, asked
from support.mcp_servers import PAY, READS, Stage


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path / "server") as staged:
        yield staged


def test_a_servers_read_runs_and_its_write_waits_for_a_yes_from_elsewhere(host, stage):
    graph = host(Gate([stage.server(risk=READS)]), [call("look"), PAY, "ok"])
    (request,) = asked(graph("go"))
    assert ("MCP server shop" in request["description"], stage.log("call")) == (True, [("look", {})])
    Gate().approve(request["id"], {"eur": 2})
    for _ in range(2):
        assert graph(None)["messages"][-1].text == "ok"
    assert (stage.log("call")[1:], len(stage.log("start"))) == ([("pay", {"to": "ann", "eur": 2})], 1)


@pytest.mark.parametrize("kind", HOSTS)
def test_a_write_that_kills_its_server_is_not_sent_again_unasked(kind, stage):
    stage.plan(actions={"pay": "die"})
    graph = Host.of(kind, Gate([stage.server()], allow=["pay"]), [PAY, PAY])
    assert ("may have happened" in asked(graph("Pay ann 5"))[0]["description"], len(stage.log("call"))) == (True, 1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", HOSTS)
def test_a_published_server(kind):
    server = mcp([sys.executable, "-m", "mcp_server_time"])
    convert = call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
    graph = Host.of(kind, Gate([server]), [convert, "ok"])
    try:
        assert asked(graph("go"))[0]["name"] == "convert_time"
        graph(Command(resume="yes"))
    finally:
        server.close()
    assert "T21:00:00+09:00" in graph.told[0]
