"""A yes is spent once: through races, kills and Ctrl-C."""

import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from unittest.mock import Mock

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import Agent, AlreadyDecided, Context, Effect, ThreadBusy, ToolError, tool
from handrail.store.checkpoints import Checkpoints
from handrail.testing import ScriptedModel, call
from handrail.tools import send_email
from support.processes import until
from support.smtp import smtp_server

pytestmark = pytest.mark.usefixtures("each_store")
REFUND = call("refund", order="A", eur=30)
SLOW_WRITE = """
import pathlib, sys, time
from handrail import Agent, tool
from handrail.store.checkpoints import Checkpoints
from handrail.testing import ScriptedModel, call
from handrail.tools import send_email
def send():
    "Sends."
    pathlib.Path(sys.argv[1]).touch()
    time.sleep(600)
Agent(ScriptedModel([call("send")]), [send]).run("go", thread="t", on_approval=lambda _: True)
"""


def attempt(function, *args):
    try:
        return function(*args)
    except (AlreadyDecided, ThreadBusy) as error:
        return error


def test_of_eight_who_approve_at_once_one_wins(shop):
    for round in range(5):
        id = Agent(ScriptedModel([REFUND]), shop.tools).run("go").pending[0].id
        agents = [Agent(ScriptedModel(["ok"]), shop.tools) for _ in range(8)]
        with ThreadPoolExecutor(8) as pool:
            outcomes = list(pool.map(attempt, [agent.approve for agent in agents], [id] * 8))
        assert sorted(type(outcome).__name__ for outcome in outcomes) == ["AlreadyDecided"] * 7 + ["Run"]
        assert len(shop.ran) == round + 1


def test_two_approvals_of_one_reply_decided_at_once_both_run_once(shop):
    run = Agent(ScriptedModel([[REFUND, call("erase", order="A")]]), shop.tools).run("go")
    agent = Agent(ScriptedModel(["ok"]), shop.tools)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(agent.approve, [approval.id for approval in run.pending]))
    assert (agent.get(run.thread).text, shop.ran) == ("ok", [("refund", "A", 30), ("erase", "A")])


def test_simultaneous_resumes_of_the_plain_graph_run_the_write_once(shop):
    for round in range(5):
        graph = Agent(ScriptedModel([REFUND] + ["ok"] * 4), shop.tools).compile(InMemorySaver())
        config = {"configurable": {"thread_id": str(round)}}
        graph.invoke({"messages": "go"}, config)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(attempt, [graph.invoke] * 4, [Command(resume="yes")] * 4, [config] * 4))
        assert len(shop.ran) == round + 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_write_is_busy_while_its_process_lives_and_unknown_once_it_is_dead(tmp_path, stop):
    sent = []
    agent = Agent(ScriptedModel(["ok"]), [tool(lambda: sent.append(1), name="send", description="Sends.")])
    with subprocess.Popen([sys.executable, "-c", SLOW_WRITE, tmp_path / "began"], stderr=subprocess.DEVNULL) as child:
        try:
            until((tmp_path / "began").exists)
            with pytest.raises(ThreadBusy, match="running elsewhere"):
                agent.resume("t")
            child.send_signal(getattr(signal, stop))
            child.wait(30)
        finally:
            child.kill()
    assert agent.get("t").status == "failed"
    with pytest.raises(ThreadBusy, match="Resume it first"):
        agent.run("something else", thread="t")
    (approval,) = agent.resume("t").pending
    assert ("unknown" in approval.reason, sent) == (True, [])
    assert (agent.approve(approval.id).text, sent) == ("ok", [1])


def test_ctrl_c_during_a_request_leaves_a_thread_that_resumes(shop):
    agent = Agent(ScriptedModel([REFUND, KeyboardInterrupt(), "ok"]), shop.tools, allow=["refund"])
    with pytest.raises(KeyboardInterrupt):
        agent.run("go", thread="t")
    assert "Resume" in agent.get("t").error
    assert (agent.resume("t").text, len(shop.ran)) == ("ok", 1)


def test_a_yes_is_not_lost_when_the_run_died_between_its_question_and_its_checkpoint(shop):
    with pytest.raises(Death):
        Agent(ScriptedModel([REFUND]), shop.tools, on_event=die).run("go", thread="t")
    agent = Agent(ScriptedModel(["ok"]), shop.tools)
    assert (agent.approve(agent.pending()[0].id).text, shop.ran) == ("ok", [("refund", "A", 30)])


def test_a_second_message_to_a_running_thread_is_refused():
    entered, release = threading.Event(), threading.Event()
    agent = Agent(ScriptedModel([lambda _: entered.set() or (release.wait(30) and "ok")]))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(agent.run, "one", thread="t")
        entered.wait(30)
        assert isinstance(attempt(lambda: agent.run("two", thread="t")), ThreadBusy)
        release.set()
    assert [message.text for message in first.result().messages] == ["one", "ok"]


class Death(BaseException):
    pass


