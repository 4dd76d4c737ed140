import re
from importlib import import_module

import pytest

from handrail.tools import ToolError, change_database, describe_database, query_database
from support.effects import effect
from support.processes import free_port

pytestmark = pytest.mark.slow


def test_a_query_calls_nothing_that_reaches_past_the_transaction(pg):
    pg.run("CREATE EXTENSION dblink; CREATE EXTENSION tablefunc")
    for sql in [
        "COPY (SELECT 1) TO PROGRAM 'true'",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT ('PG_VERSION'::text).pg_read_file",
        "SELECT PG_CATALOG.\"pg_ls_dir\" /* c */ ('.')",
        "SELECT U&\"pg\\005fread_file\"('PG_VERSION')",
        "SELECT pg_terminate_backend(pg_backend_pid())",
        f"SELECT dblink_exec('{pg.url}', 'DELETE FROM orders')",
        "SELECT set_config('role', 'none', true)",
        "SELECT query_to_xml('SELECT 1', true, true, '')",
        "SELECT * FROM crosstab('SELECT 1, 2, 3') AS t(a int, b int)",
        "SELECT rolpassword FROM pg_authid",
        "SELECT histogram_bounds FROM pg_stats",
        "DO $$ BEGIN END $$",
    ]:
        with pytest.raises(ToolError, match=r"side effects|only reads|plain letters|passwords"):
            query_database(sql)
    assert pg.untouched


def test_the_server_itself_stops_a_superuser_where_no_name_shows_the_call(pg):
    pg.run("CREATE VIEW version_file AS SELECT pg_read_file('PG_VERSION'); CREATE SEQUENCE s")
    with pytest.raises(ToolError, match="permission denied for function pg_read_file"):
        query_database("SELECT * FROM version_file")
    with pytest.raises(ToolError, match=r"read-only transaction|permission denied"):
        query_database("EXPLAIN ANALYZE DELETE FROM orders")
    assert pg.untouched


def test_the_server_alone_keeps_the_data_from_a_query(pg, monkeypatch):
    """With Handrail's own check switched off, and with a superuser's rights."""
    monkeypatch.setattr(import_module("handrail.tools.builtin.sql.postgres"), "enforce_read_only", lambda *_: None)
    pg.run("CREATE SEQUENCE s; CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM orders'")
    for sql in [
        "SELECT wipe()",
        "SELECT nextval('s')",
        "SELECT set_config('transaction_read_only', 'off', true), wipe()",
        "SELECT * FROM orders FOR UPDATE",
        "SELECT * INTO copied FROM orders",
        "EXPLAIN ANALYZE DELETE FROM orders",
    ]:
        with pytest.raises(ToolError, match=r"read-only transaction|read-write mode|INTO"):
            query_database(sql)
    assert pg.untouched and pg.run("SELECT is_called, to_regclass('copied') FROM s") == [(False, None)]


def test_the_preview_counts_in_postgres_own_forms(pg):
    sql = "DELETE FROM ONLY orders o USING customers c WHERE c.id = o.customer AND c.name = 'Ada'; TRUNCATE orders"
    assert re.findall(r"Matches (\d+)", effect(change_database, sql=sql).preview) == ["2", "3"]


def test_ordinary_queries_pass_the_guard(pg):
    pg.run("CREATE FUNCTION login(a int) RETURNS int LANGUAGE sql AS 'SELECT a'")
    sql = "SELECT 'login' AS a, random() < 2 AS b, '{1,2}'::int[] AS c, DATE '2027-01-02' AS d, $$a;b$$ AS e"
    assert query_database(sql).splitlines()[1] == "login | true | {1,2} | 2027-01-02 | a;b"
    assert "Scan" in query_database("EXPLAIN SELECT * FROM orders")
    assert len(query_database("SELECT repeat('x', 20000000)")) < 1200


def test_an_ordinary_role_keeps_its_own_rights(pg, monkeypatch):
    role = f"clerk_{pg.url.rpartition('/')[2]}"
    pg.run(f"CREATE ROLE {role} LOGIN PASSWORD 'p@ss/word'; GRANT SELECT ON orders TO {role}")
    pg.run("ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON orders USING (customer = 2)")
    with pytest.raises(ToolError, match="row security"):  # rather than a count that is silently too low
        query_database("SELECT count(*) FROM orders")
    monkeypatch.setenv("HANDRAIL_DATABASE_URL", f"postgresql+psycopg2://{role}:p%40ss%2Fword@{pg.url.split('@')[1]}")
    assert query_database("SELECT count(*) FROM orders") == "count\n1"
    assert "\ncustomers(" not in describe_database()
    assert "superuser" not in effect(change_database, sql="DELETE FROM orders").preview


def test_schemas_and_enums_are_described(pg):
    pg.run("CREATE SCHEMA crm; CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TABLE crm.\"Leads\" (m mood)")
    assert describe_database("leads") == "PostgreSQL database.\ncrm.\"Leads\"(m enum('sad', 'ok'))"


def test_bodies_of_functions_are_not_split(pg):
    result = change_database(
        "CREATE FUNCTION f() RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT 1; SELECT CASE WHEN true THEN 2 END; END;"
        "DO $x$ BEGIN PERFORM 1; END $x$; /* a /* nested; */ COMMIT; */ SELECT 1 AS a INTO made; SELECT f(), E'\\';'"
    )
    assert result == "Done.\nf | ?column?\n2 | ';"


@pytest.mark.parametrize("rest", ["DO $$ BEGIN COMMIT; END $$", "PREPARE TRANSACTION 'x'", "COPY orders FROM STDIN"])
def test_nothing_commits_early(pg, rest):
    with pytest.raises(ToolError, match="Nothing was changed"):
        change_database(f"DELETE FROM orders; {rest}")
    assert pg.untouched


def test_a_lost_commit_is_not_called_a_failure(pg, monkeypatch):
    import psycopg

    commit = psycopg.Connection.commit

    def unanswered(connection):
        commit(connection)
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="did not confirm"):
        patch.setattr(psycopg.Connection, "commit", unanswered)
        change_database("DELETE FROM orders")


def test_a_failed_connection_shows_no_password(pg):
    for url in (pg.url.replace("correct", "wrong"), f"postgres://me:wrong-horse@127.0.0.1:{free_port()}/shop"):
        with pytest.raises(ToolError, match="Cannot connect to postgresql://") as error:
            query_database.using(database_url=url)("SELECT 1")
        assert "horse" not in str(error.value)
