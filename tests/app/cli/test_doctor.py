"""Each part is real, and on loopback."""

import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from handrail.cli import cli, lookup
from handrail.testing import call
from support import chat_server
from support.processes import free_port
from support.smtp import smtp_server

SKILL = "---\nname: tea\ndescription: Brew tea.\n---\nBoil water."
AGENT = """
from handrail import Agent
from handrail.tools import send_email
agent = Agent("ollama:missing", [send_email.using(smtp_url="smtp://127.0.0.1:{}")], store="own.db")
"""


@pytest.fixture
def doctor(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HANDRAIL_MODEL", "ollama:test")

    def doctor(*words, **settings):
        lookup.main_store.cache_clear()
        server.turns[:] = [call("calculate", expression="1234 * 5678")]
        variables = {f"HANDRAIL_{name.upper()}": value for name, value in settings.items()}
        done = CliRunner().invoke(cli, ["doctor", "--json", *words], env=variables, catch_exceptions=False)
        rows = json.loads(done.stdout)
        failed = {row["check"]: row["detail"] for row in rows if not row["ok"]}
        assert (done.exit_code, "hunter22" in done.output, "The user" in done.output) == (bool(failed), False, False)
        return {row["check"]: row["detail"] for row in rows if row["ok"] and not row["off"]}, failed

    yield doctor
    lookup.main_store.cache_clear()


def test_what_is_not_set_up_is_no_fault(doctor):
    working, failed = doctor()
    assert (list(working), failed) == (["settings", "store", "workspace", "python", "model"], {})


def test_each_part_is_tried_and_nothing_is_sent(doctor, tmp_path, monkeypatch):
    def post(handler, others=chat_server.Handler.do_POST):
        if handler.path != "/api/embed":
            return others(handler)
        handler.rfile.read(int(handler.headers["Content-Length"]))
        return handler.send(200, {"embeddings": [[0.6, 0.8]]})

    monkeypatch.setattr(chat_server.Handler, "do_POST", post)
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    (tmp_path / "SKILL.md").write_text(SKILL)
    with smtp_server() as box:
        settings = {"database_url": "sqlite:///shop.db", "calendar": "a.ics", "embeddings": "ollama:e", "skills": "."}
        working, failed = doctor(smtp_url=box.url, **settings)
    assert (failed, len(working), box.messages, list(tmp_path.glob("*.ics"))) == ({}, 10, [], [])
    assert ("Tables: 1" in working["database"], "2 dimensions" in working["embeddings"]) == (True, True)


def test_each_failure_names_its_fix(doctor, tmp_path, monkeypatch):
    for name, text in {"tea": SKILL, "broken": "No front matter"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "SKILL.md").write_text(text)
    closed = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("OLLAMA_HOST", f"http://{closed}")
    _, failed = doctor(
        workspace="nowhere",
        smtp_url=f"smtp://me:hunter22@{closed}",
        database_url="sqlite:///none.db",
        calendar=f"http://me:hunter22@{closed}/",
        embeddings="ollama:e",
        skills=".",
    )
    fixes = {
        "workspace": "HANDRAIL_WORKSPACE",
        "mail": "Check HANDRAIL_SMTP_URL",
        "database": "Correct HANDRAIL_DATABASE_URL",
        "calendar": "Check HANDRAIL_CALENDAR",
        "embeddings": "ollama pull e",
        "skills": "broken cannot be used",
        "model": "OLLAMA_HOST",
    }
    assert {name: fixes[name] if fixes[name] in detail else detail for name, detail in failed.items()} == fixes


@pytest.mark.parametrize("setting", [pytest.param("timezone", marks=pytest.mark.slow), "expire_after", "mcp_config"])
def test_a_bad_setting_ends_it(doctor, setting):
    working, failed = doctor(**{setting: "Qqq/Zzz"})
    assert (working, list(failed)) == ({}, ["settings"])


def test_an_agents_own_servers_are_tried(doctor, tmp_path):
    (tmp_path / "doctors_patient.py").write_text(AGENT.format(port := free_port()))
    working, failed = doctor("-a", "doctors_patient:agent")
    assert ("own.db" in working["store"], str(port) in failed["mail"]) == (True, True)
    assert "ollama pull missing" in failed["model"]
    assert list(doctor("-a", "nowhere:agent")[1]) == ["agent"]


@pytest.mark.slow
def test_postgresql_and_caldav(doctor, postgres, postgres_url, tmp_path):
    from support.calendars import PASSWORD, radicale_server

    with radicale_server(tmp_path) as radicale:
        calendar = radicale.calendar("work")
        working, failed = doctor(store=postgres_url, database_url=postgres.database(), calendar=calendar)
        assert (failed, {"store", "database", "calendar"} <= working.keys()) == ({}, True)
        closed = f"postgresql://me:hunter22@127.0.0.1:{free_port()}/shop"
        _, failed = doctor(store=closed, database_url=closed, calendar=calendar.replace(PASSWORD, "hunter22"))
    assert ("Start the server" in failed["store"], "refused the login" in failed["calendar"]) == (True, True)
    assert "HANDRAIL_DATABASE_URL" in failed["database"]


@pytest.mark.parametrize(
    ("setting", "value", "row", "fix"),
    [
        ("smpt_url", "smtp://localhost", "settings", "Rename it to HANDRAIL_SMTP_URL"),
        ("mcp_servers", "{time", "settings", "invalid: write JSON"),
        ("fetch_allow", "10.0.0.0/99", "web", "Correct HANDRAIL_FETCH_ALLOW"),
        ("fetch_proxy", "socks5://me:hunter22@localhost", "web", "Check HANDRAIL_FETCH_PROXY"),
        ("search_url", "ftp://localhost", "web", "Check HANDRAIL_SEARCH_URL"),
        ("vision_model", "./missing", "vision", "Set HANDRAIL_VISION_MODEL"),
        ("tokens", "junk", "tokens", "handrail token NAME"),
    ],
)
def test_a_setting_that_is_only_read_is_checked_too(doctor, tmp_path, setting, value, row, fix):
    (tmp_path / "junk").write_text("junk")
    _, failed = doctor(**{setting: value})
    assert (list(failed), fix in failed[row]) == ([row], True)
