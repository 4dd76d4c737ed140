import asyncio
import datetime
import itertools
import subprocess
import sys
import threading

import pytest
from langchain_core.messages import AIMessage

from handrail import Agent, ToolError, tool
from handrail.gate import execution
from handrail.testing import ScriptedModel, call


def reading(function, **options):
    return [tool(function, name="probe", description="A probe.", risk="read", **options)]


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (call("track", order="A"), ["no tool named track", "status", "refund"]),
        (call("status", '{"order": "A'), ["not a valid JSON object", '{"order": "A']),
        (call("status", '["A"]'), ["not an object"]),
        (call("status"), ["order: Field required"]),
        (call("refund", order="A", eur="lots"), ["eur: Input should be a valid number", "note (optional)"]),
        (call("refund", order="A", eur=True), ["eur: true or false"]),
        (call("refund", order="A", eur="nan"), ["eur:", "finite"]),
        (call("refund", order="A", eur=1, comment="late"), ["comment", "order, eur, note"]),
    ],
)
def test_an_unusable_call_goes_back_with_what_to_change(agent, shop, bad, words):
    a = agent(bad, call("status", order="B"), "ok")
    run = a.run("go")
    assert all(word in a.told[0] for word in words), a.told[0]
    assert [c.status for c in run.calls] == ["invalid", "done"]
    assert shop.ran == [("status", "B")]


@pytest.mark.parametrize("empty", ["", " \n"])
def test_an_empty_reply_is_not_an_answer_and_is_not_sent_again(agent, empty):
    a = agent(empty, "Hello.")
    assert a.run("Hi").text == "Hello."
    assert [message.type for message in a.model.requests[1]] == ["system", "human", "human"]
    assert "empty" in a.model.requests[1][-1].text


def test_an_answer_that_was_cut_off_is_not_done(agent):
    a = agent(AIMessage("The total is 12", response_metadata={"finish_reason": "length"}), "1234.")
    assert a.run("Total?").text == "1234."
    assert "cut off" in a.model.requests[1][-1].text


def test_a_valid_call_runs_beside_an_invalid_one(agent):
    run = agent([call("nope"), call("status", order="A")], "ok").run("go")
    assert [c.status for c in run.calls] == ["invalid", "done"]


def test_an_empty_unknown_argument_is_dropped_and_recorded(agent):
    run = agent(call("status", order="A", reason=""), "ok").run("go")
    assert (run.calls[0].args, run.calls[0].repairs) == ({"order": "A"}, ["dropped reason"])


@pytest.mark.parametrize("name", ["status", "erase"])
def test_a_call_with_an_unknown_argument_does_not_run(agent, name):
    a = agent(call(name, order="A", dry_run=True), "ok")
    assert a.run("go", on_approval=lambda _: True).calls[0].status == "invalid"
    assert "dry_run: there is no such argument" in a.told[0]


def test_an_exception_shows_its_type_and_message_without_secrets(agent, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "t0ps3cr3t-value")
    error = KeyError("t0ps3cr3t-value refused by postgres://app:hunter2@db/x?api_key=abc123")
    a = agent(call("probe"), "ok", tools=reading(raising(error)))
    a.run("go")
    assert "KeyError: '[secret] refused by postgres://app:[secret]@db/x?api_key=[secret]'" in a.told[0]


def test_a_key_from_settings_is_masked_in_a_result(agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "my-own-key-1")
    a = agent(call("probe"), "ok", tools=reading(lambda: "KEY=my-own-key-1"))
    a.run("go")
    assert a.told == ["KEY=[secret]"]


@pytest.mark.parametrize(
    ("error", "told"),
    [(ToolError("Ask again."), "Error: Ask again."), (SystemExit(3), "Exit"), (asyncio.CancelledError(), "cancelled")],
)
def test_a_tool_cannot_end_the_run_by_raising(agent, error, told):
    a = agent(call("probe"), "ok", tools=reading(raising(error)))
    assert a.run("go").text == "ok"
    assert told in a.told[0]


def test_a_read_that_times_out_goes_straight_to_the_model(agent):
    release, starts = threading.Event(), []
    a = agent(call("probe"), "ok", tools=reading(lambda: starts.append(1) or release.wait(30), timeout=0.2))
    a.run("go")
    release.set()
    assert "timed out after 0.2 seconds" in a.told[0]
    assert starts == [1]


