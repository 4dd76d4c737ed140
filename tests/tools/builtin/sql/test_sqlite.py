import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module

import pytest

from handrail.tools import ToolError, change_database, describe_database, query_database
from support.effects import effect
from support.processes import Child, needs_fork, until


def test_no_other_file_is_reached(lite, tmp_path):
    other = tmp_path / "other.db"
    for tool, sql in [
        (query_database, f"VACUUM INTO '{other}'"),
        (query_database, f"ATTACH '{other}' AS other"),
        (change_database, f"ATTACH '{other}' AS other"),
    ]:
        with pytest.raises(ToolError):
            tool(sql)
    assert not other.exists()


def test_pragmas_can_be_read_but_not_set(lite):
    assert "customer" in query_database("PRAGMA table_info(orders)")
    with pytest.raises(ToolError, match="PRAGMA journal_mode is not available"):
        change_database("PRAGMA journal_mode = OFF; DELETE FROM orders")


def test_a_missing_file_is_not_created(tmp_path):
    with pytest.raises(ToolError, match="There is no database file"):
        change_database.using(database_url=f"sqlite:///{tmp_path / 'typo.db'}")("CREATE TABLE a (b)")
    assert not list(tmp_path.iterdir())


def test_a_file_of_another_kind_is_named(tmp_path):
    (file := tmp_path / "shop #1.db").write_text("name,city\n" * 20)
    with pytest.raises(ToolError, match=r"shop #1\.db is not a SQLite database"):
        describe_database.using(database_url=f"sqlite:///{file}")()


def test_memory_is_capped(lite):
    with pytest.raises(ToolError, match="too much memory"):
        query_database("SELECT zeroblob(900000000)")


@pytest.mark.slow
def test_many_large_values_are_capped_together(lite):
    with pytest.raises(ToolError, match="too much memory"):
        query_database("SELECT " + ", ".join(f"zeroblob({10**8 + n}) || 'a'" for n in range(20)))


def test_full_text_tables_json_blobs_and_broken_text_are_read(lite):
    lite.run("CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('hello world')")
    sql = "SELECT body, value, x'00ff', CAST(x'e4' AS TEXT), 0.1 + 0.2 FROM notes('hello'), json_each('[7]')"
    assert query_database(sql).splitlines()[1] == "hello world | 7 | x'00ff' | \ufffd | 0.3"


def test_a_trigger_is_one_statement(lite):
    change_database(
        "CREATE TRIGGER t AFTER DELETE ON orders BEGIN UPDATE customers SET city = CASE WHEN 1 THEN 'x' END; "
        "SELECT 1; END; DELETE FROM orders WHERE id = 3"
    )
    assert lite.run("SELECT DISTINCT city FROM customers") == [("x",)]


def test_dropping_a_table_does_not_empty_another(lite):
    lite.run("CREATE TABLE items (o REFERENCES orders(id) ON DELETE CASCADE); INSERT INTO items VALUES (1)")
    with pytest.raises(ToolError, match="tables that refer to it"):
        change_database("DROP TABLE orders")
    assert change_database("DROP TABLE items; DROP TABLE orders") == "Done."


def test_a_locked_database_says_so(lite, tmp_path, monkeypatch):
    monkeypatch.setattr(import_module("handrail.tools.builtin.sql.database"), "LOCK_SECONDS", 0.01)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(ToolError, match=r"Nothing was changed. Another program has locked"):
            change_database("DELETE FROM orders")


@pytest.mark.slow
@needs_fork
def test_ctrl_c_lets_a_change_finish(lite, tmp_path):
    def interrupted():
        os.setsid()  # so that the signal reaches only this child and what it starts
        signal.signal(signal.SIGINT, lambda *_: None)
        counting = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000000) SELECT max(i) FROM n"
        with ThreadPoolExecutor() as pool:
            change = pool.submit(change_database, f"DELETE FROM orders; {counting}")
            until((tmp_path / "shop.db-journal").exists)
            os.killpg(os.getpid(), signal.SIGINT)
            return change.result()

    assert Child(interrupted).result().startswith("Done. 3 rows changed")


def test_another_file_under_the_same_name_is_another_basis(lite, tmp_path):
    before = effect(change_database, sql="DELETE FROM orders").basis
    (tmp_path / "copy.db").write_bytes((tmp_path / "shop.db").read_bytes())
    (tmp_path / "copy.db").replace(tmp_path / "shop.db")
    assert effect(change_database, sql="DELETE FROM orders").basis != before


def test_hundreds_of_tables_are_listed_by_name(lite):
    lite.run("BEGIN;" + "".join(f"CREATE TABLE t{n} (a_long_column_name TEXT, b TEXT);" for n in range(250)) + "COMMIT")
    assert describe_database().endswith(
        "[252 tables. For columns, call again with table set to a name or a part of one.]"
    )
    with pytest.raises(ToolError, match=r"columns:\norders\(id") as error:
        query_database("SELECT * FROM ordres")
    assert len(str(error.value)) < 2000


@pytest.mark.parametrize("sql", ["SELECT 1 FROM customers WHERE name = 'a'.", "SELECT count(*"])
def test_an_unfinished_statement_is_called_a_syntax_error(lite, sql):
    with pytest.raises(ToolError, match="syntax error at the end of the SQL"):
        query_database(sql)


@pytest.mark.parametrize("sql", ["SELECT year(city) FROM customers", "SELECT 1 FROM customers WHERE name ILIKE 'a'"])
def test_another_dialect_is_told_sqlites_way(lite, sql):
    with pytest.raises(ToolError, match="This is SQLite: use strftime"):
        query_database(sql)
