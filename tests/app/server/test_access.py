"""Tokens and the rule on loopback. tests/cluster has them on a running server."""

import json

import pytest
from click.testing import CliRunner

from handrail import Settings
from handrail.base.errors import NotFound, SetupError, UsageError
from handrail.cli import cli
from handrail.server import tokens
from handrail.server.launcher import check_exposure
from handrail.server.loopback import refusal_reason
from handrail.server.tokens import Account
from support.processes import ROOT

SHIPPED = ROOT / "deploy/aegra.json"


def test_a_new_token_keeps_the_lines_that_are_commented_out(tmp_path):
    (path := tmp_path / "tokens").write_text(f"# {'0' * 64} user on-leave\n")
    tokens.issue(path, "ada", reviewer=False)
    assert "user on-leave" in path.read_text()


def test_a_token_names_its_holder_until_it_is_revoked_and_is_not_kept(tmp_path):
    file = tmp_path / "users/tokens"
    made = [tokens.issue(file, name, reviewer=name == "Zoë Li") for name in ("ada", "ada", "Zoë Li")]
    assert [tokens.account_of(file, token) for token in made] == [*[Account("ada", False)] * 2, Account("Zoë Li", True)]
    assert not any(token in file.read_text("utf-8") for token in made)
    assert [tokens.account_of(file, wrong) for wrong in ("", made[0][:-1], *tokens.read(file))] == [None] * 5
    file.write_text(f"# staff\n\n{file.read_text('utf-8')}", "utf-8-sig", newline="\r\n")
    assert tokens.revoke(file, "ada") == 2
    assert [tokens.account_of(file, token) for token in made] == [None, None, Account("Zoë Li", True)]
    with pytest.raises(NotFound):
        tokens.revoke(file, "ada")


@pytest.mark.parametrize("name", ["", " ada", "ada\n" + "0" * 64 + " reviewer eve", "system", "anonymous", "a" * 201])
def test_a_name_that_could_pass_for_another_gets_no_token(tmp_path, name):
    with pytest.raises(UsageError):
        tokens.issue(tmp_path / "tokens", name, reviewer=False)


def test_a_wrong_line_is_named_but_not_quoted(tmp_path):
    (file := tmp_path / "tokens").write_text("# staff\nada hr_pasted\n")
    with pytest.raises(SetupError, match="Line 2") as raised:
        tokens.account_of(file, "hr_pasted")
    assert "hr_pasted" not in str(raised.value)


def test_the_command_makes_lists_and_revokes(tmp_path, monkeypatch):
    def token(*words):
        return CliRunner().invoke(cli, ["token", *words])

    assert "HANDRAIL_TOKENS" in token("ada").stderr
    monkeypatch.setenv("HANDRAIL_TOKENS", str(file := tmp_path / "tokens"))
    assert tokens.account_of(file, token("rita", "--reviewer").stdout.strip()) == Account("rita", True)
    assert token().stdout == "reviewer  rita\n"
    assert [token("rita", "--revoke").exit_code for _ in range(2)] == [0, 2]
    assert json.loads(token("--json").stdout) == []
    assert "would get the threads and files" in token("rita").stderr
    assert [token(*words).exit_code for words in (["rita", "--same-person"], ["rita"], ["rit"])] == [0, 0, 0]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "example.com"])
def test_only_a_server_with_tokens_may_listen_beyond_loopback(tmp_path, host):
    check_exposure(SHIPPED, "127.0.0.1", Settings.load())
    with pytest.raises(SetupError, match="only on loopback"):
        check_exposure(SHIPPED, host, Settings.load())
    settings = Settings.load(tokens=tmp_path / "tokens")
    with pytest.raises(SetupError, match="cannot be read"):
        check_exposure(SHIPPED, host, settings)
    tokens.issue(settings.tokens, "ada", reviewer=False)
    check_exposure(SHIPPED, host, settings)
    (bare := tmp_path / "aegra.json").write_text("{}")
    with pytest.raises(SetupError, match='also needs "auth"'):
        check_exposure(bare, host, settings)


@pytest.mark.parametrize(
    ("client", "headers", "served"),
    [
        ("127.0.0.1", {}, True),
        ("::ffff:127.0.0.1", {"host": "[::1]:2026"}, True),
        ("::1", {"origin": "http://localhost:3000"}, True),
        ("::1", {"origin": "https://chat.example"}, True),
        ("192.0.2.1", {}, False),
        (None, {}, False),
        ("127.0.0.1", {"host": "localhost.example.com"}, False),
        ("127.0.0.1", {"host": "["}, False),
        ("127.0.0.1", {"origin": "https://example.com"}, False),
        ("127.0.0.1", {"origin": "null"}, False),
        ("127.0.0.1", {"x-forwarded-for": "192.0.2.1"}, False),
    ],
)
def test_without_tokens_only_this_machine_is_served(client, headers, served):
    assert (refusal_reason(client, {"host": "localhost:2026"} | headers, ["https://chat.example"]) is None) == served