def test_hung_tools_block_neither_later_tools_nor_the_exit():
    program = """
import asyncio, time
from handrail import Agent, tool
from handrail.testing import ScriptedModel, call
def sleeps(): time.sleep(600)
async def hogs(): time.sleep(600)
async def delegates(): await asyncio.to_thread(time.sleep, 600)
async def works(): return "fine"
functions = [sleeps, delegates, hogs, works]
tools = [tool(f, description="x", risk="read", timeout=30 if f is works else 0.1) for f in functions]
run = Agent(ScriptedModel([*(call(f.__name__) for f in functions), "ok"]), tools).run("go")
again = asyncio.run(Agent(ScriptedModel([call("sleeps"), "ok"]), tools).arun("go"))
print(*(c.status for c in run.calls + again.calls))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=90)
    assert (done.stdout, done.stderr) == ("error error error done error\n", "")


@pytest.mark.parametrize(
    ("options", "error", "attempts"),
    [
        ({"risk": "read"}, ConnectionResetError(), 3),
        ({"risk": "read"}, ValueError(), 1),
        ({"risk": "write"}, ConnectionResetError(), 1),
        ({"risk": "write", "idempotent": True}, ConnectionResetError(), 3),
        ({"risk": "destructive", "idempotent": True}, ConnectionResetError(), 1),
    ],
)
def test_only_what_is_safe_to_repeat_is_retried_after_a_passing_failure(agent, monkeypatch, options, error, attempts):
    monkeypatch.setattr(execution, "BACKOFF_SECONDS", (0, 0))
    starts = []

    def flaky():
        """Works the third time."""
        starts.append(1)
        if len(starts) < 3:
            raise error

    run = agent(call("flaky"), "ok", tools=[tool(flaky, **options)]).run("go", on_approval=lambda _: True)
    assert (len(starts), run.calls[0].status) == (attempts, "done" if attempts == 3 else "error")


def test_an_iterator_that_fails_as_it_is_read_is_an_error(agent):
    assert agent(call("probe"), "ok", tools=reading(lambda: map(int, "1x"))).run("go").calls[0].status == "error"


def test_a_huge_result_is_cut_with_a_note(agent):
    a = agent(call("probe"), "ok", tools=reading(lambda: "x" * 1_000_000))
    a.run("go")
    shown, note = a.told[0].split("\n")
    assert shown == "x" * 20_000
    assert "20000 of 1000000 characters" in note


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "Done. The tool returned nothing."),
        ({"day": datetime.date(2027, 1, 2), "city": "Köln"}, '{"day": "2027-01-02", "city": "Köln"}'),
        ("bad \udcff name\0", "bad ? name\0"),
        (0, "0"),
    ],
    ids=range(4),
)
def test_any_result_reaches_the_model_as_text(agent, value, text):
    a = agent(call("probe"), "ok", tools=reading(lambda: value))
    assert a.run("go").calls[0].result == text


@pytest.mark.parametrize(
    "cycle",
    [
        [call("status", order="A")],
        [call("status", order="A"), call("status", order="B")],
        [call("status", order=order) for order in "ABC"],
        [call("nope")],
        [call("status", order="A"), call("nope")],
        [call("refund", order="A", eur=1)],
        [""],
    ],
)
def test_repeating_without_progress_is_a_limit_within_eight_requests(shop, cycle):
    model = ScriptedModel(list(itertools.islice(itertools.cycle(cycle), 8)))
    run = Agent(model, shop.tools, retries=100).run("go", on_approval=lambda _: False)
    assert (run.status, run.text) == ("limit", "")
    assert "repeating" in run.error


def test_the_model_is_told_that_it_repeats_itself(agent):
    a = agent(*[call("status", order="A")] * 3, "ok")
    assert len(a.run("go").messages) == 8
    assert ["Do not repeat" in text for text in a.told] == [False, False, True]


def test_polling_that_sees_change_is_progress(agent):
    counter = itertools.count()
    assert agent(*[call("probe")] * 12, "ok", tools=reading(lambda: next(counter))).run("go").status == "done"


def test_a_spent_retry_budget_is_a_limit_and_success_renews_it(agent):
    run = agent(call("a"), call("status", order="A"), call("b"), call("c"), retries=1).run("go")
    assert (run.status, run.text) == ("limit", "")
    assert "no tool named c" in run.error


def test_max_steps_is_a_limit_that_resume_lifts(agent):
    a = agent(call("status", order="A"), call("status", order="B"), "ok", max_steps=2)
    run = a.run("go")
    assert (run.status, run.usage.requests) == ("limit", 2)
    resumed = a.resume(run.thread)
    assert (resumed.text, len(resumed.calls)) == ("ok", 2)


def test_an_outage_is_a_status_and_resume_repeats_no_write(agent, shop):
    a = agent(call("refund", order="A", eur=1), RuntimeError("gone"), "ok", allow=["refund"])
    run = a.run("go")
    assert (run.status, run.text) == ("failed", "")
    assert "gone" in run.error
    assert a.resume(run.thread).text == "ok"
    assert shop.ran == [("refund", "A", 1)]
