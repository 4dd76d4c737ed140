"""A yes is spent once: through races, kills and Ctrl-C."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import Agent, AlreadyDecided, ThreadBusy, ThreadWaiting, tool
from handrail.testing import ScriptedModel, call
from support.agents import assert_paired
from support.processes import until

REFUND = call("refund", order="A", eur=30)
SLOW_WRITE = """
import pathlib, sys, time
from handrail import Agent, tool
from handrail.testing import ScriptedModel, call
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
    def die(event):
        raise Death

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


class Mailbox(RuleBasedStateMachine):
    """Messages, decisions and resumes in any order, with the process dying at any change to the store."""

    def __init__(self):
        super().__init__()
        self.sent, self.count, self.fuse = [], 0, None
        send = tool(lambda n: self.sent.append(n), name="send", description="Sends.", risk="write")
        self.model = ScriptedModel([self.reply] * 200)
        self.agent = Agent(self.model, [send], store=":memory:")
        self.store = self.agent._runner.kit.store
        change = self.store.database.change

        def mortal(sql, *rest):
            if self.fuse is not None and "handrail_leases" not in sql:
                self.fuse -= 1
                if self.fuse < 0:
                    raise Death
            return change(sql, *rest)

        self.store.database.change = mortal

    def reply(self, messages):
        self.count += 2
        return [call("send", n=self.count), call("send", n=self.count + 1)] if messages[-1].type == "human" else "ok"

    def act(self, fuse, action, *args, **kwargs):
        self.fuse = fuse
        try:
            action(*args, **kwargs)
        except (Death, ThreadWaiting, ThreadBusy):
            return
        finally:
            self.fuse = None

    fuses = st.none() | st.integers(0, 16)

    @rule(fuse=fuses)
    def message(self, fuse):
        self.act(fuse, self.agent.run, "go", thread="t")

    @precondition(lambda self: self.agent.pending())
    @rule(fuse=fuses, yes=st.booleans(), last=st.booleans())
    def decide(self, fuse, yes, last):
        self.act(fuse, self.agent.decide, self.agent.pending()[-last].id, yes)

    @precondition(lambda self: self.store.threads.find("t"))
    @rule(fuse=fuses)
    def resume(self, fuse):
        self.act(fuse, self.agent.resume, "t")

    @invariant()
    def no_mail_goes_out_more_often_than_it_was_approved(self):
        approved = [a.args["n"] for a in self.store.approvals.of_thread("t") if a.status == "approved"]
        assert all(self.sent.count(n) <= approved.count(n) for n in self.sent)

    def teardown(self):
        if self.store.threads.find("t") and self.agent.get("t").messages:
            run = self.agent.resume("t")
            while run.pending:
                run = self.agent.reject(run.pending[0].id)
            assert run.status == "done"
            assert "skipped" not in [c.status for c in run.calls if c.approvals and c.args["n"] % 2 == 0]
        for messages in self.model.requests:
            assert_paired(messages)


TestMailbox = Mailbox.TestCase
TestMailbox.settings = settings(max_examples=40, stateful_step_count=12)