def die(*arguments):
    raise Death


@pytest.mark.parametrize("first", [True, False], ids=["new thread", "known thread"])
def test_a_message_is_saved_together_with_its_thread_or_not_at_all(monkeypatch, first):
    agent = Agent(ScriptedModel(["ok"] * 2))
    if not first:
        agent.run("one", thread="t")
    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(Checkpoints, "_append", die)
        agent.run("two", thread="t")
    assert [thread.status for thread in agent.threads()] == ([] if first else ["done"])


def test_a_saved_message_is_kept_when_the_next_comes_in_place_of_a_resume(monkeypatch):
    put, agent = Checkpoints.put, Agent(ScriptedModel(["ok"]))

    def die_once_saved(*arguments):
        address = put(*arguments)
        if agent.threads():
            raise Death
        return address

    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(Checkpoints, "put", die_once_saved)
        agent.run("one", thread="t")
    assert [message.text for message in agent.run("two", thread="t").messages] == ["one", "two", "ok"]


def payer(keys, *failures):
    """A write that notes its key, and then raises the next of `failures`."""
    failures = list(failures)

    @tool(risk="write")
    def pay(eur: int, context: Context) -> str:
        """Pays."""
        keys.append(context.idempotency_key)
        if failures:
            raise failures.pop(0)
        return "paid"

    return pay


def after_a_crash(tools, *turns):
    """A new agent, and its question about the write in which the first one died."""
    with pytest.raises(Death):
        Agent(ScriptedModel([turns[0]]), tools).run("go", thread="t", on_approval=bool)
    agent = Agent(ScriptedModel(list(turns[1:])), tools)
    return agent, agent.resume("t").pending[0].id


def test_the_idempotency_key_survives_a_crash_and_differs_for_an_equal_call():
    agent, id = after_a_crash([payer(keys := [], Death())], call("pay", eur=1), call("pay", eur=1), "ok")
    agent.approve(agent.settle(id, "run_again").pending[0].id)
    assert (keys[0] == keys[1] != keys[2], len(keys[0])) == (True, 32)


def test_an_edit_before_the_second_attempt_changes_the_key():
    agent, id = after_a_crash([payer(keys := [], Death())], call("pay", eur=1), "ok")
    agent.approve(id, {"eur": 2})
    assert len(set(keys)) == 2


@pytest.mark.parametrize("changes", ["with the edit", "after the edit"])
def test_an_edit_that_does_not_run_leaves_the_question_about_the_arguments_that_did(changes, monkeypatch):
    world = {"version": 1}

    def effect(eur):
        return Effect(basis=str(world["version"]), reason="It is a lot." if eur > 100 else None)

    pay = tool(payer(keys := [], Death()), effect=effect)
    agent, id = after_a_crash([pay], call("pay", eur=1), "ok")
    if changes == "with the edit":
        run = agent.approve(id, {"eur": 500})
    else:
        with monkeypatch.context() as patch, pytest.raises(Death):
            patch.setattr("handrail.store.calls.Calls.claim", Mock(side_effect=Death))
            agent.approve(id, {"eur": 2})
        world["version"] = 2
        run = agent.resume("t")
    (again,) = run.pending
    assert (again.unknown, again.args, "edited call did not run" in again.reason) == (True, {"eur": 1}, True)
    (settled,) = agent.settle(again.id, "happened").calls
    assert (settled.status, settled.args, settled.edited, len(keys)) == ("done", {"eur": 1}, False, 1)


def test_an_edit_that_runs_as_the_second_attempt_is_on_record():
    agent, id = after_a_crash([payer([], Death())], call("pay", eur=1), "ok")
    (done,) = agent.approve(id, {"eur": "2"}).calls
    assert (done.status, done.args, done.edited, agent.record()[-1].final) == ("done", {"eur": 2}, True, {"eur": 2})


def test_a_second_attempt_that_is_refused_does_not_settle_the_first():
    pay = payer([], Death(), ToolError("Nothing was paid."))
    agent, id = after_a_crash([pay], call("pay", eur=1), call("pay", eur=2))
    run = agent.replace(allow=["pay"]).settle(id, "run_again")
    assert ("still unknown" in run.calls[0].result, "may have happened" in run.pending[0].reason) == (True, True)


def test_a_mail_that_is_sent_again_keeps_its_message_id(monkeypatch):
    mail = call("send_email", to="a@example.com", subject="Hi", body="Hello")
    with smtp_server() as box:
        with monkeypatch.context() as patch:
            patch.setattr(
                import_module("handrail.tools.builtin.mail.smtp"), "_hang_up", lambda client: client.close() or die()
            )
            agent, id = after_a_crash([send_email.using(smtp_url=box.url, mail_from="me@shop.example")], mail, "ok")
        agent.settle(id, "run_again")
    first, second = (message["Message-ID"] for message in box.messages)
    assert (first == second, bool(re.fullmatch(r"<[0-9a-f]{32}@shop.example>", first))) == (True, True)
