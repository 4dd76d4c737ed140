"""A store of any format opens whole.

The files in fixtures/ are what each format's own code wrote, and never change.
support/stored_threads.py makes those of a new format.
"""

import ast
import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from handrail import AlreadyDecided, StoreError
from handrail.store import Store, database, leases
from handrail.testing import call
from support import stored_threads
from support.agents import scripted
from support.processes import Child, needs_fork
from support.stored_threads import agent, config

FIXTURES = Path(__file__).with_name("fixtures")
POSTGRES_SCHEMA = """
SELECT table_name::text, concat_ws(' ', ordinal_position, column_name, data_type, is_nullable, column_default,
    collation_name) FROM information_schema.columns WHERE table_schema = 'public'
UNION ALL SELECT indexname::text, indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1, 2
"""
SQLITE_SCHEMA = """
SELECT t.name, json_array(c.cid, c.name, c.type, c."notnull", c.dflt_value, c.pk)
    FROM sqlite_master t, pragma_table_info(t.name) c
UNION ALL SELECT name, rtrim(sql, char(10)) FROM sqlite_master WHERE type = 'index' ORDER BY 1, 2
"""


def restore(name, location):
    """Returns the fixture's path."""
    if "://" not in location:
        shutil.copy(path := FIXTURES / f"{name}.db", location)
        return path
    from support.postgres import postgres_program

    path = FIXTURES / f"{name}.sql"
    command = [postgres_program("psql"), "-X", "-v", "ON_ERROR_STOP=1", "-f", path, location]
    subprocess.run(command, check=True, capture_output=True)
    return path


def sql(location, statement):
    """Runs a statement without Handrail, which would migrate the store."""
    if "://" in location:
        from support import postgres

        return postgres.sql(location, statement)
    with closing(sqlite3.connect(location)) as connection, connection:
        return connection.execute(statement).fetchall()


def schema_of(location):
    return sql(location, POSTGRES_SCHEMA if "://" in location else SQLITE_SCHEMA)


def contents_of(location):
    rows = [sql(location, f"SELECT * FROM handrail_{table}") for table in ("format", "calls", "approvals")]
    return schema_of(location), list(map(set, rows))


def cut_to(expected, found):
    """`found` without the keys that a later version has added."""
    if isinstance(expected, dict):
        return {key: cut_to(value, found[key]) for key, value in expected.items()}
    if isinstance(expected, list):
        return [cut_to(*pair) for pair in zip(expected, found, strict=True)]
    return found


@pytest.fixture(params=range(1, database.FORMAT + 1), ids="format {}".format)
def saved(request, each_store, monkeypatch):
    """Restores a store with a thread in each state. Returns what was noted when it was written."""
    monkeypatch.setattr(stored_threads, "ran", [])
    monkeypatch.setattr(leases, "SILENCE_SECONDS", 0)  # its killed processes ran on another machine
    monkeypatch.setattr(leases, "RETURN_SECONDS", 0)
    return json.loads(Path(f"{restore(f'format-{request.param}-states', each_store)}.json").read_text())


def question(location, thread):
    (found,) = [each for each in agent(location).pending() if each.thread == thread]
    return found


def test_everything_is_listed_as_it_was_and_new_rows_come_after(saved, each_store):
    listed = saved["listed"]
    assert cut_to(listed, stored_threads.listed(each_store)) == listed
    shop = agent(each_store, call("wire", eur=1))
    new = shop.run("Go").pending[0].id
    assert [each.id for each in shop.pending()] == [*(each["id"] for each in listed["pending"]), new]
    assert shop.record()[-1].approval == new


def test_each_waiting_approval_runs_its_call_once_without_asking_again(saved, each_store):
    for thread, ran in {
        "waiting": [("refund", "W", 5)],
        "langchain": [("notify", "bob")],
        "basis": [("publish", "home", "version 1 of the page")],
        "half": [("refund", "H", 10), ("refund", "H", 2), ("refund", "H", 3)],  # edited, approved, waiting
    }.items():
        stored_threads.ran.clear()
        shop, id = agent(each_store, "Done."), question(each_store, thread).id
        assert shop.approve(id).text == "Done."
        with pytest.raises(AlreadyDecided):
            shop.approve(id)
        assert stored_threads.ran == ran


def test_an_approval_asks_again_if_its_basis_has_changed(saved, each_store, monkeypatch):
    monkeypatch.setitem(stored_threads.world, "version", "version 2 of the page")
    (again,) = agent(each_store).approve(question(each_store, "basis").id).pending
    assert ("What this call acts on has changed" in again.reason, stored_threads.ran) == (True, [])


def test_an_unspent_approval_runs_and_an_unknown_outcome_does_not(saved, each_store):
    shop = agent(each_store, *["Done."] * 3)
    assert sorted(shop.stalled()) == ["approved", "killed"]
    assert shop.resume("approved").text == "Done."
    for unknown in (*shop.resume("killed").pending, question(each_store, "unknown")):
        assert (unknown.unknown, shop.settle(unknown.id, "happened").text) == (True, "Done.")
    assert (shop.stalled(), stored_threads.ran) == ([], [("publish", "news", "version 1 of the page")])


