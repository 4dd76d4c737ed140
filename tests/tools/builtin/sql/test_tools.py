"""What holds on SQLite and PostgreSQL alike."""

from importlib import import_module

import pytest

from handrail import Agent
from handrail.base.settings import Settings
from handrail.testing import ScriptedModel, call
from handrail.tools import ToolError, change_database, describe_database, query_database, why_off
from support.effects import effect

NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def test_the_description_has_tables_columns_and_keys(db):
    db.run('CREATE VIEW "Big Orders" AS SELECT id AS "order" FROM orders')
    lines = describe_database().lower().splitlines()
    assert lines[1:3] == [
        'view "big orders"("order" integer)',
        "customers(id integer primary key, name text, city text)",
    ]
    assert "customer integer references customers(id)" in lines[3]
    assert describe_database("Customers").lower().splitlines()[1:] == lines[2:3]


def test_a_query_gives_a_short_table(db):
    sql = "SELECT name, city, sum(eur) AS eur FROM customers c JOIN orders o ON customer = c.id"
    result = query_database(f"```sql\n{sql} WHERE name LIKE '%' AND eur < 20 GROUP BY 1, 2 ORDER BY 1 DESC; -- ok\n```")
    assert result == "name | city | eur\nBo | NULL | 5.75\nAda | Köln | 10.25"
    assert query_database("SELECT * FROM orders WHERE id = 9") == "No rows."


def test_a_value_cannot_pose_as_another_cell_or_row(db):
    assert query_database("SELECT 'a | b' AS x, 'c\nd' AS x, 'NULL' AS y") == 'x | x | y\n"a | b" | "c\\nd" | "NULL"'


def test_rows_and_values_are_cut_and_say_so(db):
    lines = query_database(f"{NUMBERS} SELECT i FROM n").splitlines()
    assert lines[100] == "100" and lines[101].startswith("[Only the first 100 rows.")
    lines = query_database(f"SELECT '{'x' * 5000}' AS long").splitlines()
    assert lines[1] == "x" * 999 + "…" and "substr()" in lines[2]


def test_an_endless_query_or_change_is_stopped(db, monkeypatch):
    monkeypatch.setattr(import_module("handrail.tools.builtin.sql.database"), "QUERY_SECONDS", 0.1)
    monkeypatch.setattr(import_module("handrail.tools.builtin.sql.database"), "CHANGE_SECONDS", 0.1)
    with pytest.raises(ToolError, match=r"stopped after 0\.1 seconds"):
        query_database(f"{NUMBERS} SELECT count(*) FROM n")
    with pytest.raises(ToolError, match=r"Nothing was changed.*stopped after"):
        change_database(f"DELETE FROM orders; {NUMBERS} SELECT count(*) FROM n")
    assert db.untouched


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM orders",
        "COMMIT; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM orders",
        "CREATE TEMP TABLE scratch (a INTEGER)",
    ],
)
def test_a_query_changes_nothing(db, sql):
    with pytest.raises(ToolError):
        query_database(sql)
    assert db.untouched


@pytest.mark.parametrize("sql", ["SELECT * FROM customer", 'SELECT "nmae" FROM customers', "SHOW TABLES"])
def test_a_guessed_name_is_answered_with_the_real_ones(db, sql):
    with pytest.raises(ToolError, match=r"customers\(id, name, city\)\norders\(id, customer, eur\)"):
        query_database(sql)


def test_several_statements_are_one_change(db):
    result = change_database(
        "BEGIN; CREATE TABLE notes (body TEXT); INSERT INTO notes VALUES ('a; COMMIT; 100%'), (':b');"
        "DELETE FROM orders WHERE customer = 1 AND id > 1 RETURNING eur; COMMIT;"
    )
    assert result == "Done. 3 rows changed (2 + 1).\neur\n20.25"
    assert db.run("SELECT body FROM notes") == [("a; COMMIT; 100%",), (":b",)]


@pytest.mark.parametrize(
    "rest",
    [
        "INSERT INTO customers VALUES (3, 'Ada', NULL)",
        "INSERT INTO orders VALUES (4, 99, 1)",
        "/* now */ COMMIT; SELECT nothing",
        "end; SELECT 1",
        "ROLLBACK; DELETE FROM orders",
        "DELETE FROM customers WHERE \"nmae\" != 'Ada'",
    ],
)
def test_a_failed_change_leaves_nothing_behind(db, rest):
    with pytest.raises(ToolError, match=r"^Nothing was changed"):
        change_database(f"CREATE TABLE notes (body TEXT); DELETE FROM orders; {rest}")
    assert db.untouched
    assert db.run("CREATE TABLE notes (body TEXT)") == []


