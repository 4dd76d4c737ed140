"""Public servers, servers on the SDK over HTTP, and whole processes of our own."""

import json
import logging
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

from handrail.testing import call
from handrail.tools.mcp import mcp
from support.agents import scripted
from support.mcp_servers import gone
from support.processes import ROOT, free_port, program, until
from support.web import web_site

pytestmark = pytest.mark.slow
TOKEN = {"Authorization": "Bearer right-token"}


def test_the_public_time_server():
    with mcp("mcp-server-time --local-timezone UTC", risk="read") as time:
        good = call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
        run = scripted([[good, call("get_current_time", timezone="Mars/Base")], "21:00."], [time]).run("When?")
    assert [made.status for made in run.calls] == ["done", "error"]
    assert "T21:00:00+09:00" in run.calls[0].result and "Mars/Base" in run.calls[1].result


def handrail(*words, code=0, cwd=None):
    command = [sys.executable, "-P", "-m", "handrail", *words]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=120, cwd=cwd)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
    return done


def test_the_public_git_server_commits_after_a_yes_from_another_process(server, tmp_path, monkeypatch):
    def git(*words):
        return subprocess.run([program("git"), "-C", repo, *words], capture_output=True, text=True).stdout

    (repo := tmp_path / "repo").mkdir()
    if tuple(map(int, re.findall(r"\d+", git("version"))[:2])) < (2, 52):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("mcp-server-git needs Git 2.52")
    (repo / "a.txt").write_text("a")
    git("init")
    entry = {"command": "mcp-server-git", "args": ["--repository", str(repo)], "risk": {"git_status": "read"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"git": entry}}))
    monkeypatch.setenv("HANDRAIL_MCP_CONFIG", str(tmp_path / "mcp.json"))
    at = {"repo_path": str(repo)}
    server.turns += [
        call("git_add", at, files=["a.txt"]),
        call("git_status", at),
        call("git_commit", at, message="One"),
    ]
    waiting = handrail("run", "Commit a.txt", "-m", "openai:test", "--allow", "git_add", code=3, cwd=repo)
    assert (git("status", "--short"), git("log")) == ("A  a.txt\n", "")

    monkeypatch.delenv("HANDRAIL_MCP_CONFIG")
    server.turns += ["Committed."]
    assert handrail("approve", re.search(r"approve (\w+)", waiting.stderr)[1], cwd=tmp_path).stdout == "Committed.\n"
    assert git("log", "--format=%s") == "One\n"


def test_the_commands_list_try_and_permit_a_servers_tools(stage, server, monkeypatch):
    servers = {"shop": {"command": stage.command, "risk": {"look": "read"}}, "lost": {"command": "no-such"}}
    monkeypatch.setenv("HANDRAIL_MCP_SERVERS", json.dumps(servers))
    listing = handrail("tools")
    assert re.search(r"look +read +\[shop] Does it.\npay +write", listing.stdout)
    assert "lost cannot be started: there is no program 'no-such'" in listing.stderr
    server.turns += [call("calculate", expression="1234 * 5678")]
    rows = json.loads(handrail("doctor", "--json", "-m", "openai:test", code=1).stdout)
    assert [row["ok"] for row in rows if row["check"] == "mcp"] == [True, False]
    handrail("allow", "pay", "to=ann")
    server.turns += [call("pay", to="ann", eur=5), "Paid."]
    handrail("run", "Pay", "-m", "openai:test")
    assert stage.log("call") == [("pay", {"to": "ann", "eur": 5})]
    assert all(map(gone, stage.log("start")))


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_stubborn_server_and_its_child_end_with_our_process(stage, ending):
    stage.plan(stubborn=True, stderr="noise")
    code = f"from handrail.tools.mcp import mcp; s = mcp({stage.command}); print(len(s.tools()), flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-P", "-c", code], text=True, **pipes) as ours:
        assert ours.stdout.readline() == "2\n"
        if ending == "kill":
            ours.send_signal(signal.SIGKILL)
        assert ours.communicate("\n") == ("", "")
    until(lambda: all(map(gone, stage.log("start") + stage.log("child"))), 20)


def test_a_program_that_refuses_the_old_handshake_is_asked_in_the_new_protocol(tmp_path):
    with mcp([sys.executable, "-P", ROOT / "tests/support/mcp_sdk.py", "stdio", "0", tmp_path / "ledger"]) as modern:
        run = scripted([call("pay", eur=1), "Paid."], [modern], allow=["pay"]).run("Pay 1")
    assert run.calls[0].result == '{"paid":1}'


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_a_write_is_not_sent_to_a_frozen_server(stage, monkeypatch):
    def freeze(_):
        os.kill(stage.log("start")[0], signal.SIGSTOP)
        return pay

    monkeypatch.setattr(import_module("handrail.tools.mcp.connection"), "PROBE_SECONDS", 1)
    pay = call("pay", to="ann", eur=5)
    agent = scripted([freeze, pay, "Paid."], [stage.server(timeout=2)], allow=["pay"])
    first, second = agent.run("Pay ann 5").calls
    assert ("Nothing was sent" in first.result, second.result, len(stage.log("call"))) == (True, "pay ran", 1)
    assert gone(stage.log("start")[0])


@contextmanager
def shop(transport, port, ledger):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-P", ROOT / "tests/support/mcp_sdk.py", transport, str(port), ledger]
    with subprocess.Popen(command) as process:
        try:
            until(listens)
            yield
        finally:
            process.kill()


@pytest.mark.parametrize("transport", ["stateless", "sessions", "sse"])
def test_a_server_over_http_through_a_change_a_crash_and_a_restart(transport, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    port, ledger = free_port(), Path(tmp_path, "ledger")
    url = f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}?key=in-the-url"
    with mcp(url, headers=TOKEN, risk={"*": "read", "pay": "write"}) as remote:
        assert (remote.tools(), "cannot be reached" in remote.problem) == ((), True)
        remote.close()
        with shop(transport, port, ledger):
            stranger = mcp(url, headers={"Authorization": "Bearer wrong-token"})
            assert (stranger.tools(), "HTTP 401" in stranger.problem) == ((), True)
            turns = [call("unlock"), call("treasure"), call("pay", eur=1), "Paid.", call("pay", eur=2, crash=True)]
            agent = scripted([*turns, "It crashed.", call("pay", eur=3), "Paid."], [remote])
            run = agent.run("Go", on_approval=lambda _: True)
            assert [made.result for made in run.calls] == ["unlocked", "gold", '{"paid":1}']
        with shop(transport, port, ledger):
            assert "may have taken effect" in agent.run("Go", on_approval=lambda _: True).calls[0].result
        with shop(transport, port, ledger):
            assert agent.run("Go", on_approval=lambda _: True).calls[0].status == "done"
    assert ledger.read_text().split() == ["1", "2", "3"]
    assert "in-the-url" not in caplog.text and "-token" not in caplog.text


def test_the_token_for_a_server_on_this_machine_goes_to_no_proxy(monkeypatch):
    with web_site() as proxy, web_site() as site:
        for name in ("HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        site.serve("/sse", "", 401)
        with mcp(f"{site.url}/sse", headers=TOKEN) as local:
            local.tools()
    assert (proxy.paths, set(site.paths)) == ([], {"/sse"})
