"""The real command in real processes, with a scripted model server and a real mail server."""

import csv
import io
import json
import os
import re
import sys

import pytest

from handrail.testing import call
from support.chat_server import Failure
from support.command import handrail
from support.smtp import smtp_server

MAIL = call("send_email", to="team@example.com", subject="Grüße", body="Line one\x1b[2J\nLine two")
SHOP = '''
from pathlib import Path
from handrail import Agent, tool

@tool(risk="write")
def refund(eur: float, tags: list[str] = []) -> str:
    """Pay money back."""
    Path("ledger.txt").write_text(f"{eur} {tags}")
    print("noise")
    return "paid"

agent = Agent("ollama:test", [refund], store="shop.db", name="shop")
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, server):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HANDRAIL_MODEL", "ollama:test")
    return tmp_path / "work"


@pytest.fixture
def mailbox(monkeypatch):
    with smtp_server() as box:
        monkeypatch.setenv("HANDRAIL_SMTP_URL", box.url)
        monkeypatch.setenv("HANDRAIL_MAIL_FROM", "me@example.com")
        yield box


def approval_in(done):
    return re.search(r"handrail approve (\w+)", done.stderr)[1]


def test_the_answer_goes_to_stdout_and_progress_to_stderr(server, monkeypatch):
    monkeypatch.delenv("HANDRAIL_MODEL")
    server.turns += [["Let me see.", call("calculate", expression="1234 * 5678")], "It is 7006652.\x1b]0;x\x07"]
    done = handrail("run", "What is 1234 times 5678?", input="Größe;3".encode("cp1252"))
    assert done.stdout == "It is 7006652.\\x1b]0;x\\x07\n"
    assert "Using ollama:test" in done.stderr
    assert re.search(r'→ calculate\(expression="1234 \* 5678"\)\n← .*7006652', done.stderr)
    assert [message["content"] for message in server.requests[0]["messages"][1:]] == [
        "What is 1234 times 5678?",
        "Größe;3",
    ]


@pytest.mark.slow
def test_a_thread_keeps_its_context_length_until_its_model_changes(server, mailbox, monkeypatch):
    monkeypatch.setenv("HANDRAIL_CONTEXT_WINDOW", "7000")
    server.models["other"] = server.models["test"]
    server.turns += [MAIL, "Sent.", "Hello."]
    handrail("approve", approval_in(handrail("run", "-t", "t", "--context-window", "8000", "Mail the team", code=3)))
    handrail("run", "-t", "t", "-m", "ollama:other", "Hello")
    assert [request["options"]["num_ctx"] for request in server.requests] == [8000, 8000, 7000]


def test_mail_goes_out_only_after_approve_and_only_once(server, mailbox):
    server.turns += [MAIL, "Sent."]
    waiting = handrail("run", "Mail the team", "-t", "t", code=3)
    id = approval_in(waiting)
    assert "  │ Line one\\x1b[2J\n  │ Line two" in waiting.stderr
    assert [approval["id"] for approval in json.loads(handrail("pending", "--json").stdout)] == [id]
    assert (waiting.stdout, mailbox.messages) == ("", [])
    assert id in handrail("run", "And?", "-t", "t", code=3).stderr

    run = json.loads(handrail("approve", id, "--set", "subject=42", "--json").stdout)
    assert (run["status"], run["text"], run["calls"][0]["edited"]) == ("done", "Sent.", True)
    assert "already approved" in handrail("approve", id, code=1).stderr
    assert [message["Subject"] for message in mailbox.messages] == ["42"]
    assert re.search(rf"user: Mail the team\n→ send_email.*\n.*{id}: approved by", handrail("log", "t").stdout)
    assert re.match(r"t .* done +Mail the team", handrail("log").stdout)


@pytest.mark.slow
def test_a_thread_remembers_its_model_and_workspace(server, folder, monkeypatch):
    server.turns += [call("write_file", path="a.txt", content="hi"), "Written."]
    id = approval_in(handrail("run", "Write", code=3))
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("HANDRAIL_MODEL", "ollama:another")
    assert handrail("approve", id).stdout == "Written.\n"
    assert [path.relative_to(folder.parent).as_posix() for path in folder.parent.rglob("a.txt")] == ["work/a.txt"]


@pytest.mark.slow
def test_a_users_agent_with_its_own_store_is_found_from_any_folder(server, folder, monkeypatch):
    (folder / "shop.py").write_text(SHOP)
    server.turns += [call("refund", eur=30), "Paid."]
    id = approval_in(handrail("run", "Refund", "-a", "shop:agent", code=3))
    monkeypatch.chdir(folder.parent)
    assert id in handrail("pending").stdout
    assert "valid number" in handrail("approve", id, "--set", "eur=lots", code=2).stderr
    assert handrail("approve", id, "--set", "eur=20", "--set", 'tags=["late"]').stdout == "Paid.\n"
    assert (folder / "ledger.txt").read_text() == "20.0 ['late']"


@pytest.mark.slow
def test_a_refusal_is_not_followed_by_advice_to_resume(server, folder):
    server.turns.append(Failure(400, "Output blocked by content filtering policy"))
    said = handrail("run", "go", code=1).stderr
    assert ("Output blocked" in said, "resume" in said) == (True, False)


@pytest.mark.slow
def test_failure_limit_and_rejection_have_their_exit_codes(server, folder):
    server.turns += [
        Failure(401, "unauthorized"),
        *[call("nope")] * 4,
        call("write_file", path="a", content=""),
        "Fine.",
    ]
    assert "handrail resume t" in handrail("run", "go", "-t", "t", code=1).stderr
    assert handrail("resume", "t", code=4).stdout == ""
    handrail("reject", approval_in(handrail("resume", "t", code=3)), "not", "now")
    assert ("not now" in server.requests[-1]["messages"][-1]["content"], list(folder.iterdir())) == (True, [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run"], "Say what to do"),
        (["run", "go", "--allow", "writefile"], "Choose from: write_file"),
        (["run", "go", "-a", "nowhere:agent"], "cannot be imported"),
        (["approve", "nope"], "no approval"),
        (["pending", "--config", "missing.toml"], "cannot be read"),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_one_line_and_exit_code_2(words, message):
    (line,) = handrail(*words, code=2).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("word", ["--help", "pending"])
def test_light_commands_import_neither_langgraph_nor_a_provider(word):
    imported = set(re.findall(r"\| +(\w+)", handrail(word, flags=["-X", "importtime"]).stderr))
    assert "handrail" in imported
    assert not imported & {"langgraph", "langchain_core", "openai", "ollama", "mistralrs", "httpx"}
    assert not imported & {"rich", "prompt_toolkit", "markdown_it"}
    assert word == "pending" or not imported & {"pydantic", "sqlite3", "asyncio"}


def test_piped_chat_takes_a_message_a_line_and_never_an_approval(server, mailbox):
    server.turns += ["**Hello**", MAIL]
    done = handrail("chat", input="Grüße\r\n\r\nmail\r\ny\r\n".encode("cp1252"), code=3)
    assert (done.stdout, server.requests[0]["messages"][-1]["content"]) == ("**Hello**\n", "Grüße")
    assert ("was not sent" in done.stderr, "\x1b" in done.stderr, mailbox.messages) == (True, False, [])


@pytest.mark.slow
def test_a_permission_for_one_thread_goes_to_the_agent_that_the_thread_remembers(server, folder, monkeypatch):
    (folder / "shop.py").write_text(SHOP)
    server.turns += ["Hello.", call("refund", eur=30), "Paid."]
    handrail("run", "Hi", "-a", "shop:agent", "-t", "t")
    monkeypatch.chdir(folder.parent)
    assert "agent shop" in handrail("allow", "refund", "eur=30", "-t", "t").stdout
    assert handrail("run", "Refund", "-t", "t").stdout == "Paid.\n"
    assert "HANDRAIL_SMTP_URL" in handrail("allow", "send_email", code=2).stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_tools_question_is_answered_by_command_and_in_the_chat(server, folder):
    import pexpect

    asking = SHOP.replace('"paid"', 'repr([interrupt("Which account?"), interrupt("Today?"), interrupt("Why?")])')
    (folder / "shop.py").write_text(f"from langgraph.types import interrupt{asking}")
    server.turns += [call("refund", eur=30), "Paid."]
    said = handrail("run", "Refund", "-a", "shop:agent", "--allow", "refund", "-t", "t", code=3).stderr
    assert ("│ Which account?" in said, "handrail approve" in said) == (True, False)
    assert "│ Today?" in handrail("respond", re.search(r"respond (\w+)", said)[1], "--value", "[7]", code=3).stderr
    chat = pexpect.spawn(sys.executable, ["-P", "-m", "handrail", "chat", "-t", "t"], encoding="utf-8", timeout=120)
    for choice, answer in (("j", "yes"), ("j", "true"), ("t", "42")):  # "yes" is no JSON, so it asks again
        chat.expect_exact("Answer it? [t]ext / [j]son / [n]o / [l]ater")
        chat.sendline(choice)
        chat.expect_exact("Your answer:")
        chat.send(f"{answer}\r")
    chat.expect_exact("Paid.")
    chat.close(force=True)
    assert server.requests[-1]["messages"][-1]["content"] == "[[7], True, '42']"


@pytest.mark.slow
def test_a_standing_permission_is_granted_recorded_and_revoked(server, mailbox):
    server.turns += [MAIL, "Sent.", MAIL]
    id = handrail("allow", "send_email", "to=*@example.com").stdout.split()[0]
    handrail("run", "Pass it on", "-t", "t", input=b"News")
    (row,) = csv.DictReader(io.StringIO(handrail("log", "--export", "csv").stdout))
    assert (row["decision"], row["by"], row["outcome"], len(mailbox.messages)) == (
        "waived",
        f"permission {id}",
        "done",
        1,
    )
    handrail("revoke", id)
    handrail("delete", "t")
    assert json.loads(handrail("log", "--record", "--json").stdout) == []
    handrail("run", "Pass it on", code=3)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_an_unknown_outcome_is_settled_at_a_terminal_or_by_command(server, folder):
    import pexpect

    slow = SHOP.replace('risk="write"', "timeout=0.1").replace("def refund", "async def refund")
    slow = slow.replace('print("noise")', 'await __import__("asyncio").sleep(5)')
    (folder / "shop.py").write_text(slow)
    server.turns += [call("refund", eur=30), "Paid."]
    words = ["-P", "-m", "handrail", "run", "Refund", "-a", "shop:agent", "--allow", "refund"]
    terminal = pexpect.spawn(sys.executable, words, env=os.environ, encoding="utf-8", timeout=60)
    for typed in ("y", "r", "later"):  # "yes" is no answer here, and the second run times out as well
        terminal.expect_exact("it [h]appened / it [d]id not / [r]un it again")
        terminal.sendline(typed)
    terminal.expect(r"handrail settle (\w+) happened")
    id = terminal.match[1]
    terminal.expect(pexpect.EOF)
    run = json.loads(handrail("settle", id, "happened", "--json").stdout)
    assert (run["text"], [a["status"] for a in run["calls"][0]["approvals"]]) == ("Paid.", ["approved", "happened"])


@pytest.mark.slow
def test_whoever_sent_the_message_cannot_approve_a_call_with_approvers(server, folder, monkeypatch):
    source = SHOP.replace('risk="write"', 'approvers=Approvers("finance")').replace("Agent, ", "Agent, Approvers, ")
    (folder / "shop.py").write_text(source.replace('name="shop"', 'roles={"finance": ["ann", "bob"]}'))
    server.turns = [call("refund", eur=5), "Paid."]
    monkeypatch.setenv("LOGNAME", "ann")
    asked = handrail("run", "Refund 5", "-a", "shop:agent", code=3)
    assert "ann asked for this" in handrail("approve", approval_in(asked), "-a", "shop:agent", code=2).stderr
    assert "other than ann: bob." in " ".join(asked.stderr.split())
    monkeypatch.setenv("LOGNAME", "bob")
    assert handrail("approve", approval_in(asked), "-a", "shop:agent").stdout.endswith("Paid.\n")
