import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from handrail.base.settings import data_folder
from handrail.tools import ToolError, list_files, read_file
from handrail.tools.builtin.retrieval import hybrid_search, indexer
from handrail.tools.builtin.retrieval.database import connected, index_path
from handrail.tools.builtin.retrieval.search_documents import search_documents
from support.documents import files, pdf
from support.processes import Child, needs_fork


@pytest.fixture
def read(monkeypatch):
    """The names of the files that were read for the index."""
    names, real = [], indexer.passages
    monkeypatch.setattr(indexer, "passages", lambda place: names.append(place.name) or real(place))
    return names


def test_only_changed_files_are_read_again_and_deleted_ones_vanish(workspace, write, read):
    write({"same": "walrus", "edited": "walrus", "deleted": "walrus Geheimprojekt"})
    assert len(files(search_documents("walrus"))) == 3
    before = (workspace / "edited").stat()
    write({"edited": "beaver", "new": "walrus"})
    os.utime(workspace / "edited", ns=(before.st_atime_ns, before.st_mtime_ns + (os.name == "nt") * 1000))
    (workspace / "deleted").unlink()
    assert sorted(files(search_documents("walrus"))) == ["new", "same"]
    assert files(search_documents("beaver")) == ["edited"]
    assert sorted(read[3:]) == ["edited", "new"]
    with connected(index_path(workspace)) as database:
        for table in ("passages", "terms", "long_stems"):
            assert "eheim" not in str(database.execute(f"SELECT * FROM {table}").fetchall())


def test_hidden_key_own_and_outside_files_are_never_read(workspace, write, read, monkeypatch):
    unseen = [".env", ".git/config", "id_rsa", "secrets/a.txt", "node_modules/a.md", "env/a.txt", "env/pyvenv.cfg"]
    write(dict.fromkeys([*unseen, "seen.txt"], "outside") | {"own.toml": "# outside"})
    monkeypatch.setenv("HANDRAIL_CONFIG", str(workspace / "own.toml"))
    for name, target in {"out": "../outside.txt", "up": "..", "alias": ".env", "loop": "loop"}.items():
        (workspace / name).symlink_to(target)
    if hasattr(os, "mkfifo"):
        os.mkfifo(workspace / "pipe")
    assert search_documents("outside") == "[seen.txt, page 1]\noutside"
    assert read == ["seen.txt"]


def test_a_file_that_became_the_settings_file_is_no_longer_shown(workspace, write, monkeypatch):
    write({"own.toml": "# walrus"})
    assert files(search_documents("walrus")) == ["own.toml"]
    monkeypatch.setenv("HANDRAIL_CONFIG", str(workspace / "own.toml"))
    assert files(search_documents("walrus")) == []


def test_a_key_from_the_settings_does_not_reach_the_index(workspace, write, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "myownkey123")
    write({"notes.txt": "The key is myownkey123"})
    assert search_documents("key").endswith("The key is [secret]")
    assert b"myownkey123" not in index_path(workspace).read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_the_index_lies_outside_the_workspace_for_the_user_alone(workspace, write):
    write({"a": "walrus"})
    search_documents("walrus")
    assert [file.name for file in workspace.iterdir()] == ["a"]
    with connected(index_path(workspace)) as database:
        database.execute("SELECT * FROM files")
        assert {stat.S_IMODE(path.stat().st_mode) & 0o77 for path in data_folder().rglob("*")} == {0}


def test_no_tool_reaches_the_index_in_a_workspace_that_holds_it(workspace, write, monkeypatch):
    monkeypatch.setattr(
        import_module("handrail.tools.builtin.retrieval.database"), "data_folder", lambda: workspace / "data"
    )
    write({"a": "walrus"})
    assert search_documents("walrus") == search_documents("walrus") == "[a, page 1]\nwalrus"
    assert list_files("data/indexes") == "[No files.]"
    with pytest.raises(ToolError, match="own store"):
        read_file(str(index_path(workspace)))


def test_documents_that_cannot_be_read_are_named_and_other_binaries_are_not(write):
    write({"a.txt": "walrus", "locked.pdf": pdf("walrus", encrypt="pw"), "b.bin": bytes(100), "empty": ""})
    assert search_documents("walrus").endswith("damaged or too large: locked.pdf.]")


def test_an_index_that_takes_too_long_says_so_and_goes_on(write, read, monkeypatch):
    monkeypatch.setattr(hybrid_search, "INDEXING_SECONDS", 0)
    write(dict.fromkeys("abc", "walrus"))
    assert "Only 1 of 3 files are indexed so far" in search_documents("walrus")
    assert "Only 2 of 3" in search_documents("walrus")
    assert "Only" not in search_documents("walrus")
    assert sorted(read) == ["a", "b", "c"]
    write(dict.fromkeys("abc", "a beaver"))
    assert files(search_documents("walrus")) == []


def test_one_slow_file_holds_up_neither_the_answer_nor_the_others(write, monkeypatch):
    write({"a": "walrus"})
    search_documents("walrus")
    write({"slow": "walrus"})
    go_on, real = threading.Event(), indexer.passages
    with monkeypatch.context() as patch:
        patch.setattr(hybrid_search, "INDEXING_SECONDS", 0)
        patch.setattr(hybrid_search, "_GRACE_SECONDS", 0.05)
        patch.setattr(indexer, "passages", lambda place: go_on.wait(30) and real(place))
        assert search_documents("walrus").startswith("[a, page 1]\nwalrus\n[Only 1 of 2")
        go_on.set()
    assert sorted(files(search_documents("walrus"))) == ["a", "slow"]


def test_a_damaged_index_is_built_anew(workspace, write):
    write({"a": "walrus"})
    search_documents("walrus")
    index_path(workspace).write_bytes(b"rubbish" * 1000)
    assert files(search_documents("walrus")) == ["a"]


def test_threads_share_the_work_of_one_index(write, read):
    write({f"{n}.txt": f"word{n}" for n in range(20)})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: files(search_documents(f"word{n}")), range(4))) == [
            [f"{n}.txt"] for n in range(4)
        ]
    assert len(read) == 20


@pytest.mark.slow
@needs_fork
def test_processes_index_at_once_and_one_may_die_midway(write, monkeypatch):
    def die():
        monkeypatch.setattr(indexer.keyword_search, "add", lambda *_: os.kill(os.getpid(), 9))
        search_documents("word")

    write({f"{n}.txt": f"word{n}" for n in range(20)})
    assert Child(die).result() is None
    children = [Child(lambda: search_documents("word7")) for _ in range(3)]
    assert [child.result() for child in children] == ["[7.txt, page 1]\nword7"] * 3


def test_a_file_that_another_program_held_is_tried_again(write, monkeypatch):
    def held(path):
        if path.is_file():
            raise PermissionError

    write({"a.csv": "walrus"})
    with monkeypatch.context() as patch:
        patch.setattr(import_module("handrail.tools.builtin.files.workspace"), "is_store", held)
        assert search_documents("walrus").endswith("too large: a.csv.]")
    assert search_documents("walrus") == "[a.csv, page 1]\nwalrus"
