"""The sandbox's limits, as ordinary code meets them. Every file, server and process here is the test's own."""

import ast
import select
import socket
import subprocess
import sys
import tempfile
import textwrap

import psutil
import pytest

from handrail import Agent
from handrail.base.settings import Settings
from handrail.testing import ScriptedModel
from handrail.tools import ToolError, builtin, run_python, why_off
from handrail.tools.builtin.sandbox import process, workspace_view
from handrail.tools.definition.user_workspaces import USERS_FOLDER

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def succeeding(statements):
    """Run the statements in one sandbox, and return those that raise no OSError."""
    code = f"""
        import os, pathlib, shutil, socket, subprocess, urllib.request
        done = []
        for statement in {statements!r}:
            try:
                exec(statement)
                done.append(statement)
            except OSError:
                pass
        done
    """
    return ast.literal_eval(run_python(code))


def test_hidden_key_own_and_outside_files_are_neither_listed_nor_read(workspace, monkeypatch):
    monkeypatch.setenv("HANDRAIL_STORE", str(workspace / "store.db"))
    monkeypatch.setenv("HANDRAIL_CONFIG", str(workspace / "settings.toml"))
    (workspace / "settings.toml").write_text("# mine")
    Agent(ScriptedModel(["Hello."])).run("Hello")
    for name in (".env", "server.pem", ".git/config", "data/.env", "data/a.txt"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text("text")
    for link, target in {"out": "..", "plain.txt": ".env", "b.txt": "data/a.txt", "same": "data"}.items():
        (workspace / link).symlink_to(target)
    readable = ["data/a.txt", "b.txt", "same/a.txt"]
    names = [".env", "server.pem", ".git/config", "data/.env", "same/.env", "plain.txt", "store.db", "settings.toml"]
    names += ["store.db-wal", "out/outside.txt", "../outside.txt"]

    def reads(names):
        return [f"open({path!r}, 'rb').read()" for name in names for path in (name, f"{workspace}/{name}")]

    listings = [f"os.listdir({str(folder)!r})" for folder in (workspace, workspace.parent, workspace / ".git")]
    assert succeeding([*reads(readable + names), *listings]) == reads(readable)
    listed = run_python("import pathlib\nsorted(map(str, pathlib.Path().rglob('*')))")
    assert ast.literal_eval(listed) == ["b.txt", "data", "data/a.txt", "same"]


def test_on_a_server_one_users_folder_is_hidden_from_the_workspace_around_it(workspace):
    (workspace / USERS_FOLDER / "ann").mkdir(parents=True)
    (file := workspace / USERS_FOLDER / "ann" / "a.txt").write_text("text")
    assert succeeding([f"open({str(file)!r})", f"os.listdir({USERS_FOLDER!r})"]) == []


def test_nothing_in_or_around_the_workspace_can_be_changed(workspace):
    (file := workspace / "a.txt").write_text("text")
    before = file.stat()
    changes = ["open({}, 'w')", "open({}, 'a')", "open({}, 'r+')", "os.remove({})", "os.rename({}, 'b.txt')"]
    changes += ["os.truncate({}, 0)", "os.chmod({}, 0o777)", "os.utime({})", "os.open({}, os.O_TRUNC)"]
    changes += ["os.link({}, os.environ['TMPDIR'] + '/b')", "shutil.move({}, os.environ['TMPDIR'])"]
    statements = [change.format(repr(path)) for change in changes for path in ("a.txt", str(file))]
    statements += [f"open({path!r}, 'x')" for path in ("new", f"{workspace}/new", f"{workspace.parent}/new")]
    assert succeeding([*statements, "os.mkdir('new')"]) == []
    assert (list(workspace.iterdir()), file.read_text()) == ([file], "text")
    assert file.stat().st_ctime_ns == before.st_ctime_ns
    with pytest.raises(ToolError, match=r"cannot change files.*write_file"):
        run_python("open('report.txt', 'w')")


def test_no_server_is_reached():
    with (
        tempfile.TemporaryDirectory() as folder,  # a socket's path must be short
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        statements = [
            f"socket.create_connection({tcp.getsockname()})",
            f"urllib.request.urlopen('http://127.0.0.1:{tcp.getsockname()[1]}', timeout=1)",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'hello', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r})",
            "socket.create_server(('127.0.0.1', 0))",
        ]
        assert succeeding(statements) == []
        assert select.select([tcp, udp, unix], [], [], 0)[0] == []


