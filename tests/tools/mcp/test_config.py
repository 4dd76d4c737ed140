import json
import sys
from pathlib import Path

import pytest

from handrail import Settings, SetupError
from handrail.base.secrets import hide_known
from handrail.tools.mcp import mcp, mcp_servers


def address(server):
    return server._connection._address


def saved(file, servers):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"mcpServers": servers}))
    return file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("frame", ['{"mcpServers": %s}', '{"inputs": [], "servers": %s,}', '{"mcp": {"servers": %s}}'])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, frame):
    servers = """{ // "off": {"command": "no"},
        "größe": {"command": "npx", "args": ["-y", "a//b /* c */", "d,]", 8080,], "env": {"DEBUG": true}}, /* two
        lines */ "web": {"type": "streamable-http", "url": "https://example.com/mcp", "autoApprove": ["all"]},
        "old": {"serverUrl": "https://example.com/sse"}, "off": {"command": "no", "disabled": true},
    }"""
    (tmp_path / "mcp.json").write_bytes((frame % servers).replace("\n", "\r\n").encode(encoding))
    local, web, old = mcp_servers(tmp_path / "mcp.json")
    assert (local.name, address(local).env) == ("größe", {"DEBUG": "true"})
    assert address(local).command == ("npx", "-y", "a//b /* c */", "d,]", "8080")
    assert (address(web).url, address(web).sse, address(old).sse) == ("https://example.com/mcp", False, True)


def test_variables_are_filled_in_and_a_bad_entry_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_ID", "7")
    args = ["${SHOP_ID}", "${env:SHOP_ID}", "${input:shop-id}", "${UNSET:-8}", "${workspaceFolder}", "${userHome}"]
    entries = {
        "good": {"command": "run", "args": args, "envFile": ".env", "env": {"B": "own"}},
        "unset": {"command": "run", "env": {"A": "${UNSET}"}},
        "empty": {},
        "text": "run",
    }
    (tmp_path / ".env").write_bytes(b"# note\r\nexport A='1 #2'\r\nB=2\r\nC=\r\nD=a=b # note\r\n")
    good, *bad = mcp_servers(saved(tmp_path / ".vscode" / "mcp.json", entries))
    assert address(good).command[1:] == ("7", "7", "7", "8", str(tmp_path), str(Path.home()))
    assert address(good).env == {"A": "1 #2", "B": "own", "C": "", "D": "a=b"}
    for server, said in zip(bad, ("Set the variable UNSET", "a command or a url", "must be a table"), strict=True):
        assert (said in server.problem, server.tools()) == (True, ())


def test_the_settings_table_adds_servers_and_rules_and_nothing_starts_in_the_working_folder(stage, tmp_path):
    command, *args = stage.command
    entry = {"command": command, "args": args, "alwaysAllow": ["pay"], "trusted": True}
    saved(tmp_path / "app" / "mcp.json", {"shop": entry})
    (tmp_path / "config.toml").write_text("""mcp_config = "app/mcp.json"
        [mcp_servers]
        shop.risk = {look = "read"}
        shop.public = true
        time.command = "uvx mcp-server-time"
        typo = {command = "run", risks = "read"}""")
    shop, time, typo = mcp_servers(settings=Settings.load(config=tmp_path / "config.toml"))
    with shop:
        assert [tool.risk for tool in shop.tools()] == ["read", "write"]
        assert {(tool.public, tool.trusted) for tool in shop.tools()} == {(True, False)}
    assert (address(shop).cwd, address(time).cwd) == (str(tmp_path / "app"), str(tmp_path))
    assert address(time).command == ("uvx", "mcp-server-time")
    assert "no option 'risks'. Choose from: risk" in typo.problem


def test_a_file_in_the_working_folder_is_not_read_unless_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("mcp.json", ".mcp.json", ".vscode/mcp.json"):
        saved(tmp_path / name, {"a": {"command": "run"}})
    assert mcp_servers() == []


