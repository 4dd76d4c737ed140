import json

import pytest

from handrail import SetupError, mcp_servers
from handrail.base.secrets import hide_known


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr("handrail.base.secrets._known", set())

    def load(data):
        (tmp_path / ".mcp.json").write_text(json.dumps(data))
        return mcp_servers(tmp_path / ".mcp.json")

    return load


def test_servers_may_stand_at_the_top_of_a_file(load):
    servers = load({"$schema": "x", "notes": {"command": "notes"}, "web": {"url": "http://127.0.0.1/"}, "bad": {}})
    assert [(each.name, bool(each.problem)) for each in servers] == [("notes", False), ("web", False), ("bad", True)]


@pytest.mark.parametrize("data", [{}, {"preferences": {"theme": "dark"}}, {"size": 12, "linter": {"command": "lint"}}])
def test_other_settings_are_not_taken_for_servers(load, data):
    with pytest.raises(SetupError, match="holds no MCP servers"):
        load(data)


def test_an_entry_uses_its_own_variables(load, tmp_path, monkeypatch):
    monkeypatch.setenv("MODE", "outer")
    (tmp_path / "vars").write_text("HOST=db\n")
    env = {"MODE": "${MODE}-inner", "PORT": 5432, "DSN": "${HOST}:${PORT}"}
    args = ["${DSN}", "${MODE}", "${env:MODE}"]
    first, second = load(
        {"a": {"command": "a", "args": args, "env": env, "envFile": "vars"}, "b": {"command": "b", "args": ["${DSN}"]}}
    )
    assert first._address.command == ("a", "db:5432", "outer-inner", "outer")
    assert "Set the variable DSN" in second.problem


def test_a_token_in_env_reaches_a_header_but_not_the_command_line_of_mcp_remote(load):
    env, url = {"AUTH_HEADER": "Bearer my-own-token"}, "http://127.0.0.1/mcp"
    args = ["mcp-remote@latest", url, "--header", "Authorization:${AUTH_HEADER}"]
    bridge, direct = load(
        {
            "bridge": {"command": "npx", "args": args, "env": env},
            "direct": {"url": url, "headers": {"Authorization": "${AUTH_HEADER}"}, "env": env},
        }
    )
    assert (bridge._address.command, bridge._address.env) == (("npx", *args), env)
    assert direct._address.headers == {"Authorization": "Bearer my-own-token"}
    assert hide_known("my-own-token") == "[secret]"