def test_the_preview_shows_every_statement_and_runs_none(db):
    sql = "update orders set eur = (select 0 where true); DELETE FROM orders WHERE id = 1"
    lines = effect(change_database, sql=sql).preview.split("\n")
    assert lines[-5:] == [
        *("update orders set eur = (select 0 where true);", "-- No WHERE: this reaches every row."),
        *("-- Matches 3 rows now.", "DELETE FROM orders WHERE id = 1;"),
        "-- Matches 1 row now, before the statements above.",
    ]
    assert db.url.rpartition("/")[2] in lines[0] and "horse" not in lines[0] and db.untouched


def test_the_preview_names_what_a_cascade_or_trigger_would_reach(db):
    before = effect(change_database, sql="DELETE FROM orders WHERE id = 1").basis
    action = "BEGIN SELECT 1; END"
    if db.url.startswith("postgresql"):
        db.run("CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
        action = "EXECUTE FUNCTION nothing()"
    db.run(f"""
        CREATE TABLE items (id INTEGER PRIMARY KEY, of INTEGER REFERENCES Orders(id) ON DELETE CASCADE);
        CREATE TABLE "Tags" (item INTEGER REFERENCES items(id) ON DELETE SET NULL);
        CREATE TRIGGER restock AFTER DELETE ON items FOR EACH ROW {action};
    """)
    found = effect(change_database, sql="DELETE FROM orders WHERE id = 1")
    assert found.preview.lower().replace('"', "").endswith("not counted: items, tags, the trigger restock.")
    assert found.basis != before
    for sql in ("UPDATE orders SET eur = 0", "DELETE FROM customers", "CREATE INDEX i ON items (of)"):
        assert "not counted" not in effect(change_database, sql=sql).preview


@pytest.mark.parametrize(
    ("sql", "count"),
    [
        ("UPDATE orders AS o SET eur = 0 FROM customers c WHERE c.id >= o.customer AND o.id < 3 -- x\nRETURNING 1", 2),
        ("WITH big AS (SELECT id FROM orders WHERE eur > 20) DELETE FROM orders WHERE id IN (SELECT * FROM big)", 1),
        ("DELETE FROM orders WHERE customer IS DISTINCT FROM 2 AND 'where' = 'where'", 2),
        ('DROP TABLE IF EXISTS "orders"', 3),
    ],
    ids=range(4),
)
def test_the_preview_counts_the_rows(db, sql, count):
    assert f"-- Matches {count} row" in effect(change_database, sql=sql).preview


def test_a_change_that_has_come_to_match_far_more_rows_asks_again(db):
    before = effect(change_database, sql="DELETE FROM orders WHERE customer = 2").basis
    db.run("UPDATE orders SET customer = 2")
    assert effect(change_database, sql="DELETE FROM orders WHERE customer = 2").basis != before


def test_nobody_is_asked_about_a_change_with_a_wrong_name(db):
    with pytest.raises(ToolError, match=r"orders\(id, customer, eur\)"):
        effect(change_database, sql="UPDATE orders SET price = 1")


def test_a_table_that_changed_after_the_preview_asks_again(db):
    model = ScriptedModel([call("change_database", {"sql": "DELETE FROM orders WHERE id = 3"}), "Done."])
    agent = Agent(model, [change_database])
    first = agent.run("Delete order 3").pending[0]
    db.run("ALTER TABLE orders ADD COLUMN paid INTEGER")
    second = agent.approve(first.id).pending[0]
    assert "changed since the preview" in second.reason and db.untouched
    db.run("INSERT INTO customers VALUES (3, 'Cy', NULL)")  # a database in use is no reason to ask
    assert agent.approve(second.id).status == "done"
    assert db.run("SELECT count(*) FROM orders") == [(2,)]


def test_the_store_is_never_the_database(each_store, monkeypatch):
    assert Agent(ScriptedModel(["Hello."])).run("Hello").status == "done"
    monkeypatch.setenv("HANDRAIL_DATABASE_URL", each_store if "://" in each_store else f"sqlite:///{each_store}")
    for tool in (describe_database, query_database, change_database):
        with pytest.raises(ToolError, match="own store"):
            tool("SELECT * FROM handrail_approvals")


@pytest.mark.parametrize("url", ["mysql://me:secret-word@localhost/shop", "duckdb:///shop.db", "shop.db"])
def test_another_kind_of_database_is_off(url):
    reason = why_off(query_database, Settings.load(database_url=url))
    assert "sqlite:///shop.db or postgresql://" in reason and "secret-word" not in reason
