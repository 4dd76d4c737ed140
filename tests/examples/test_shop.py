"""examples/shop, with its real database and a real mail server. The model is scripted to try what it should not."""

import importlib
import re
import shlex
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from handrail import InvalidDecision, ToolError, WrongUser
from handrail.testing import ScriptedModel, call
from support.processes import ROOT
from support.smtp import smtp_server

SHOP = ROOT / "examples/shop"
MAIL = call("mail_customer", order_id="A-1043", subject="Your cups", body="They are on their way.")


def refund(eur, order="A-1042"):
    return call("refund", order_id=order, eur=eur, reason="Cracked")


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_FOLDER", str(tmp_path))
    monkeypatch.syspath_prepend(SHOP)
    yield importlib.import_module
    for name in ("assistant", "orders"):
        sys.modules.pop(name, None)


@pytest.fixture
def ask(load):
    def ask(*turns, user="ann", **options):
        agent = load("assistant").agent.replace(model=ScriptedModel([*turns, "Done."]))
        return agent, agent.run("Hello, I am bob.", user=user, **options)

    return ask


@pytest.fixture
def sql(tmp_path):
    def sql(statement="SELECT order_id, cents FROM refunds"):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
            return database.execute(statement).fetchall()

    return sql


@pytest.fixture
def mailbox(monkeypatch):
    with smtp_server() as box:
        monkeypatch.setenv("HANDRAIL_SMTP_URL", box.url)
        yield box


def test_a_customer_sees_their_own_orders(ask):
    agent, run = ask([call("list_orders"), call("get_order_status", order_id=" #a-1043")], thread="t")
    assert re.findall(r"\w-\d+", run.calls[0].result) == ["A-1044", "A-1043", "A-1042"]
    assert run.calls[1].result == "A-1043: Six cups, shipped, 24.00 EUR paid"
    with pytest.raises(WrongUser):
        agent.run("And?", thread="t", user="bob")


@pytest.mark.parametrize(("user", "order"), [("ann", "B-2001"), ("ann", "Z-1"), ("ann", "' OR ''='"), (None, "A-1042")])
def test_anothers_order_reads_like_none_and_staff_are_not_asked(ask, user, order):
    mail = call("mail_customer", order_id=order, subject="Hi", body="Hi")
    _, run = ask([call("get_order_status", order_id=order), refund(1, order), mail], user=user)
    assert run.status == "done"
    assert [f"This customer has no order {order}." in made.result for made in run.calls] == [True] * 3


def test_a_refund_waits_for_staff_whose_edit_is_held_to_the_rules(ask, sql):
    agent, run = ask(refund(34.90))
    (approval,) = run.pending
    assert approval.preview == "Refund 34.90 EUR to ann\nA-1042: Teapot, delivered, 34.90 EUR paid\nReason: Cracked"
    for edit in ({"eur": 34.91}, {"order_id": "B-2001"}):
        with pytest.raises(InvalidDecision):
            agent.approve(approval.id, edit)
    assert (sql(), approval.always) == ([], None)
    assert agent.approve(approval.id, {"eur": 19.99}).status == "done"
    assert sql() == [("A-1042", 1999)]
    allowed = agent.replace(model=ScriptedModel([refund(1, "A-1043")]), allow=["refund"])
    assert allowed.run("Refund", user="ann").status == "waiting"


def test_an_impossible_amount_goes_back_to_the_model(ask, sql):
    _, run = ask([*map(refund, (34.91, 0, -5, 0.001, 1e300)), refund(1, "A-1044")])
    assert (run.status, {made.status for made in run.calls} <= {"invalid", "error"}, sql()) == ("done", True, [])


def test_two_approved_refunds_of_one_order_pay_once(ask, sql):
    waiting = [ask(refund(10)), ask(refund(11))]
    first, second = (agent.approve(run.pending[0].id).calls[0].result for agent, run in waiting)
    assert (first, "no second one" in second, sql()) == ("Refunded 10.00 EUR for A-1042.", True, [("A-1042", 1000)])


def test_the_database_holds_against_races_repeats_and_other_programs(load, sql):
    orders = load("orders")

    def attempt(key):
        with suppress(ToolError):
            return orders.refund("ann", "A-1042", 100, "", key) and key

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(attempt, "abcdefgh"))
    assert (attempt(winner), sql()) == (winner, [("A-1042", 100)])
    for values in ("'A-1042', 1", "'A-1043', 2401"):
        with pytest.raises(sqlite3.IntegrityError):
            sql(f"INSERT INTO refunds (order_id, cents, reason) VALUES ({values}, '')")


def test_mail_goes_to_the_address_on_file_that_staff_saw(mailbox, ask, sql):
    mail = {"order_id": "A-1043", "subject": "Hi", "body": "Text"}
    agent, run = ask(call("mail_customer", **mail, to="eve@example.com"), call("mail_customer", **mail))
    assert run.calls[0].status == "invalid"
    assert "To: ann@example.com" in run.pending[0].preview
    sql("UPDATE customers SET email = 'new@example.com' WHERE id = 'ann'")
    run = agent.approve(run.pending[0].id)
    assert ("To: new@example.com" in run.pending[0].preview, mailbox.messages) == (True, [])
    agent.approve(run.pending[0].id)
    assert [envelope.rcpt_tos for envelope in mailbox.envelopes] == [["new@example.com"]]


def test_without_a_mail_server_it_is_a_draft(ask, tmp_path):
    agent, run = ask(MAIL)
    agent.approve(run.pending[0].id)
    (draft,) = tmp_path.glob("*.eml")
    assert "To: ann@example.com" in draft.read_text()


@pytest.mark.slow
def test_the_readmes_commands(load, server, mailbox, sql, monkeypatch):
    monkeypatch.setenv("HANDRAIL_MODEL", "ollama:test")
    server.turns += [call("get_order_status", order_id="A-1043"), "Shipped.", refund(34.9), "You get 20 euros."]
    shown = ""
    for line in re.findall(r"(?m)^(?:python|handrail) .*", (SHOP / "README.md").read_text("utf-8")):
        program, *words = shlex.split(line, comments=True)
        words = [re.search(r"approval (\w+)", shown)[1] if word == "ID" else word for word in words]
        command = [sys.executable, *["-m", "handrail"] * (program == "handrail"), *words]
        shown += subprocess.run(command, cwd=SHOP, input="", capture_output=True, text=True, check=True).stdout
    assert re.search(r"(?s)Shipped.*staff is checking.*Refund 34.90.*(You get 20 euros.\n){2}.* edited by", shown)
    assert sql() == [("A-1042", 2000)]