def test_permissions_hold_no_further_than_they_did(saved, each_store):
    def asks(order, **where):
        return bool(agent(each_store, call("refund", order=order, eur=2), "Done.").run("Go", **where).pending)

    assert [asks("A", user="ann"), asks("A", user="bob"), asks("B", user="ann")] == [False, True, True]
    assert not asks("Z2", thread="waived")
    agent(each_store, "Done.").approve(question(each_store, "waiting").id, always=True)
    assert not asks("W", user="ann")


def test_a_thread_stays_tainted_or_clean(saved, each_store):
    def asks(thread):
        shop = agent(each_store, call("refund", order="X", eur=1), "Done.").replace(allow=["refund"])
        return bool(shop.run("Go", thread=thread).pending)

    assert [thread for thread in ("chat", "invalid", "refused", "tainted") if asks(thread)] == ["refused", "tainted"]


@pytest.mark.parametrize("from_inbox", [False, True])
def test_a_thread_under_another_checkpointer_goes_on(saved, each_store, from_inbox):
    saver = InMemorySaver()
    storage, writes, blobs = ast.literal_eval(saved["checkpoints"])
    for thread, namespaces in storage.items():
        saver.storage[thread].update(namespaces)
    saver.writes.update(writes)
    saver.blobs.update(blobs)
    shop = agent(each_store, "Done.", "Hello.")
    graph = shop.compile(saver)
    if from_inbox:
        shop.approve(question(each_store, "hosted").id)
    state = graph.invoke(None if from_inbox else Command(resume="yes"), config("hosted"))
    assert state["messages"][-1].text == "Done."
    assert graph.invoke({"messages": ["Hi"]}, config("hosted done"))["messages"][-1].text == "Hello."
    assert stored_threads.ran == [("refund", "G", 1)]


def test_a_migrated_schema_equals_a_new_one(saved, each_store, request, tmp_path):
    new = request.getfixturevalue("postgres").database() if "://" in each_store else str(tmp_path / "new.db")
    for location in (each_store, new):
        assert Store(location).database.query(database.READ_FORMAT) == [(database.FORMAT,)]
    assert schema_of(each_store) == schema_of(new)


@pytest.mark.parametrize("basis", ["", "refused", " a b ", "ä\0b", "ä\udcff"])
def test_any_basis_is_migrated_whole(tmp_path, basis):
    restore("format-1-states", path := str(tmp_path / "s.db"))
    packed = f"0123456789ab {basis}"
    with closing(sqlite3.connect(path)) as connection, connection:
        stored = packed.encode(errors="surrogatepass") if "\udcff" in basis else packed
        connection.execute("UPDATE handrail_calls SET basis = ? WHERE thread = 'basis'", [stored])
    assert [(each.shape, each.basis) for each in Store(path).calls.of_thread("basis")] == [("0123456789ab", basis)]


@needs_fork
def test_processes_that_open_an_old_store_at_once_migrate_it_once(each_store):
    restore("format-1-states", each_store)
    together = multiprocessing.get_context("fork").Barrier(4)

    def work():
        together.wait(60)
        return [each.basis for each in Store(each_store).calls.of_thread("basis")]

    with ExitStack() as stack:
        children = [stack.enter_context(Child(work)) for _ in range(4)]
        assert [child.result() for child in children] == [["version 1 of the page"]] * 4


@needs_fork
def test_a_process_that_is_killed_in_the_migration_changes_nothing(each_store, monkeypatch):
    restore("format-1-states", each_store)
    before, steps = contents_of(each_store), database.migration(1)
    count = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000000) SELECT count(*) FROM n"

    def migrate_slowly():
        def script(version):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGKILL)).start()
            return f"{steps}; {count}"

        monkeypatch.setattr(database, "migration", lambda version: script(version) if next(looks) else steps)
        looks = itertools.count()  # the first look takes no lock
        Store(each_store).approvals.pending()

    with Child(migrate_slowly) as child:
        assert (child.result(), child.killed) == (None, True)
    assert contents_of(each_store) == before
    assert [each.basis for each in Store(each_store).calls.of_thread("basis")] == ["version 1 of the page"]


def test_a_migration_that_fails_half_way_changes_nothing(each_store):
    restore("format-1-states", each_store)
    sql(each_store, "CREATE INDEX handrail_approvals_in_order ON handrail_approvals (asked)")  # the migration's name
    before, store = contents_of(each_store), Store(each_store)
    with pytest.raises(StoreError, match="handrail_approvals_in_order"):
        store.approvals.pending()
    assert contents_of(each_store) == before
    sql(each_store, "DROP INDEX handrail_approvals_in_order")
    assert [each.basis for each in store.calls.of_thread("basis")] == ["version 1 of the page"]


@pytest.mark.slow
def test_a_user_who_does_not_own_the_tables_is_told_who_can_migrate_them(postgres_url):
    from support.postgres import PASSWORD

    restore("format-1", postgres_url)
    sql(postgres_url, f"CREATE ROLE service LOGIN PASSWORD '{PASSWORD}'")
    sql(postgres_url, "GRANT ALL ON SCHEMA public TO service; GRANT ALL ON ALL TABLES IN SCHEMA public TO service")
    store = Store(postgres_url.replace("//handrail", "//service"))
    with pytest.raises(StoreError, match="once as the owner"):
        store.approvals.pending()
    assert Store(postgres_url).approvals.pending() == store.approvals.pending() != []


def test_a_format_1_store_with_the_shops_tools_opens_whole(each_store, shop):
    restore("format-1", each_store)
    a = scripted(["Refunded.", call("refund", order="A", eur=2), "Again."], shop.tools)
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
