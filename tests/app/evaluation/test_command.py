"""`handrail eval` as it is typed."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from handrail.cli import cli
from handrail.evaluation import load_cases
from handrail.testing import call
from support.chat_server import Failure
from support.processes import ROOT

AGENT = '''
from pathlib import Path
from handrail import Agent

def refund(eur: float):
    """Does stuff."""
    Path("ledger.txt").touch()

agent = Agent("ollama:test", [refund], store="shop.db", prompt="You keep a shop.")
'''
CASES = '{"prompt": "Refund 20.", "expect": {"refund": {"eur": 20}}}\n{"prompt": "Hello.", "expect": []}\n'
WORDS = ["eval", "cases.jsonl", "-a", "scored_shop:agent"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("scored_shop.py").write_text(AGENT)
    Path("cases.jsonl").write_text(CASES)


def handrail(*words, code=0):
    done = CliRunner().invoke(cli, words, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def test_models_stand_side_by_side_and_each_failure_is_shown_as_text(server):
    server.turns += [call("refund", eur=20), "Hi.", "No\x1b[2J\nway.", "Hi."]
    done = handrail(*WORDS, "-m", "ollama:test", "-m", "openai:test", "--fail-under", "60", code=1)
    assert re.search(r"ollama:test +openai:test\npassed +2/2  100% \[34-100] +1/2  50% \[9-91]\n", done.stdout)
    assert "20 (8 cached)" in done.stdout
    assert "refund has a vague description" in done.stdout
    assert re.search(
        r'FAIL +line-1 .*: no call\n.*Refund 20.\n.*refund\(eur=20\)\n.*"No\\u001b\[2J\\nway."', done.stderr
    )
    assert "Fewer than 60% passed with openai:test." in done.stderr


def test_a_mistake_is_reported_before_any_model_is_asked(server):
    Path("cases.jsonl").write_text(CASES + '{"prompt": "?", "expect": "refnd"}')
    assert "cases.jsonl, line 3: " in json.loads(handrail(*WORDS, "--json", code=2).stdout)["error"]
    assert "names no model" in handrail("eval", "-m", "ollama:test", "-m", "qwen", code=2).stderr
    assert server.requests == []


def test_an_outage_fails_the_command_but_no_case(server):
    server.turns += [Failure(401, "bad key"), "Hi."]
    report = json.loads(handrail(*WORDS, "--json", code=1).stdout)
    assert (report["status"], report["scores"][0]["passed"]["share"]) == ("failed", 1)
    assert "bad key" in report["results"][0]["error"]


def test_without_a_file_the_built_in_set_is_used(server):
    server.turns += ["Hello."] * 50
    [score] = json.loads(handrail("eval", "-m", "ollama:test", "--limit", "1", "--json").stdout)["scores"]
    assert score["passed"]["of"] == len(load_cases(limit=1)) == len(server.requests)
    assert (score["rightly_no_call"]["share"], score["right_tool"]["share"]) == (1, 0)


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_it_goes_on_after_being_stopped(server, how, code):
    def stop(request):
        process.send_signal(how)
        process.wait(60)
        return "Too late."

    server.turns += [call("refund", eur=20), stop, "Hi."]
    process = subprocess.Popen([sys.executable, "-P", "-m", "handrail", *WORDS])
    assert process.wait(120) == code
    results = json.loads(handrail(*WORDS, "--json").stdout)["results"]
    assert [(result["passed"], result["resumed"]) for result in results] == [(True, True), (True, False)]
    assert "You keep a shop." in server.requests[0]["messages"][0]["content"]
    assert not any(Path(name).exists() for name in ("ledger.txt", "shop.db"))


def test_the_manuals_cases_have_no_mistake():
    blocks = re.findall(r"```jsonl\n(.*?)```", (ROOT / "docs/eval.md").read_text("utf-8"), re.DOTALL)
    Path("cases.jsonl").write_text("".join(blocks))
    cases = "".join(blocks).count('"prompt"')
    assert handrail("eval", "cases.jsonl", "--check").stdout == f"No mistake in {cases} cases.\n"
