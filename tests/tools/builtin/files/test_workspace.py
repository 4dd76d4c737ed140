import os
import sqlite3
from contextlib import closing, suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from handrail.base.own_files import APPLICATION_ID
from handrail.base.settings import Settings
from handrail.tools import ToolError, delete_file, list_files, read_file, write_file
from handrail.tools.builtin.files.workspace import locate
from support.effects import effect


def assert_untouchable(path, message):
    for attempt in (read_file, list_files, delete_file, lambda path: write_file(path, "x")):
        with pytest.raises(ToolError, match=message):
            attempt(path)
    for tool in (read_file, write_file, delete_file):
        with pytest.raises(ToolError, match=message):
            effect(tool, path=path, content="x")


@pytest.mark.parametrize("path", ["../outside.txt", "{}/outside.txt", "up/outside.txt", "../work2/a", "~/a", ".."])
def test_no_tool_leaves_the_workspace(workspace, monkeypatch, path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(workspace.parent))
    (workspace / "up").symlink_to(workspace.parent)
    assert_untouchable(path.format(workspace.parent), "outside the workspace")
    assert (workspace.parent / "outside.txt").read_text() == "outside"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.lists(st.sampled_from(["..", ".", "", "sub", "up", "out", "loop", "work", "new", "outside.txt"]), max_size=6))
@example(["loop", "..", "out"])
@example(["loop", "..", "up", "outside.txt"])
def test_no_walk_over_links_and_dots_ends_outside(workspace, parts):
    if not (workspace / "sub").exists():
        (workspace / "sub").mkdir()
        for name, target in {"up": "..", "out": "../outside.txt", "loop": "loop", "sub/up": "../.."}.items():
            (workspace / name).symlink_to(target)
    with suppress(ToolError):
        place = locate("/".join(parts), Settings(workspace=workspace))
        assert place.path.resolve().is_relative_to(workspace)
    with suppress(ToolError):
        assert read_file("/".join(parts)) != "outside"


def test_a_workspace_may_itself_be_a_link_or_lie_in_a_hidden_folder(tmp_path):
    (tmp_path / ".real").mkdir()
    (tmp_path / ".real/a.txt").write_text("text")
    (tmp_path / "link").symlink_to(".real")
    read = read_file.using(workspace=tmp_path / "link")
    assert read(str(tmp_path / "link/a.txt")) == "text"
    assert effect(read, path="a.txt").reason is None


@pytest.mark.parametrize("name", [".env", ".git/config", "id_rsa", "a/Server.PEM", "credentials.json", "prod.env"])
def test_hidden_and_key_files_are_guarded(workspace, name):
    assert effect(write_file, path=name, content="k").risk == "destructive"
    write_file(name, "k")
    (workspace / "harmless.txt").symlink_to(name)
    assert name in effect(read_file, path=name).reason
    assert name in effect(read_file, path="harmless.txt").reason
    assert read_file(name) == "k"
    assert list_files() in ("[No files.]", "a/")


@pytest.mark.parametrize("name", ["keys.txt", "id_rsa.pub", "monkey", "secrets_of_baking.md", "a/../b.txt"])
def test_ordinary_files_are_not_guarded(workspace, name):
    write_file(name, "text")
    assert effect(read_file, path=name).reason is None


def test_a_hidden_folder_is_not_listed_even_through_a_link(workspace):
    (workspace / ".ssh").mkdir()
    (workspace / "door").symlink_to(".ssh")
    with pytest.raises(ToolError, match="hidden"):
        list_files("door")


@pytest.mark.parametrize("name", ["my.db", "my.db-wal", "MY.DB-journal", "my.db/a.txt", "own.toml"])
def test_the_store_and_settings_are_untouchable_even_before_they_exist(workspace, monkeypatch, name):
    (workspace / "own.toml").touch()
    monkeypatch.setenv("HANDRAIL_STORE", str(workspace / "my.db"))
    monkeypatch.setenv("HANDRAIL_CONFIG", str(workspace / "own.toml"))
    assert_untouchable(name, "Handrail's own")
    assert list_files() == "[No files.]"


def test_the_default_settings_file_cannot_be_created(workspace, monkeypatch):
    monkeypatch.setattr("platformdirs.user_config_path", lambda *args, **kwargs: workspace)
    with pytest.raises(ToolError, match="Handrail's own"):
        effect(write_file, path="config.toml", content="model = 'other'")


def test_another_agents_store_is_untouchable(workspace):
    with closing(sqlite3.connect(workspace / "shop.db")) as database:
        database.execute(f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}")
    assert_untouchable("shop.db", "Handrail's own")
    assert list_files() == "[No files.]"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_hanging(workspace):
    os.mkfifo(workspace / "pipe")
    assert_untouchable("pipe", "not a file|no folder")


@pytest.mark.parametrize("path", ["a\0b", "a\nb", "a/" * 5000])
def test_an_impossible_path_is_refused(workspace, path):
    assert_untouchable(path, "A path has at most")


def test_a_missing_workspace_is_named(workspace):
    workspace.rmdir()
    assert_untouchable("a.txt", "HANDRAIL_WORKSPACE")
