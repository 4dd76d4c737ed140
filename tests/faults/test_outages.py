"""PostgreSQL restarts, or a connection breaks, in the middle of work."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from faults.office import ASKED, delivered, office, request
from handrail import Agent, StoreError, ThreadBusy, tool
from handrail.store import Store, leases
from handrail.store.postgres import server
from handrail.store.sequence import next_sequence
from handrail.testing import ScriptedModel, call
from support.postgres import sql
from support.processes import until
from support.relay import relay_to
from support.smtp import smtp_server

pytestmark = pytest.mark.slow


@pytest.fixture
def relayed(postgres, postgres_url):
    with relay_to(postgres.port) as relay:
        yield relay, postgres_url.replace(f":{postgres.port}/", f":{relay.port}/")


def sender(url, send):
    return Agent(ScriptedModel(call("send"), "ok"), [tool(send, name="send", description="Sends.")], store=url)


@pytest.mark.parametrize("lost", ["request", "answer"])
@pytest.mark.parametrize(("word", "every"), [(b"COMMIT\0", 1), (b"", 7)], ids=["commit", "any"])
def test_a_run_goes_on_whichever_message_is_lost(relayed, lost, word, every):
    relay, url = relayed
    with smtp_server() as box:
        agent = office(url, box.url)
        agent.pending()
        for number in count(0, every):
            seen = count()
            relay.fate = lambda data, seen=seen, number=number: lost if word in data and next(seen) == number else None
            run = agent.run(request([(ASKED, str(number))]), on_approval=lambda _: True)
            assert (run.text, [(c.status, len(c.approvals)) for c in run.calls]) == ("ok", [("done", 1)]), number
            assert (len(run.messages), delivered(box)[number // every :]) == (4, [(ASKED, str(number))])
            relay.fate = lambda data: None
            assert Store(url).database.query("SELECT * FROM handrail_leases") == []
            if next(seen) <= number:
                break
    assert number > 10


def test_a_claim_that_cannot_be_confirmed_starts_nothing_and_is_not_spent_again(relayed, postgres_url, monkeypatch):
    (relay, url), sent, stage = relayed, [], ["before"]

    def fate(data):
        if stage[0] == "away":
            return "request"
        if b'"started" = ' in data:
            stage[0] = "claiming"
        elif stage[0] == "claiming" and b"COMMIT\0" in data:
            stage[0] = "away"
            return "answer"

    monkeypatch.setattr(server, "OUTAGE_SECONDS", 0.1)
    monkeypatch.setattr(leases, "_UPKEEP_TIMEOUT", 0)
    monkeypatch.setattr(leases, "_unreleased", {})
    relay.fate = fate
    with pytest.raises(StoreError, match="may have been saved"):
        sender(url, lambda: sent.append(1)).run("go", thread="t", on_approval=lambda _: True)
    (question,) = sender(postgres_url, lambda: sent.append(1)).resume("t").pending
    assert (question.unknown, sent) == (True, [])


def test_an_interrupted_transaction_does_not_go_on_from_what_is_no_longer_true(postgres_url):
    store = Store(postgres_url)
    with pytest.raises(StoreError, match="another run came first"), store.transaction("t"):
        assert store.marks.find("t", None, "deleted") is None
        store.marks.add("t", "", "untrusted", "ours")
        sql(postgres_url, "SELECT pg_terminate_backend(%s, 5000)", store.database.query("SELECT pg_backend_pid()")[0])
        sql(postgres_url, "INSERT INTO handrail_marks VALUES ('t', '', 'deleted', 'theirs')")
    assert sql(postgres_url, "SELECT note FROM handrail_marks") == [("theirs",)]


@pytest.mark.parametrize("crash", [False, True])
def test_the_result_of_a_write_waits_for_the_server_to_return(postgres, postgres_url, crash):
    returns, sent = threading.Timer(0.5, postgres.start), []

    def send():
        postgres.stop(crash=crash)
        returns.start()
        sent.append(1)
        return "receipt 7"

    try:
        run = sender(postgres_url, send).run("go", on_approval=lambda _: True)
    finally:
        returns.join()
    assert (run.text, run.calls[0].status, run.calls[0].result, sent) == ("ok", "done", "receipt 7", [1])


def test_after_a_long_outage_the_error_holds_the_result_and_the_write_is_unknown(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(server, "OUTAGE_SECONDS", 0.1)
    monkeypatch.setattr(leases, "_UPKEEP_TIMEOUT", 0)
    monkeypatch.setattr(leases, "_unreleased", {})
    agent = sender(postgres_url, lambda: postgres.stop() or "receipt 7")
    try:
        with pytest.raises(StoreError, match=r"Start the server.*had already run \(done: receipt 7\)"):
            agent.run("go", thread="t", on_approval=lambda _: True)
    finally:
        postgres.start()
    assert agent.stalled() == ["t"]
    assert agent.settle(agent.resume("t").pending[0].id, "happened").text == "ok"


def test_an_outage_does_not_count_as_a_holders_silence(postgres, postgres_url, monkeypatch):
    store = Store(postgres_url)
    store.database.change("INSERT INTO handrail_leases VALUES ('t', '', 'x', 'elsewhere', 1, 0, ?)", [store.now() - 60])
    postgres.restart()
    with pytest.raises(ThreadBusy), store.leases.hold("t"):
        pass
    monkeypatch.setattr(leases, "RETURN_SECONDS", 0.1)
    until(lambda: not store.leases.is_held("t"))


def test_a_process_that_stalls_in_a_transaction_blocks_nobody_for_good(postgres_url, monkeypatch):
    monkeypatch.setattr(server, "_STALL_SECONDS", 0.1)
    store = Store(postgres_url)

    def other():
        with store.transaction("t"):
            store.marks.add("t", "", "deleted", "second")

    with store.transaction("t"):
        store.marks.add("t", "", "untrusted", "first")
        (thread := threading.Thread(target=other)).start()
        thread.join()
    assert sorted(sql(postgres_url, "SELECT note FROM handrail_marks")) == [("first",), ("second",)]


def test_a_transaction_that_is_cut_off_goes_on_although_other_threads_have_added_calls(postgres, postgres_url):
    store = Store(postgres_url)
    with store.transaction("t"):
        next_sequence(store.database)
        postgres.restart()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(sender(postgres_url, lambda: "sent").run, "go").result()
        store.marks.add("t", "", "untrusted", "kept")
    assert store.marks.find("t", "", "untrusted") == "kept"


def test_many_runs_at_once_pass_through_two_crashes_of_the_server(postgres, postgres_url):
    with smtp_server() as box, ThreadPoolExecutor(20) as pool:
        agent, subjects = office(postgres_url, box.url), [str(number) for number in range(80)]
        runs = [pool.submit(agent.run, request([(ASKED, s)]), on_approval=lambda _: True) for s in subjects]
        for sent in (10, 40):
            until(lambda sent=sent: len(box.messages) >= sent)
            postgres.restart(crash=True)
        assert [run.result().text for run in runs] == ["ok"] * 80
    assert sorted(subject for _, subject in delivered(box)) == sorted(subjects)
