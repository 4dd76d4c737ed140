"""The life of a worker, as a real process around a stand-in for mistral.rs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from handrail import Settings, SetupError
from handrail.base.errors import ModelUnavailable
from handrail.cli import cli
from handrail.models.local import DEFAULT, SMALLER, default_model, engine, launch, registry, resources
from handrail.models.local.engine import Engine
from handrail.models.steering.engine import Abandoned
from support.processes import Child, needs_fork, until

pytestmark = [pytest.mark.usefixtures("logged"), pytest.mark.skipif(sys.platform == "win32", reason="tests POSIX")]

SYSTEM = "The tools are these. " * 100
OBJECT = {"type": "object"}
ENDLESS = 10**9


@pytest.fixture
def ask(folder):
    def ask(prompt="Hi", schema=None, model="tiny", folder=folder):
        return "".join(piece.text for piece in Engine(model, folder).generate(prompt, schema, 50))

    return ask


def pids():
    return [worker.pid for worker in registry.running()]


def test_a_program_leaves_a_worker_that_holds_nothing_of_it(folder, logged, ask, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sesame")
    program = f"from handrail.models.local import ChatLocal; print(ChatLocal(model={str(folder)!r}).invoke('Hi').text)"
    # This returns only once every holder of the pipes has closed them.
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, input=b"", capture_output=True, timeout=120)
    assert (done.stdout, done.stderr) == (b"Hello.\n", b"")
    worker = psutil.Process(*pids())
    assert (worker.cwd(), os.getsid(worker.pid)) == ("/", worker.pid)
    assert "sesame" not in str(worker.environ())
    assert not worker.net_connections("inet")
    assert (ask("Hi again"), len(logged("quantise")), len(logged("load"))) == ("Hello.", 1, 1)


@needs_fork
def test_programs_and_threads_that_start_at_once_load_one_model(ask, logged):
    with Child(ask) as first, Child(ask) as second, ThreadPoolExecutor(4) as pool:
        assert {*pool.map(ask, "abcd"), first.result(), second.result()} == {"Hello."}
    assert (len(logged("quantise")), len(logged("load"))) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("deadlocks", "copies"), [(1, 1), (2, 0)])
def test_a_deadlock_while_quantising_gets_one_more_try_and_then_no_copy(
    folder, tmp_path, ask, logged, monkeypatch, deadlocks, copies
):
    monkeypatch.setattr(launch, "_STALL_SECONDS", 1)
    for number in range(deadlocks):
        (folder / f"deadlock{number}").touch()
    assert (ask(), len(logged("quantise")), len(list(tmp_path.glob("cache/**/*.uqff")))) == ("Hello.", 2, copies)


@pytest.mark.parametrize("end", ["time", "logout"])
def test_it_ends_by_itself_and_the_next_request_starts_another(ask, monkeypatch, end):
    monkeypatch.setenv("HANDRAIL_KEEP_ALIVE", "0.01" if end == "time" else "1h")
    ask()
    processes = [psutil.Process(pid) for pid in pids()]
    if end == "logout":
        shutil.rmtree(registry.runtime_folder())
    until(lambda: not any(process.is_running() for process in processes) and not pids())
    assert {file.name for file in registry.runtime_folder().iterdir()} <= {"start.lock"}
    assert ask() == "Hello."


@needs_fork
def test_without_keep_alive_it_ends_with_its_last_client(ask, logged, monkeypatch):
    monkeypatch.setenv("HANDRAIL_KEEP_ALIVE", "0")
    with Child(lambda: (ask(), signal.pause())):
        until(lambda: [(worker.state, worker.until) for worker in registry.running()] == [("idle", None)])
        assert Child(ask).result() == "Hello."
        assert pids() == [logged("load")[0]["pid"]]
    until(lambda: not pids())


@pytest.mark.parametrize("number", ["SIGKILL", "SIGSTOP"])
def test_a_killed_or_frozen_worker_costs_only_a_new_start(ask, monkeypatch, number):
    ask()
    os.kill(old := pids()[0], getattr(signal, number))
    monkeypatch.setattr(engine, "_CONNECT_TIMEOUT", 1)
    assert ask() == "Hello."
    assert len(pids()) == 1
    assert pids() != [old]


def test_a_worker_that_ends_with_a_request_unanswered_is_replaced(ask, folder, logged):
    endless = Engine("tiny", folder).generate("LOOP", None, ENDLESS)
    next(endless)
    worker = psutil.Process(*pids())
    threads = worker.num_threads()
    with ThreadPoolExecutor() as pool:
        queued = pool.submit(ask)
        until(lambda: worker.num_threads() > threads)
        worker.kill()
        assert queued.result() == "Hello."
    with pytest.raises(ModelUnavailable, match="stopped"):  # half a reply is never passed off as whole
        list(endless)


def test_a_request_that_kills_every_worker_fails(ask):
    with pytest.raises(ModelUnavailable, match="lack of memory"):
        ask("CRASH")


def test_a_record_whose_process_id_was_reused_stops_nothing():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        (record := registry.Record(other.pid, "tiny", "")).save(registry.runtime_folder())
        registry.stop(record)
        assert (pids(), other.poll()) == ([], None)
        other.communicate(b"\n")


def test_changed_weights_or_code_get_a_worker_of_their_own(ask, folder, monkeypatch):
    ask()
    (folder / "model.safetensors").write_bytes(b"other weights")
    ask()
    monkeypatch.setattr(engine, "_code_fingerprint", engine._code_fingerprint.__wrapped__)
    monkeypatch.setattr(engine, "version", lambda name: "99")
    ask()
    monkeypatch.setattr(sys, "prefix", "/another/environment")
    ask()
    assert len(pids()) == 4


@needs_fork
def test_a_client_that_is_killed_or_hangs_up_frees_the_worker(ask, folder, logged):
    with Child(lambda: list(Engine("tiny", folder).generate("LOOP", None, ENDLESS))):
        until(lambda: logged("request"))
    endless = Engine("tiny", folder).generate("LOOP", None, ENDLESS)
    next(endless)
    with Child(signal.pause):  # it has inherited the connection
        endless.close()
        assert ask() == "Hello."
    assert len(logged("load")) == 1


def test_a_client_that_stops_reading_holds_up_no_other(ask, folder):
    unread = Engine("tiny", folder).generate("LOOP", None, 1000)
    next(unread)
    assert ask() == "Hello."
    assert len(list(unread)) == 999


def test_a_worker_that_cannot_drop_a_cancelled_request_ends(folder, logged):
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(list, Engine("tiny", folder).generate("HANG", None, 5, abandoned := threading.Event()))
        until(lambda: logged("request"))
        abandoned.set()
    assert isinstance(reply.exception(), Abandoned)
    until(lambda: not pids())


@needs_fork
def test_a_load_whose_program_was_killed_is_not_left_beside_the_next(ask, folder, logged):
    (folder / "slow").touch()
    with Child(ask):
        until(lambda: logged("quantise"))
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(ask)
        until(lambda: len(logged("quantise")) == 2)
        running = pids()
        (folder / "slow").unlink()
        assert (running, reply.result()) == ([logged("quantise")[1]["pid"]], "Hello.")


@pytest.mark.slow
def test_ctrl_c_during_the_load_ends_the_worker(folder, logged):
    (folder / "slow").touch()
    program = f"from handrail.models.local import ChatLocal; ChatLocal(model={str(folder)!r}).invoke('Hi')"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        until(lambda: logged("quantise"))
        process.send_signal(signal.SIGINT)
    assert (pids(), logged("load")) == ([], [])


def test_the_prompt_cache_serves_later_clients_and_a_repeated_request_is_not_read_again(ask, logged):
    first = SYSTEM + "Question one. The model's turn:"
    assert ask(first, OBJECT) == '{"a": "}"}'
    ask(SYSTEM + "Question two. The model's turn:", OBJECT)
    assert len(logged("cache")) == 1
    ask(first + " A long result." * 40, OBJECT)
    assert (ask(first, OBJECT), len(logged("cache")), len(logged("request"))) == ('{"a": "}"}', 2, 3)


def test_a_full_cache_is_kept_until_a_new_start_is_quicker(ask, logged):
    ask(SYSTEM + "FILL", OBJECT)
    ask(SYSTEM + "A result. " * 100, OBJECT)
    assert (len(logged("load")), len(logged("cache"))) == (1, 1)
    assert ask(SYSTEM + "A result. " * 200, OBJECT) == '{"a": "}"}'
    assert (len(logged("load")), len(logged("cache")), len(pids())) == (2, 2, 1)


def test_an_idle_model_is_stopped_only_if_that_makes_room(ask, folder, tmp_path, monkeypatch):
    other = shutil.copytree(folder, tmp_path / "other")
    endless = Engine("tiny", folder).generate("LOOP", None, ENDLESS)
    next(endless)
    monkeypatch.setattr(resources, "free_memory", lambda: 0 if pids() else 1e9)
    with pytest.raises(ModelUnavailable, match="of memory"):
        ask(model="other", folder=other)
    endless.close()
    ask()
    ask(model="other", folder=other)
    assert [worker.model for worker in registry.running()] == ["other"]


@pytest.mark.parametrize(
    ("model", "state", "chosen"),
    [(DEFAULT, "idle", DEFAULT), (DEFAULT, "loading", DEFAULT), ("big", "idle", DEFAULT), ("big", "busy", SMALLER)],
)
def test_the_memory_of_a_warm_model_does_not_change_the_default(monkeypatch, model, state, chosen):
    with monkeypatch.context() as patch:
        patch.setattr(registry, "running", lambda: [registry.Record(1, model, "", state)])
        patch.setattr(registry.Record, "memory", lambda self: 7e9)
        patch.setattr(resources, "free_memory", lambda: 2e9)
        assert default_model.__wrapped__() == chosen


@pytest.mark.parametrize("name", ["short", "long" * 40])
def test_the_socket_is_private_and_needs_the_key_whatever_its_path(ask, tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    if name != "short":
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / name))
    ask()
    (worker,) = registry.running()
    assert Path(worker.address).parent.stat().st_mode & 0o777 == 0o700
    with pytest.raises(AuthenticationError):
        Client(worker.address, authkey=b"wrong")
    assert (ask("Still there?"), pids()) == ("Hello.", [worker.pid])
    registry.stop(worker)
    assert (pids(), Path(worker.address).exists()) == ([], False)


@pytest.mark.parametrize("fault", ["mode", "link", "owner"])
def test_a_folder_that_others_can_enter_is_refused(ask, tmp_path, monkeypatch, fault):
    with monkeypatch.context() as patch:
        patch.delenv("XDG_RUNTIME_DIR")
        patch.setattr("tempfile.tempdir", str(tmp_path))
        patch.setattr(os, "geteuid", lambda: os.getuid() + (fault == "owner"))
        folder = tmp_path / f"handrail-{os.geteuid()}"
        folder.symlink_to(tmp_path) if fault == "link" else folder.mkdir(0o700)
        folder.chmod(0o750 if fault == "mode" else 0o700)
        with pytest.raises(ModelUnavailable, match="not yours alone"):
            ask()


def test_commands_show_and_stop_it(ask):
    def handrail(*words):
        return CliRunner().invoke(cli, words, catch_exceptions=False)

    ask()
    (shown,) = json.loads(handrail("loaded", "--json").stdout)
    assert (shown["model"], shown["state"], [shown["pid"]]) == ("tiny", "idle", pids())
    assert "key" not in shown
    assert "idle, ends in" in handrail("loaded").stdout
    assert (handrail("unload", "another").exit_code, pids()) == (2, [shown["pid"]])
    assert (handrail("unload", "tiny").stderr, pids()) == ("tiny is unloaded.\n", [])
    assert "No embedded model" in handrail("loaded").stderr


def test_keep_alive_is_a_duration_or_zero():
    assert [Settings.load(keep_alive=text).keep_alive for text in (None, "0", "0m", "90", "2h")] == [
        300,
        0,
        0,
        90,
        7200,
    ]
    with pytest.raises(SetupError, match="keep_alive"):
        Settings.load(keep_alive="-1")
