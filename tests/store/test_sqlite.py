"""What is particular to a store in a file."""

import sqlite3
import sys
from contextlib import closing

import pytest

from handrail import Agent, StoreError
from handrail.store import Store, database
from handrail.testing import ScriptedModel, call
from support.agents import scripted


def sql(path, statement, values=()):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_only_its_owner_can_read_a_store(tmp_path):
    agent = Agent(ScriptedModel("Hi."), store=tmp_path / "new" / "s.db")
    agent.run("Hi")
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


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
