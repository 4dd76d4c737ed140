import shutil
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from handrail import Agent, StoreError, ThreadBusy, tool
from handrail.store import Store, database
from handrail.store.calls import CallRecord
from handrail.store.checkpoints import Checkpoints
from handrail.testing import ScriptedModel, call
from support.agents import scripted


def sql(path, statement, values=()):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def test_a_store_of_format_1_opens_whole(tmp_path, shop):
    """The file is what that format really wrote. It never changes: a new format adds a file."""
    path = shutil.copy(Path(__file__).with_name("format-1.db"), tmp_path)
    a = scripted(["Refunded.", call("refund", order="A", eur=2), "Again."], shop.tools, store=path)
    done = a.get("done")
    assert (done.text, [(c.tool, c.status, c.by) for c in done.calls]) == (
        "Grüße: it is paid.",
        [("status", "done", None), ("refund", "done", "support")],
    )
    assert done.steps[0].tools == ["status", "refund", "erase"]
    (approval,) = a.pending()
    assert (approval.thread, approval.user, approval.args) == ("waiting", "u1", {"order": "B", "eur": 5})
    assert a.approve(approval.id).text == "Refunded."
    assert a.run("Once more", thread="done").text == "Again."  # under the "always" that the store holds
    assert shop.ran == [("refund", "B", 5), ("refund", "A", 2)]


def test_each_message_is_stored_once_with_its_origin(tmp_path):
    look = tool(lambda n: f"marker{n}.", name="look", description="Looks.", risk="read")
    a = scripted([*(call("look", n=n) for n in range(20)), "", "ok", "bye"], [look], store=tmp_path / "s.db")
    a.run("again", thread=a.run("go").thread)
    origins = [origin for (origin,) in sql(tmp_path / "s.db", "SELECT origin FROM handrail_messages ORDER BY number")]
    assert origins == ["user", *["model", "tool"] * 20, "model", "handrail", "model", "user", "model"]
    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        assert "".join(connection.iterdump()).count("marker0.") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_only_its_owner_can_read_a_store(tmp_path):
    agent = Agent(ScriptedModel("Hi."), store=tmp_path / "new" / "s.db")
    agent.run("Hi")
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


def test_of_many_connections_that_claim_a_write_one_wins(tmp_path):
    stores = [Store(str(tmp_path / "s.db")) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda store: store.approvals.pending(), stores)) == [[]] * 8  # all create it at once
        for id in map(str, range(10)):
            record = CallRecord("t", id, "agent", "turn", "", "", "", 0, 0, "send", {}, status="approved")
            stores[0].calls.add(record)
            assert sum(map(bool, pool.map(lambda store, record=record: store.calls.claim(record), stores))) == 1


def test_a_holder_on_another_machine_counts_as_dead_once_it_falls_silent(tmp_path):
    store = Store(str(tmp_path / "s.db"))
    store.database.change("INSERT INTO handrail_leases VALUES ('t', '', 'x', 'elsewhere', 1, 0, ?)", [time.time()])
    with pytest.raises(ThreadBusy), store.leases.hold("t"):
        pass
    store.database.change("UPDATE handrail_leases SET seen = seen - 30")
    with store.leases.hold("t"):
        assert store.leases.is_held("t")
    assert not store.leases.is_held("t")


def test_a_runner_that_was_overtaken_cannot_overwrite_the_thread(tmp_path):
    agent = Agent(ScriptedModel("one", "two"), store=tmp_path / "s.db")
    agent.run("go", thread="t")
    saver = Checkpoints(Store(str(tmp_path / "s.db")).database)
    old = saver.get_tuple({"configurable": {"thread_id": "t"}})
    agent.run("go", thread="t")
    with pytest.raises(ThreadBusy):
        saver.put(old.config, old.checkpoint, old.metadata, {})
    assert agent.get("t").text == "two"


def newer(path):
    Store(str(path)).database.change("UPDATE handrail_format SET version = version + 1")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "Upgrade Handrail"),
        (lambda path: sql(path, "CREATE TABLE orders (id)"), "another program's database"),
        (lambda path: path.write_text("my notes " * 99), "not a database"),
    ],
)
def test_a_file_that_is_no_usable_store_is_named_and_left_alone(tmp_path, spoil, message):
    path = tmp_path / "s.db"
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        Agent(ScriptedModel(), store=path).run("go")
    assert path.read_bytes() == before


def test_no_write_runs_while_the_store_is_locked(tmp_path, shop, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    a = scripted([call("refund", order="A", eur=1), "ok"], shop.tools, store=tmp_path / "s.db")
    id = a.run("go").pending[0].id
    with closing(sqlite3.connect(tmp_path / "s.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            a.approve(id)
    assert shop.ran == []
    assert a.approve(id).text == "ok"