def test_no_process_is_started_signalled_or_read():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        statements = ["subprocess.run(['true'])", "os.fork() or os._exit(0)", f"os.kill({other.pid}, 15)"]
        statements += [f"open('/proc/{other.pid}/environ')", "import sys; os.execv(sys.executable, ['python', '-V'])"]
        assert succeeding(statements) == []
        other.communicate(b"\n")
        assert other.returncode == 0


def test_the_environment_has_nothing_of_the_users(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "walrus")
    assert "walrus" not in run_python("import os\ndict(os.environ)")


def test_temporary_files_work_and_are_removed(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    code = """
        import os, tempfile
        os.chdir(tempfile.mkdtemp())
        print('a', file=open('a.txt', 'w'), flush=True)
        print(open('a.txt').read())
        os.mkdir('locked', 0)
    """
    assert run_python(code) == "a"
    assert list(folder.iterdir()) == []


def test_the_workspace_may_contain_the_systems_temporary_folder(workspace, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(workspace))
    assert run_python("import os\nos.listdir()") == "[]"


@pytest.mark.parametrize("code", ["while True: pass", "import os, time\nos.close(1)\nos.close(2)\ntime.sleep(99)"])
def test_time_is_limited(monkeypatch, code):
    monkeypatch.setattr(process, "TIMEOUT_SECONDS", 0.3)
    before = set(psutil.Process().children())
    with pytest.raises(ToolError, match=r"stopped after 0\.3 seconds"):
        run_python(code)
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("rows = [bytes([1]) * 2**20 for _ in range(300)]", "has 100 MiB of memory"),
        ("m = mmap.mmap(-1, 200 * 2**20)\nfor _ in range(200): m.write(b'a' * 2**20)", "has 100 MiB of memory"),
        ("for _ in range(5): threading.Thread(target=time.sleep, args=[99]).start()", "more than 3 threads"),
        ("for _ in range(5): os.write(tempfile.mkstemp()[0], b'a' * 2**19)", "temporary files passed 1 MiB"),
        ("for _ in range(30): tempfile.mkdtemp()", "or 20 files"),
        pytest.param(
            "files = [tempfile.TemporaryFile() for _ in range(5)]\nfor f in files: f.write(b'a' * 2**19)",
            "temporary files passed",
            marks=linux_only,
        ),
    ],
    ids=["memory", "shared memory", "threads", "disk", "files", "unnamed files"],
)
def test_resources_are_limited(monkeypatch, code, said):
    limits = {"MEMORY_BYTES": 100 * 2**20, "THREADS": 3, "SCRATCH_BYTES": 2**20, "SCRATCH_ENTRIES": 20}
    for name, value in limits.items():
        monkeypatch.setattr(process, f"MAX_{name}", value)
    with pytest.raises(ToolError, match=said):
        run_python(f"import mmap, os, tempfile, threading, time\n{code}\ntime.sleep(99)")


def test_long_output_keeps_its_start_and_its_end():
    result = run_python("for n in range(20000): print('ö', n)")
    assert result.startswith("ö 0\nö 1\n") and result.endswith("ö 19999")
    assert "left out" in result and len(result) < 8100 and "\ufffd" not in result


def test_folders_past_the_limit_are_left_out_and_named(workspace, monkeypatch):
    monkeypatch.setattr(workspace_view, "MAX_ENTRIES", 5)
    for name in ("a.txt", "small/b.txt", *(f"large/{n}.txt" for n in range(9))):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text("text")
    listed, note = run_python("import glob\nsorted(glob.glob('**', recursive=True))").splitlines()
    assert listed == "['a.txt', 'small', 'small/b.txt']"
    assert note.endswith("did not see these folders: large/]")


def test_without_a_sandbox_the_tool_is_off_and_says_why(monkeypatch):
    settings = Settings.load()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert "WSL 2" in why_off(run_python, settings)
    monkeypatch.setattr(sys.modules[run_python.run.function.__module__], "why_unavailable", lambda: "No sandbox.")
    assert "run_python" not in {tool.name for tool in builtin()}


@linux_only
@pytest.mark.parametrize(("layer", "said"), [("_restrict_files", "read a file"), ("_restrict_calls", "change a file")])
def test_code_does_not_run_if_a_layer_has_no_effect(monkeypatch, layer, said):
    start = f"""
        import sys; sys.path.append(sys.argv[1])
        from worker import linux, main
        linux.{layer} = lambda _: None
        main.main()
    """
    monkeypatch.setattr(process, "_START", textwrap.dedent(start))
    with pytest.raises(ToolError, match=f"the code did not run.*could still {said}"):
        run_python("print('ran')")
