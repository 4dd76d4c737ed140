"""Each user of a server has a workspace of their own."""

import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from handrail import Agent, tools
from handrail.testing import ScriptedModel, call
from handrail.tools.definition import user_workspaces
from handrail.tools.definition.user_workspaces import USERS_FOLDER, separate_users, user_folder


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in ("_separate", "_shared"):  # so that they are put back
        monkeypatch.setattr(user_workspaces, name, getattr(user_workspaces, name))
    (folder := tmp_path / "files").mkdir()
    monkeypatch.setenv("HANDRAIL_WORKSPACE", str(folder))
    separate_users(shared=frozenset())
    assert "notes.txt" in use("ada", "write_file", path="notes.txt", content="The walrus is called Wally.")
    return folder


def use(user, name, **args):
    agent = Agent(ScriptedModel([call(name, **args), "Done."]), [getattr(tools, name)], store=":memory:")
    return agent.run("Go", user=user, on_approval=lambda _: True).calls[0].result


@pytest.mark.parametrize(
    ("name", "args", "sign"),
    [
        ("read_file", {"path": "notes.txt"}, "Wally"),
        ("list_files", {}, "notes.txt"),
        ("search_documents", {"query": "walrus"}, "Wally"),
        ("run_python", {"code": "print(open('notes.txt').read())"}, "Wally"),
    ],
)
def test_only_its_owner_reads_a_file(root, name, args, sign):
    assert [sign in use(user, name, **args) for user in ("ada", "Ada", "bob", None)] == [True, False, False, False]


def test_writes_stay_in_the_users_folder(root):
    use("bob", "delete_file", path="notes.txt")
    use("bob", "write_file", path="notes.txt", content="Bob's")
    use("bob", "draft_email", to="a@example.com", subject="Hi", body="Hello.")
    assert "Wally" in (user_folder(root, "ada") / "notes.txt").read_text()
    assert sorted(file.suffix for file in user_folder(root, "bob").iterdir()) == [".eml", ".txt"]
    assert [entry.name for entry in root.iterdir()] == [USERS_FOLDER]


def test_no_path_leads_to_another_users_folder(root):
    adas = user_folder(root, "ada")
    for path in (f"../{adas.name}/notes.txt", str(adas / "notes.txt")):
        assert "outside the workspace" in use("bob", "read_file", path=path)


def test_a_shared_workspace_shows_its_files_but_not_the_users_folders(root):
    (root / "old.txt").write_text("For the team.")
    assert "team" not in use("bob", "read_file", path="old.txt")
    separate_users(shared=frozenset([root]))
    assert "team" in use("bob", "read_file", path="old.txt")
    assert "no tool may enter" in use("bob", "read_file", path=str(user_folder(root, "ada") / "notes.txt"))
    assert "Wally" not in use("bob", "search_documents", query="walrus")


@given(st.text(), st.text())
@example("ada", "ADA")
@example("é", "e\u0301")
@example("..", "../ada")
@example("a" * 300, "a" * 301)
@example("ada", "ada.")
@example("\ud800", "\ud801")
def test_different_names_get_different_plain_folders(one, other):
    folders = {user_folder(Path("files"), name) for name in (one, other)}
    assert len(folders) == len({one, other})
    for folder in folders:
        assert folder.parent == Path("files", USERS_FOLDER)
        assert re.fullmatch(r"[a-z0-9_-]{33,73}", folder.name)


def test_an_mcp_server_knows_which_folder_it_is_given(tmp_path):
    folder = tmp_path / "files"
    for words in ([folder], [f"--root={folder}/"], ["-v", f"{folder}:/data"], ["files"]):
        assert tools.mcp(["serve", *words], cwd=tmp_path).uses_folder(folder)
    assert tools.mcp(["serve"], env={"ROOT": str(folder)}).uses_folder(folder)
    assert not tools.mcp(["serve", f"{folder}-public"]).uses_folder(folder)
