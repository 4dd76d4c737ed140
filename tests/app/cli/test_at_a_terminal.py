"""The real command on a real pseudo-terminal, read through a terminal emulator."""

import re
import sys
import threading
from pathlib import Path

import pytest

from handrail import Agent
from handrail.base.settings import data_folder
from handrail.testing import ScriptedModel, call
from handrail.tools import builtin
from support.chat_server import Dropped
from support.processes import program
from support.smtp import smtp_server

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")]
MAIL = call("send_email", to="team@example.com", subject="Grüße", body="Dear **team**,\n\n" + "so long " * 12)
QUESTION, PROMPT, CTRL_C, UP = "[l]ater:", "\n>", "\x03", "\x1b[A"


@pytest.fixture(autouse=True)
def mailbox(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "VISUAL"):
        monkeypatch.delenv(name, raising=False)
    with smtp_server() as box:
        for name, value in {"HANDRAIL_MODEL": "ollama:test", "HANDRAIL_SMTP_URL": box.url, "TERM": "xterm"}.items():
            monkeypatch.setenv(name, value)
        yield box


def terminal(*command, **size):
    from support.terminal import Terminal

    return Terminal(*command, **size)


def handrail(*words, **size):
    return terminal(sys.executable, "-P", "-m", "handrail", *words, **size)


def after(text):
    """The prompt, once `text` has appeared above it."""
    return lambda screen: text in screen and screen.endswith(PROMPT)


def said(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "user"]


def test_chat_asks_yes_no_edit_always_and_later(server, mailbox, monkeypatch):
    monkeypatch.setenv("EDITOR", "sed -i.bak -e s/^Dear/Hi/ -e s/^team$/team@example.org/ -e s/^team@example.com/team/")
    server.turns += [MAIL, "Dropped.", MAIL, "Edited.", MAIL, "Sent.", MAIL, "Sent unasked."]
    with handrail("chat") as chat:
        chat.wait(PROMPT, "one\r")
        chat.wait(QUESTION, "\r")
        chat.wait(lambda screen: screen.count(QUESTION) == 2, "later\r")
        chat.wait(after("/resume asks again"), "two\r")
        chat.wait(after("was not sent"), "/resume\r")
        chat.wait(QUESTION, CTRL_C)
        chat.wait(after("Stopped. To go on: /resume"), "/resume\r")
        chat.wait(QUESTION, "n\r")
        chat.wait("(optional):", "typo\r")
        chat.wait(after("Dropped."), "three\r")
        chat.wait(QUESTION, "e\r")
        # The first edit is invalid, and only a second one that starts from it gives a valid address.
        chat.wait(lambda screen: "The edit is invalid" in screen and screen.endswith(QUESTION), "e\r")
        chat.wait(after("Edited."), "four\r")
        chat.wait(QUESTION, "a\r")
        chat.wait(after("Sent."), "five\r")
        chat.wait(after("Sent unasked."), "/exit\r")
        assert chat.exit_code() == 0
    assert "Changed body:\n  │ -Dear **team**,\n  │ +Hi **team**,\n← Sent the email to team@example.org." in chat.text
    assert [message["To"] for message in mailbox.messages] == ["team@example.org", *["team@example.com"] * 2]
    assert mailbox.messages[0].get_content().startswith("Hi **team**,\n\nso long")
    assert "typo" in server.requests[1]["messages"][-1]["content"]
    assert [grant.targets["to"] for grant in Agent().permissions()] == [["team@example.com"]]
    with handrail("tools") as tools:
        assert tools.exit_code() == 0
    assert re.search(r"send_email +write.*\n +always .*team@example.com.*\n.*\n?draft_email +write +off", tools.text)


def test_keys_typed_ahead_or_across_the_question_approve_nothing(server, mailbox):
    held = threading.Event()
    server.turns += [lambda _: held.wait(60) and MAIL]
    with handrail("run", "Mail", columns=40) as run:
        run.wait("Ctrl-C stops)", "y\ryes\roka")
        held.set()
        run.wait(lambda screen: "always:" in screen, "y\r")
        run.wait(lambda screen: screen.replace("\n", "").endswith(QUESTION), "perhaps\ry\r")
        run.wait(lambda screen: screen.replace("\n", "").count(QUESTION) == 2, "\x04")
        assert (run.exit_code(), mailbox.messages) == (3, [])
    preview = re.search(r"(?s)  │ Dear \*\*team\*\*,\n(.*?)\n  send_email is", run.text)[1].split("\n")
    assert ({line[:3] for line in preview}, " ".join(preview).count("long")) == ({"  │", "  ┆"}, 12)
    assert ("oka" in run.text, "Working" in run.text) == (False, False)


