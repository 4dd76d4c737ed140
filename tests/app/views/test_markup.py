"""The timeline and the card without controls, in a notebook's output and in a saved page."""

import copy
import dataclasses
import pickle
import stat
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from langchain_core.messages import AIMessage

from handrail import Agent, Settings, tool, untrusted
from handrail.cli import cli
from handrail.testing import ScriptedModel, call

HOSTILE = '</pre><img src=x onerror="alert(1)"> $x^2$ \\(y\\) {{ 7 * 7 }} \u202egnp.exe \x1b[2J\x00'
SPELT = '</pre><img src=x onerror="alert(1)"> $x^2$ \\(y\\) {{ 7 * 7 }} \\u202egnp.exe \\x1b[2J\\x00'


def parsed(run):
    return BeautifulSoup(run._repr_html_(), "html.parser")


def titles(soup):
    return [title.text for title in soup.select("b")]


def test_it_shows_calls_retries_decisions_times_and_tokens(shop):
    answer = AIMessage("Paid.", usage_metadata={"input_tokens": 1200, "output_tokens": 7, "total_tokens": 1207})
    model = ScriptedModel(["", call("status"), call("refund", order="A", eur=30), answer])
    agent = Agent(model, shop.tools)
    soup = parsed(agent.approve(agent.run("Refund A").pending[0].id, {"eur": 20}, by="ann"))
    assert titles(soup) == [
        *("User", "Model", "Feedback to the model", "Model, retry", "Call: invalid"),
        *("Model, retry", "Call: done", "Model", "Done"),
    ]
    text = " ".join(soup.get_text(" ").split())
    assert 'refund(order="A", eur=30.0) Asked' in text
    assert "Edited and approved by ann, 20" in text
    assert 'Changed to refund(order="A", eur=20.0)' in text
    assert "4 requests · 2 calls · 1,200 tokens in, 7 out" in text
    assert "ms" in soup.select("b")[6].parent.text


def test_it_starts_at_the_latest_request_with_all_its_parts():
    agent = Agent(ScriptedModel(["One.", "Two."]))
    run = agent.run(["Answer this:", untrusted("A mail")], thread=agent.run("Earlier").thread)
    assert titles(parsed(run)) == ["User", "Untrusted input", "Model", "Done"]


def test_text_from_outside_stays_text_wherever_it_stands():
    @tool(risk="write", preview=lambda text: HOSTILE)
    def post(text: str) -> str:
        """Post a text."""
        return HOSTILE

    model = ScriptedModel([[HOSTILE, call(HOSTILE)], call("post", text=HOSTILE), call("post", text="again")])
    agent = Agent(model, [post])
    run = agent.run(HOSTILE, thread="<i>$t$</i>")
    soup = parsed(agent.approve(run.pending[0].id, by="<u>$a$</u>"))
    assert {tag.name for tag in soup.find_all()} <= {"div", "span", "b", "pre", "code"}
    assert [text for text in soup.strings if "$" in text and text.parent.name not in ("pre", "code")] == []
    assert not {"\u202e", "\x1b", "\x00"} & set(soup.text)
    assert sum(pre.text.startswith(SPELT) for pre in soup.select("pre")) == 4  # request, reply, result, preview


def test_a_long_result_is_folded_whole_and_a_preview_is_never_folded(shop):
    long = "\n".join(f"line {number}" for number in range(500))
    agent = Agent(ScriptedModel([[long, call("refund", order="A", eur=1, note=long)]]), shop.tools)
    run = agent.run("Go")
    soup = parsed(run)
    folded = soup.select_one("details")
    assert folded.find_previous("pre").text + folded.pre.text == long
    assert not soup.find("pre", string=run.pending[0].preview).find_parent("details")


def test_a_card_without_controls_says_how_to_decide(shop):
    agent = Agent(ScriptedModel([call("refund", order="A", eur=30), "Paid."]), shop.tools)
    command = parsed(agent.run("Refund A")).select("pre")[-1].text.splitlines()[0]
    assert eval(command).text == "Paid."


def test_a_waiting_run_is_still_plain_data(shop):
    run = Agent(ScriptedModel([call("refund", order="A", eur=30)]), shop.tools).run("Refund A")
    assert pickle.loads(pickle.dumps(run)) == copy.deepcopy(run) == run
    assert list(run.to_dict()) == list(dataclasses.asdict(run))


@pytest.fixture
def thread(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent = Agent(ScriptedModel(["Grüße", call("refund", order="A", eur=30)]), shop.tools)
    return agent.run("Refund A", thread=agent.run(HOSTILE, thread="../a<b").thread)


def test_log_saves_all_turns_as_one_private_file(thread):
    assert CliRunner().invoke(cli, ["log", thread.thread, "--html"]).exit_code == 0
    (path,) = Path().iterdir()
    assert path.name == "handrail-___a_b.html"
    assert sys.platform == "win32" or stat.S_IMODE(path.stat().st_mode) == 0o600
    soup = BeautifulSoup(path.read_bytes(), "html.parser")
    assert titles(soup) == ["User", "Model", "User", "Model", "Call: waiting", "Waiting", "Approval needed"]
    assert "Grüße" in soup.text and f"handrail approve {thread.pending[0].id}" in soup.text
    assert soup.select("script, link, [src], [href]") == []
    assert CliRunner().invoke(cli, ["log", thread.thread, "--html", "-"]).stdout_bytes == path.read_bytes()


def test_log_names_what_is_wrong_with_a_request_for_a_page(thread):
    for words, said in [
        (["--html", thread.thread], "handrail log THREAD --html"),
        ([thread.thread, "--html", "--json"], "no other format"),
        ([thread.thread, "--html", "missing/a.html"], "cannot be written"),
        ([thread.thread, "--html", str(Settings.load().store)], "is a store"),
    ]:
        result = CliRunner().invoke(cli, ["log", *words])
        assert result.exit_code == 2 and said in result.output
