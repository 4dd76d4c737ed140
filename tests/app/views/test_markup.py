"""The timeline and the card without controls, in a notebook's output and in a saved page."""

import copy
import dataclasses
import json
import pickle
import re
import stat
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from handrail import Agent, Settings, tool, untrusted
from handrail.cli import cli
from handrail.cli.lookup import main_store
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


@pytest.fixture(autouse=True)
def own_store():
    """The command line opens its store once in a process."""
    main_store.cache_clear()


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
    Path("mine.html").write_text("Mine")
    for words, said in [
        (["--html", thread.thread], "handrail log THREAD --html"),
        ([thread.thread, "--html", "--json"], "no other format"),
        ([thread.thread, "--html", "missing/a.html"], "cannot be written"),
        ([thread.thread, "--html", "mine.html"], "already exists"),
        ([thread.thread, "--html", str(Settings.load().store)], "is a store"),
    ]:
        result = CliRunner().invoke(cli, ["log", *words])
        assert result.exit_code == 2 and said in " ".join(result.output.split())
    assert Path("mine.html").read_text() == "Mine"


def test_log_numbers_a_page_whose_name_is_taken(thread):
    Path("handrail-___a_b.html").write_text("Mine")
    assert "handrail-___a_b-2.html" in CliRunner().invoke(cli, ["log", thread.thread, "--html"]).output
    assert Path("handrail-___a_b.html").read_text() == "Mine"


@pytest.mark.parametrize("form", [["--html", "-"], []], ids=["page", "text"])
def test_log_shows_turns_without_an_answer_and_who_said_always(shop, form, each_store):
    def log():
        shown = CliRunner().invoke(cli, ["log", "t", *form], catch_exceptions=False).output
        shown = BeautifulSoup(shown, "html.parser").get_text(" ") if form else shown
        return re.sub(r"\d{4}-\d\d-\d\d [\d:]+( [A-Z+-][A-Z\d]+)?", "TIME", " ".join(shown.split())).lower()

    turns = [RuntimeError("the model is gone"), call("erase", order="A"), call("refund", order="A", eur=30)]
    agent = Agent(ScriptedModel([*turns, call("refund", order="A", eur=5), "Paid."]), shop.tools)
    agent.run("One", thread="t")
    agent.cancel(agent.run("Two", thread="t").thread)
    agent.approve(agent.run("Three", thread="t").pending[0].id, by="ann", always=True)
    (grant,) = agent.permissions()
    assert re.search("one failed\\W+time .*the model is gone.* two .* cancelled\\W+time .* three", log())
    assert f"permission {grant.id}, given by ann, time" in log()
    agent.revoke(grant.id)
    assert re.search(r'always,? by ann, time: later refund calls whose order is one of \["a"\] run unasked', log())


@pytest.mark.parametrize("words", [["log"], ["log", "--record"], ["resume"], ["delete"], ["approve"]], ids=" ".join)
def test_an_unknown_id_names_the_store_and_how_to_choose_another(thread, words):
    said = CliRunner().invoke(cli, [*words, "abc123"]).output
    assert "handrail.db" in "".join(said.split()) and "HANDRAIL_STORE" in said and "module:name" in said


def test_log_lists_threads_of_a_compiled_agent(shop, each_store):
    def rows(*words):
        return [(row["thread"], row["status"]) for row in json.loads(CliRunner().invoke(cli, ["log", *words]).stdout)]

    turns = [call("refund", order="A", eur=30), *["Hello."] * 20, call("status", order="A"), "In a van."]
    graph = (agent := Agent(ScriptedModel(turns), shop.tools)).compile(InMemorySaver())
    graph.invoke({"messages": ["Go"]}, {"configurable": {"thread_id": "old"}})
    for _ in range(20):
        agent.run("Hello")
    graph.invoke({"messages": ["Go"]}, {"configurable": {"thread_id": "new"}})
    latest, everything = rows("--json"), rows("--json", "--all")
    assert (latest[0], everything[-1], everything[:20]) == (("new", "hosted"), ("old", "waiting"), latest)
