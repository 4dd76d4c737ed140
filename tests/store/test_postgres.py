"""What is particular to a store on PostgreSQL."""

import gc
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from handrail import Agent, HandrailError, SetupError, StoreError
from handrail.cli import lookup
from handrail.store import Store, database
from handrail.testing import ScriptedModel, call
from support.agents import scripted
from support.postgres import PASSWORD, sql
from support.processes import Child, free_port, needs_fork

pytestmark = pytest.mark.slow
REFUND = call("refund", order="A", eur=1)
SESSIONS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'handrail'"


def handrail(*words, store, prefix=("-m", "handrail")):
    environment = os.environ | {"HANDRAIL_STORE": store}
    return subprocess.run([sys.executable, *prefix, *words], capture_output=True, text=True, env=environment, input="")


@pytest.mark.parametrize(
    ("old", "new", "fix"),
    [
        (PASSWORD, f"{PASSWORD}x", "Correct the user and password"),
        (f":{PASSWORD}", "", "Correct the user and password"),
        (":PORT/", ":FREE/", "Start the server"),
        ("/test_", "/other_", "Create that database"),
        (PASSWORD, f"a@{PASSWORD}", "@ as %40"),
        (PASSWORD, f"a/{PASSWORD}", "/ as %2F"),
        (PASSWORD, f"%zz{PASSWORD}", "% as %25"),
        ("@127.0.0.1:PORT", "", "no number"),
        ("/test_", "/x?pool_size=0&application_name=", "1 to 9999"),
        ("/test_", f"/x?pasword={PASSWORD}", "no parameter pasword"),
        ("/test_", f"/x?password={PASSWORD}&sslmode=", "Correct the parameters"),
        ("postgresql:", "mysql:", "starts with postgresql://"),
    ],
)
def test_a_url_that_does_not_work_gets_one_line_at_once_without_its_password(postgres, old, new, fix):
    url = postgres.url("test_0").replace(str(postgres.port), "PORT").replace(old, new)
    with pytest.raises(HandrailError, match=fix) as caught:
        Store(url.replace("PORT", str(postgres.port)).replace("FREE", str(free_port()))).approvals.pending()
    assert not (PASSWORD in str(caught.value) or "\n" in str(caught.value) or caught.value.__cause__)


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "handrail.store.postgres.engine", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SetupError, match="the extra `postgres`"):
        Agent(ScriptedModel(), store="postgresql://127.0.0.1:1/x")


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg", "postgresql+asyncpg"])
def test_other_tools_urls_are_taken(postgres_url, scheme):
    assert Store(postgres_url.replace("postgresql", scheme)).approvals.pending() == []


def test_the_commands_read_the_shared_store_without_loading_langgraph(postgres_url, shop):
    id = scripted([REFUND], shop.tools, store=postgres_url).run("go", thread="t").pending[0].id
    done = handrail("pending", "--json", store=postgres_url, prefix=("-X", "importtime", "-m", "handrail"))
    assert ([question["id"] for question in json.loads(done.stdout)], "langgraph" in done.stderr) == ([id], False)
    assert json.loads(handrail("log", "--json", store=postgres_url).stdout)[0]["status"] == "waiting"
    done = handrail("pending", store=postgres_url.replace(PASSWORD, "wrong-password"))
    assert (done.returncode, len(done.stderr.splitlines()), "wrong-password" in done.stderr) == (1, 1, False)


def test_a_servers_url_is_never_written_into_another_store(postgres_url, monkeypatch):
    main = Store(":memory:")
    monkeypatch.setattr(lookup, "main_store", lambda: main)
    lookup.link(Store(postgres_url))
    assert main.database.query("SELECT * FROM handrail_links") == []


@needs_fork
def test_many_processes_start_on_an_empty_database_at_once(postgres_url):
    store, start = Store(postgres_url), time.monotonic() + 0.5

    def work():
        time.sleep(max(0, start - time.monotonic()))
        return store.approvals.pending()

    with ExitStack() as stack:
        children = [stack.enter_context(Child(work)) for _ in range(8)]
        assert [child.result() for child in children] == [[]] * 8
    assert sql(postgres_url, "SELECT * FROM handrail_format") == [(2,)]