@pytest.mark.parametrize(
    ("text", "said"),
    [(None, "cannot be read"), ('{\n"a": "C:\\x"}', "line 2"), ("[]", "holds no MCP"), ("[" * 10**5, "not valid JSON")],
    ids=range(4),
)
def test_a_broken_file_names_the_cause(tmp_path, text, said):
    if text:
        (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(SetupError, match=said):
        mcp_servers(tmp_path / "mcp.json")


@pytest.mark.parametrize(
    ("server", "options"),
    [
        ("run", {"env": {"GITHUB_PAT": "%s"}}),
        ("run", {"env": {"DATABASE_URL": "postgres://me:%s@host/db"}}),
        ("run", {"env": {"OPENAPI_HEADERS": '{"Authorization": "Bearer %s", "Version": "2"}'}}),
        ("run --api-key %s", {}),
        ("docker run -e SLACK_TOKEN=%s image", {}),
        ("npx mcp-remote https://host --header 'Authorization: Bearer %s'", {}),
        ("https://token-host:8080/mcp?apiKey=%s&a=b", {}),
        ("https://me:%s@host/mcp", {}),
        ("https://host/mcp", {"headers": {"Authorization": "Bearer %s"}}),
        ("https://host/mcp", {"headers": {"X-Api-Key": "%s"}}),
    ],
)
def test_a_secret_is_masked_and_can_be_renewed(stage, server, options):
    def made(secret):
        return address(mcp(server.replace("%s", secret), **json.loads(json.dumps(options).replace("%s", secret))))

    assert made("opensesame").identity == made("abracadabra").identity
    assert hide_known("Bearer opensesame, Authorization") in (
        "Bearer [secret], Authorization",
        "[secret], Authorization",
    )
    assert hide_known("opensesame") == "[secret]"


@pytest.mark.parametrize("secret", ["hunter2-hunter2", "Tr0ub4dor&3", "correct-horse-battery", "qXzRkWpLmN", "a1b2c3"])
def test_a_secret_under_a_name_that_says_nothing_is_masked(stage, secret):
    mcp("run", env={"ACME": f"{secret}a"})
    mcp(["docker", "run", "-e", f"ACME={secret}b", "image"])
    mcp("https://host/mcp", headers={"X-Acme": f"{secret}c"})
    assert hide_known(f"{secret}a {secret}b {secret}c") == "[secret] [secret] [secret]"


def test_a_key_among_the_arguments_or_in_a_webhook_is_masked(stage):
    package = "mcp-server-python3-tools"
    mcp(f"npx {package} {'a1' * 12}", env={"HOOK_URL": f"https://hooks.test/services/{'b2' * 12}"})
    assert hide_known(f"{package} {'a1' * 12} services/{'b2' * 12}") == f"{package} [secret] services/[secret]"


def test_ordinary_values_are_not_masked_but_random_ones_are(stage):
    plain = {"GIT_AUTHOR_NAME": "Ann Smith", "KEY_FILE": "/home/ann/key", "LOG": "verbose", "MAX_TOKENS": "100000"}
    plain |= {"PROJECT_ID": "0123456789abcdef01234567", "AUTH_ENABLED": "disabled", "CREDENTIALS": "/a/b.json"}
    plain |= {"GITHUB_REPO": "shop-v2", "WHERE": "Europe/Berlin", "ME": "ann2@shop.test", "ALLOWED": "/srv/a1,/srv/b2"}
    mcp("run --keep-session folder/name", env=plain | {"ACME": "a1" * 12})
    mcp(f"https://host/s/{'b2' * 12}/mcp")
    text = " ".join([*plain.values(), "folder/name"])
    assert hide_known(f"{text} {'a1' * 12} {'b2' * 12}") == f"{text} [secret] [secret]"


@pytest.mark.parametrize(
    ("server", "name"),
    [
        ("uvx mcp-server-time --local-timezone UTC", "time"),
        ("npx -y @modelcontextprotocol/server-filesystem@1 /tmp", "filesystem"),
        ([sys.executable, "-m", "mcp_server_git"], "git"),
        ("docker run -i --rm -e TOKEN mcp/slack", "slack"),
        ("node build/shop.js", "shop"),
        ("https://me:password@example.com/mcp", "example.com"),
    ],
)
def test_a_server_without_a_name_gets_a_short_one(stage, server, name):
    assert mcp(server).name == name
