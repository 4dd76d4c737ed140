"""Who counts as alive: real processes that are suspended, killed, overtaken, or in another pid namespace."""

import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from handrail import Agent, ThreadBusy, tool
from handrail.store import Store, holders, leases, sqlite
from handrail.testing import ScriptedModel, call
from support.processes import Child, needs_fork, program, until

pytestmark = needs_fork
REFUND = call("refund", order="A", eur=30)


@pytest.fixture
def store(each_store, monkeypatch):
    monkeypatch.setattr(leases, "RETURN_SECONDS", 0)  # the server has only just started
    return Store(each_store)


def suspend():
    os.kill(os.getpid(), signal.SIGSTOP)
    time.sleep(0.05)  # the signal may take a moment to reach this thread


def suspended(work):
    child = Child(work)
    until(lambda: psutil.Process(child.pid).status() == psutil.STATUS_STOPPED)
    return child


def sender(*turns, send):
    return Agent(ScriptedModel(list(turns)), [tool(send, name="send", description="Sends.")])


def test_a_suspended_owner_keeps_its_write_however_long_it_is_silent(store):
    agent = sender(send=lambda: "never")
    with suspended(
        lambda: sender(call("send"), "ok", send=suspend).run("go", thread="t", on_approval=bool).text
    ) as child:
        store.database.change("UPDATE handrail_leases SET seen = seen - 3600")
        with pytest.raises(ThreadBusy, match=f"process {child.pid}. It is silent, and may be suspended"):
            agent.resume("t")
        assert agent.pending() == []
        child.signal(signal.SIGCONT)
        assert child.result() == "ok"


def test_a_killed_owner_is_dead_before_anyone_has_reaped_it(store):
    with suspended(lambda: sender(call("send"), send=suspend).run("go", thread="t", on_approval=bool)) as child:
        child.signal(signal.SIGKILL)
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert "unknown" in sender(send=lambda: "never").resume("t").pending[0].reason


@pytest.mark.parametrize(("earlier", "held"), [(0, True), (0.5, False)])
def test_a_process_that_has_only_inherited_the_pid_holds_nothing(store, earlier, held):
    pid = os.getppid()
    row = [holders.host(), pid, holders.born(pid) - earlier, time.time()]
    store.database.change("INSERT INTO handrail_leases VALUES ('t', '', 'x', ?, ?, ?, ?)", row)
    assert store.leases.is_held("t") == held


def test_a_container_with_our_host_name_is_judged_by_its_heartbeat(store, each_store):
    contain = [program("unshare"), "--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if subprocess.run([*contain, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no user namespaces")
    code = f"from handrail.store import Store\nwith Store({each_store!r}).leases.hold('t'): input('.')"
    pipe = subprocess.PIPE
    with subprocess.Popen([*contain, sys.executable, "-c", code], stdin=pipe, stdout=pipe) as container:
        assert container.stdout.read(1) == b"."
        with pytest.raises(ThreadBusy, match="process 1 on"), store.leases.hold("t"):
            pass
        container.communicate(b"\n")
    assert not store.leases.is_held("t")


@pytest.mark.slow
@pytest.mark.parametrize("each_store", ["postgresql"], indirect=True)
@pytest.mark.parametrize("skew", [-3600, 3600])
def test_another_machine_is_alive_while_it_is_heard_whatever_its_clock_says(store, monkeypatch, skew):
    def hold():
        now = time.time
        time.time, holders.host = lambda: now() + skew, lambda: "elsewhere"
        with store.leases.hold("t"):
            time.sleep(600)

    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.01)
    with Child(hold):
        until(lambda: store.leases.is_held("t"))
        store.database.change("UPDATE handrail_leases SET seen = seen - 30")
        until(lambda: store.leases.is_held("t"))
    assert store.leases.is_held("t")
    store.database.change("UPDATE handrail_leases SET seen = seen - 30")
    with store.leases.hold("t"):
        assert store.database.query("SELECT pid FROM handrail_leases") == [(os.getpid(),)]