def test_its_tables_stand_beside_others_whatever_the_databases_defaults(postgres, shop):
    url = postgres.database("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'de'")
    for default in (
        "default_transaction_isolation = serializable",
        "extra_float_digits = -5",
        "synchronous_commit = off",
    ):
        sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET {default}")
    sql(url, "CREATE TABLE checkpoints (id int); CREATE TABLE thread (id int); CREATE SCHEMA own")
    a = scripted([REFUND, "ok"], shop.tools, store=url)
    question, store = a.run("go", thread="t").pending[0], Store(url)
    assert Store(f"{url}?options=-csearch_path%3Down").approvals.pending() == []
    assert (abs(question.asked - time.time()) < 60, a.approve(question.id).text) == (True, "ok")
    with store.transaction("t"):
        assert store.database.query("SHOW synchronous_commit") == [("on",)]
    others = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relname !~ '^handrail_'"
    assert sorted(sql(url, others)) == [("checkpoints",), ("thread",)]
    collations = "SELECT collation_name FROM information_schema.columns WHERE table_name ~ '^handrail_'"
    assert set(sql(url, collations)) == {("C",), (None,)}


def test_a_database_that_cannot_be_used_names_the_fix(postgres, postgres_url):
    with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
        Store(postgres.database("TEMPLATE template0 ENCODING 'LATIN1'")).approvals.pending()
    sql(postgres_url, f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    with pytest.raises(StoreError, match="Grant this user CREATE"):
        Store(postgres_url.replace("//handrail", "//guest")).approvals.pending()
    Store(postgres_url).approvals.pending()
    with pytest.raises(StoreError, match="read-only"):
        Store(f"{postgres_url}?options=-cdefault_transaction_read_only%3Don").marks.add("t", "", "deleted", "")


@pytest.mark.parametrize(
    ("spoil", "fix"),
    [
        ("UPDATE handrail_format SET version = version + 1", "Upgrade Handrail"),
        ("DROP SCHEMA public CASCADE; CREATE SCHEMA public", "deleted or replaced"),
    ],
)
def test_no_write_starts_on_a_store_that_changed_while_it_was_open(postgres_url, shop, spoil, fix):
    a = scripted([REFUND], shop.tools, store=postgres_url)
    id = a.run("go").pending[0].id
    sql(postgres_url, spoil)
    with pytest.raises(StoreError, match=fix):
        a.approve(id)
    assert shop.ran == []


def test_a_transaction_holds_up_its_own_thread_and_no_other(postgres_url, shop, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.2)
    a, store = scripted([REFUND, REFUND, "ok", "ok"], shop.tools, store=postgres_url), Store(postgres_url)
    held, free = (a.run("go", thread=thread).pending[0].id for thread in ("held", "free"))
    with ThreadPoolExecutor() as pool, store.transaction("held", durable=True):
        assert pool.submit(a.approve, free).result().text == "ok"
        with pytest.raises(StoreError, match="keeps it locked"):
            pool.submit(a.approve, held).result()
    assert (a.approve(held).text, len(shop.ran)) == ("ok", 2)


def test_all_agents_of_a_process_share_a_bounded_pool(postgres_url, shop):
    url, together = f"{postgres_url}?pool_size=2", threading.Barrier(20)
    first = [lambda _: (together.wait(60), REFUND)[1], "ok"]  # no connection is held while a model thinks
    agents = [Agent(ScriptedModel(first), shop.tools, store=url) for _ in range(20)]
    with ThreadPoolExecutor(20) as pool:
        texts = list(pool.map(lambda agent: agent.run("go", on_approval=lambda _: True).text, agents))
    assert (texts, len(shop.ran), len(sql(postgres_url, SESSIONS))) == (["ok"] * 20, 20, 2)


@needs_fork
def test_a_forked_child_neither_uses_nor_ends_its_parents_connection(postgres_url):
    def pid():
        return store.database.query("SELECT pg_backend_pid()")[0][0]

    store = Store(postgres_url)
    ours = pid()
    assert Child(lambda: (pid(), store.database.close(), gc.collect())).result()[0] != ours
    assert pid() == ours


def test_a_machine_whose_clock_is_wrong_neither_expires_nor_revives_an_approval(postgres_url, shop, monkeypatch):
    a, now = scripted([REFUND, "ok"], shop.tools, store=postgres_url, expire_after=600), time.time
    monkeypatch.setattr(time, "time", lambda: now() - 3600)
    question = a.run("go").pending[0]
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    assert (abs(question.expires - now() - 600) < 60, a.approve(question.id).text) == (True, "ok")
    (record,) = Store(postgres_url).calls.of_thread(question.thread)
    assert record.created < question.asked < a.approval(question.id).decided < record.started < now()