def test_a_paste_is_one_message_and_the_history_is_private_and_goes_with_its_thread(server):
    server.turns += ["First.", "Second.", "Third.", "Fourth."]
    with handrail("chat", "-t", "t") as chat:
        chat.wait(PROMPT, "\x1b[200~a\rb\x1b[201~\r")
        chat.wait(after("First."), "c\rd\x1b\re\r")
        chat.wait(after("Second."), " unkept\r")
        chat.wait(after("Third."), "dropped")
        chat.wait("dropped", CTRL_C)
        chat.wait(PROMPT, "/resum\r")
        chat.wait(after("There is no command /resum."), "\x04")
        assert (chat.exit_code(), said(server)) == (0, ["a\nb", "c\nd\ne", "unkept"])
    (file,) = (data_folder() / ".history").iterdir()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    with handrail("chat") as chat:
        chat.wait(PROMPT, UP)
        chat.wait("d\n  e", "\r")
        chat.wait(after("Fourth."))
    with handrail("delete", "t") as delete:
        assert (delete.exit_code(), file.exists(), said(server)) == (0, False, ["c\nd\ne"])


def test_a_long_answer_stands_once_in_a_small_window_and_a_broken_one_is_withdrawn(server, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    words = " ".join(f"w{number}" for number in range(300))
    answer = f"# Title\n{words}\n`x` [a](http://b.example) \x1b]8;;c\x07"
    server.turns += [
        Dropped("Wrong\n" * 9 + "and so on " * 9),
        [call("calculate", expression="6*7"), call("no")],
        answer,
    ]
    with handrail("run", "Go", rows=8, columns=40) as run:
        assert run.exit_code() == 0
    assert re.findall(r"w\d+", run.text) == words.split()
    assert re.search(r"(?s)Wrong\n.*The text above is withdrawn.*← calculate: 42\n.*\nTitle\nw0 ", run.text)
    assert "x [a](http://b.example) \\x1b]8;;c\\x07" in run.text
    assert not re.search(r"\x1b\]|\x1b\[(\d+;)*[349]\d[;m]", run.raw)


def test_ctrl_c_stops_a_run_and_leaves_the_terminal_as_it_was(server):
    held = threading.Event()
    server.turns += [lambda _: held.wait(60) and "Late."]
    with handrail("run", "Go", "-t", "t") as run:
        run.wait(lambda screen: server.requests and "Ctrl-C stops" in screen, CTRL_C)
        run.wait(lambda screen: "Stopped." in screen)
        assert (run.child.getecho(), run.exit_code()) == (True, 130)
    held.set()
    assert run.text.startswith("Stopped. To go on: handrail resume t")


def test_a_write_that_outlives_ctrl_c_is_waited_for_and_not_repeated(server, mailbox):
    held = threading.Event()
    mailbox.on_step = lambda step: step == "DATA" and held.wait(60)
    server.turns += [MAIL, "Sent."]
    with handrail("chat", "--allow", "send_email") as chat:
        chat.wait(PROMPT, "Mail\r")
        chat.wait(lambda screen: mailbox.messages and "send_email (" in screen, CTRL_C)
        chat.wait(after("send_email had started, and goes on"), "/resume\r")
        chat.wait("Ctrl-C stops)")
        held.set()
        chat.wait(after("Sent."))
    assert len(mailbox.messages) == 1


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_tab_completes_an_approval_in_a_real_shell(shell, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("HOME", str(tmp_path))
    (approval,) = Agent(ScriptedModel([MAIL]), builtin()).run("Mail").pending
    flags, line = {
        "bash": (["--norc"], 'eval "$(handrail completion bash)"'),
        "zsh": (["-f"], 'autoload compinit; compinit -u -D; eval "$(handrail completion zsh)"'),
        "fish": (["--no-config"], "handrail completion fish | source"),
    }[shell]
    with terminal(program(shell), *flags, columns=200) as typed:
        typed.wait(bool, f"{line}; echo re''ady\r")
        typed.wait(lambda screen: re.search(r"ready\n.*\S", screen), "handrail approve \t")
        typed.wait(lambda screen: f"handrail approve {approval.id}" in screen)