def test_a_run_that_its_server_starts_again_waits_until_its_dead_worker_falls_silent(store):
    row = [store.database.now()]
    store.database.change("INSERT INTO handrail_leases VALUES ('t', '', 'x run1', 'elsewhere', 1, 0, ?)", row)
    with pytest.raises(ThreadBusy), store.leases.hold("t", run="run2"):
        pass
    store.database.change("UPDATE handrail_leases SET seen = ?", [store.database.now() - leases.SILENCE_SECONDS + 0.2])
    with store.leases.hold("t", run="run1"):
        assert store.database.query("SELECT pid FROM handrail_leases") == [(os.getpid(),)]


def overtaken(store, make):
    """A runner on another machine that has been silent for too long. Its result is the error that it meets."""

    def work():
        holders.host = lambda: "elsewhere"
        with pytest.raises(ThreadBusy) as error:
            make().run("go", thread="t", on_approval=bool)
        return str(error.value)

    child = suspended(work)
    store.database.change("UPDATE handrail_leases SET seen = seen - 30")
    return child


def test_a_runner_that_wakes_after_it_was_overtaken_leaves_the_new_question_alone(store, shop):
    agent = Agent(ScriptedModel([call("status", order="A"), REFUND, "ok"]), shop.tools)
    with overtaken(store, lambda: Agent(ScriptedModel([lambda _: suspend() or REFUND]), shop.tools)) as child:
        asked = agent.resume("t").pending
        child.signal(signal.SIGCONT)
        assert "went on elsewhere" in child.result()
    assert agent.pending() == asked
    assert (agent.approve(asked[0].id).text, len(shop.ran)) == ("ok", 2)


def test_a_write_that_ends_after_it_was_given_up_says_how_it_ended(store):
    with overtaken(store, lambda: sender(call("send"), send=lambda: suspend() or "receipt 7")) as child:
        assert "unknown" in sender(send=lambda: "never").resume("t").pending[0].reason
        child.signal(signal.SIGCONT)
        assert "had already run (done: receipt 7)" in child.result()


@pytest.mark.parametrize("each_store", ["sqlite"], indirect=True)
def test_a_lease_that_could_not_be_given_back_does_not_block_others_for_good(store, monkeypatch, tmp_path):
    def fail():
        with closing(sqlite3.connect(store.database.location)) as other, store.leases.hold("t"):
            other.execute("BEGIN IMMEDIATE")
        (tmp_path / "failed").touch()
        time.sleep(600)

    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(leases, "_UPKEEP_TIMEOUT", 0)
    monkeypatch.setattr(sqlite, "_SLICE_SECONDS", 0)
    with Child(fail):
        until((tmp_path / "failed").exists)
        until(lambda: not store.leases.is_held("t"))


def test_a_forked_childs_changes_outlive_its_parents_connection(store):
    def late():
        store.approvals.pending()
        suspend()
        store.marks.add("t", "root", "deleted", "by the child")

    store.approvals.pending()
    with suspended(late) as child:
        store.database.close()
        child.signal(signal.SIGCONT)
        child.result()
    assert store.marks.find("t", None, "deleted") == "by the child"


def test_a_decision_that_waits_for_the_thread_can_be_cancelled_and_stays_on_record(store, shop):
    agent = Agent(ScriptedModel([REFUND, "ok"]), shop.tools)
    id = agent.run("go", thread="t").pending[0].id

    async def give_up():
        task = asyncio.create_task(agent.aapprove(id))
        await asyncio.to_thread(until, lambda: not agent.pending())
        task.cancel()
        await asyncio.wait([task], timeout=30)
        return task.cancelled()

    with store.leases.hold("t"):
        assert asyncio.run(give_up())
    assert (agent.resume("t").text, len(shop.ran)) == ("ok", 1)
