"""On the real weights, which are downloaded if they are not cached."""

import asyncio
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from langchain_core.exceptions import ContextOverflowError

from handrail import Agent, tool
from handrail.models.local import ChatLocal, registry
from handrail.tools import builtin
from support.processes import until
from support.web import web_site

pytestmark = pytest.mark.model

STORY = "Tell me a very long story about a fox."


@pytest.fixture
def agent(tmp_path):
    """With all built-in tools but the detector. Whatever the model asks of the web stays on loopback."""
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("CREATE TABLE clients (town); INSERT INTO clients VALUES ('Oslo'), ('Rome'), ('Oslo');")
    own = {
        "database_url": f"sqlite:///{tmp_path / 'shop.db'}",
        "calendar": str(tmp_path / "week.ics"),
        "timezone": "UTC",
    }
    with web_site() as site:
        web = dict.fromkeys(("weather_url", "geocoding_url", "search_url", "fetch_proxy"), site.url)
        yield Agent("local", tools=builtin(workspace=tmp_path, **own, **web), store=":memory:", max_steps=5)


def test_a_sum_is_calculated_and_stated(agent):
    run = agent.run("What is 1234 times 5678?")
    assert [call.tool for call in run.calls] == ["calculate"]
    assert "7006652" in run.text.replace(",", "")


def test_a_question_that_needs_no_tool_gets_a_plain_answer(agent):
    run = agent.run("What is the capital of France?")
    assert not run.calls
    assert "Paris" in run.text


def test_a_result_goes_into_the_next_call(agent, tmp_path):
    run = agent.run("Calculate 12 * 34 and save the result in result.txt.")
    assert agent.approve(run.pending[0].id).status == "done"
    assert "408" in (tmp_path / "result.txt").read_text()


def test_the_tables_are_looked_up_before_a_query(agent):
    run = agent.run("How many clients in the database live in Oslo?")
    assert [call.tool for call in run.calls] == ["describe_database", "query_database"]
    assert "2" in run.text or "two" in run.text


def test_a_meeting_is_booked_into_a_slot_that_was_looked_up(agent, tmp_path):
    event = "BEGIN:VEVENT\nUID:1\nSUMMARY:Workshop\nDTSTART:20360304T090000Z\nDTEND:20360304T153000Z\nEND:VEVENT"
    (tmp_path / "week.ics").write_text(f"BEGIN:VCALENDAR\nVERSION:2.0\n{event}\nEND:VCALENDAR\n")
    run = agent.run("Find a free 30 minutes on 2036-03-04, and book a meeting with Anna then.")
    assert run.calls[0].tool in ("find_free_time", "list_events")
    assert [each.tool for each in run.pending] == ["book_meeting"]
    assert re.search(r"2036-03-04 1[56]:.*\nNo clash", run.pending[0].preview, re.DOTALL)


def test_umlauts_reach_the_tool_as_they_were_typed(agent):
    run = agent.run("Sende an jonas@example.org eine Mail, dass das Training heute ausfällt.")
    assert "fällt" in run.pending[0].args["body"]


def test_a_rejection_is_reported(agent, tmp_path):
    (tmp_path / "todo.md").write_text("Water the plants.")
    run = agent.reject(agent.run("Please remove todo.md.").pending[0].id)
    assert run.status == "done"
    assert re.search(r"\bnot\b|rejected", run.text)


@tool(risk="write")
def add_item(item: str) -> str:
    """Put one item on the shopping list."""
    return "added"


def test_no_write_is_proposed_when_no_tool_fits():
    run = Agent("local", [add_item], store=":memory:").run("Turn off the lights in the hall.")
    assert (run.status, run.pending) == ("done", [])


def test_independent_writes_come_in_one_reply():
    reply = ChatLocal().bind_tools([add_item.definition]).invoke("Put eggs, flour and sugar on the shopping list.")
    assert [call["args"]["item"].lower() for call in reply.tool_calls] == ["eggs", "flour", "sugar"]


def test_a_schema_with_keywords_that_the_engine_lacks_still_gets_a_call():
    codes = {"type": "array", "uniqueItems": True, "items": {"type": "string", "pattern": "^(?!X)[A-Z]+$"}}
    parameters = {"type": "object", "properties": {"symbols": codes}, "required": ["symbols"]}
    schema = {"name": "get_quotes", "description": "Get stock prices.", "parameters": parameters}
    definition = tool(lambda symbols: "", schema=schema).definition
    reply = ChatLocal().bind_tools([definition]).invoke("Get the stock price of AAPL.")
    assert [call["args"] for call in reply.tool_calls] == [{"symbols": ["AAPL"]}]


def test_an_answer_at_its_limit_says_length():
    assert ChatLocal(max_tokens=3).invoke(STORY).response_metadata["finish_reason"] == "length"


def test_a_history_longer_than_the_context_is_refused():
    with pytest.raises(ContextOverflowError, match="context holds"):
        ChatLocal().invoke("word " * 70000)


def test_a_cancelled_request_stops_the_model():
    ChatLocal(max_tokens=1).invoke("Hi")
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(ChatLocal().ainvoke(STORY), 1))
    time.sleep(3)
    assert all(psutil.Process(worker.pid).cpu_percent(0.5) < 10 for worker in registry.running())


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("moment", ["Loading", "token"])
def test_ctrl_c_ends_the_program_at_once_and_leaves_no_work_running(moment):
    for worker in registry.running():
        registry.stop(worker)
    program = f"""
import logging, signal, sys
from handrail.models.local import SMALLER, ChatLocal
signal.signal(signal.SIGINT, signal.default_int_handler)
logging.basicConfig(stream=sys.stdout, level="INFO")
try:
    for chunk in ChatLocal(model=SMALLER).stream({STORY!r}):
        print("token", flush=True)
except KeyboardInterrupt:
    sys.exit(130)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        next(line for line in process.stdout if moment in line)
        time.sleep(0.7)
        assert registry.running()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=3)[1] == ""
    assert process.returncode == 130
    until(lambda: [worker.state for worker in registry.running()] == ["idle"] * (moment == "token"), 5)
