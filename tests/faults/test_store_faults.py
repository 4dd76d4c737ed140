"""A store that really fails, at each stage of a write: a clear error, no write unrecorded, and the thread goes on."""

import os
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from faults.callers import warm_up
from faults.office import ASKED, delivered, office, request
from handrail import HandrailError, NotFound, StoreError
from handrail.store import Store, database, sqlite
from handrail.testing import call
from support.processes import Child, needs_fork
from support.smtp import smtp_server

pytestmark = needs_fork
MESSAGE = request([(ASKED, "one")])
NOBODY = 65534


@pytest.fixture(scope="module")
def warm():
    with smtp_server() as box:
        warm_up(box)
        yield box


@pytest.fixture
def box(warm, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0)
    monkeypatch.setattr(sqlite, "_SLICE_SECONDS", 0)
    monkeypatch.setattr("handrail.store.leases._UPKEEP_TIMEOUT", 0)
    warm.envelopes.clear()
    warm.messages.clear()
    return warm


@contextmanager
def no_room(path):
    """The kernel refuses every write to a file, as under a quota."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def finish(agent, box):
    """As a person would, who looks into the mailbox when asked about an unknown."""
    try:
        run = agent.resume("t")
    except NotFound:
        run = agent.run(MESSAGE, thread="t")
    while run.pending:
        id = run.pending[0].id
        run = agent.settle(id, "happened") if box.messages else agent.approve(id)
    return run


def failing_from(number, fault, path, url):
    """Runs and approves, while the fault sets in before the store's `number`-th transaction. Returns the error."""
    agent = office(path, url)
    store, trouble = agent._store, fault(path)
    store.approvals.pending()
    connected, count = store.database._connected, 0
    changes = None

    def counting():
        nonlocal count, changes
        connection = store.database._connection
        if connection and not connection.in_transaction and connection.total_changes != changes:
            changes, count = connection.total_changes, count + 1
            if count == number:
                trouble.__enter__()
        return connected()

    store.database._connected = counting
    try:
        agent.run(MESSAGE, thread="t", on_approval=lambda _: True)
    except StoreError as error:
        return str(error)
    finally:
        if count >= number:
            trouble.__exit__(None, None, None)
    return "" if count >= number else None


@pytest.mark.parametrize("every", [pytest.param(1, marks=pytest.mark.slow), 6])
@pytest.mark.parametrize(("fault", "fix"), [(no_room, "free space"), (locked, "Close that program")])
def test_a_store_that_fails_at_any_stage_leaves_no_write_unrecorded(tmp_path, box, fault, fix, every):
    told_of_the_mail = 0
    for number in range(1, 100, every):
        path = tmp_path / f"{number}.db"
        error = Child(lambda: failing_from(number, fault, path, box.url)).result()  # noqa: B023
        if error is None:
            break
        assert not error or (fix in error and str(path) in error), error
        agent = office(path, box.url)
        if box.messages:
            (record,) = agent.get("t").calls
            assert (record.status, "had already run (done: Sent" in error) in [("done", False), ("running", True)]
            told_of_the_mail += record.status == "running"
        assert (finish(agent, box).text, delivered(box)) == ("ok", [(ASKED, "one")]), number
        box.envelopes.clear()
        box.messages.clear()
    assert 10 < number < 95
    assert told_of_the_mail == 1 or every > 1


def test_a_full_database_is_named_and_takes_the_message_once_there_is_room(tmp_path, box):
    agent, long = office(tmp_path / "s.db", box.url), MESSAGE + " " * 100_000
    store = agent._store.database
    store.query("PRAGMA max_page_count = 1")  # which holds it at its present size, until it is opened again
    with pytest.raises(StoreError, match="Free some disk space"):
        agent.run(long, thread="t")
    assert (agent.run(long, thread="t", on_approval=lambda _: True).text, len(box.messages)) == ("ok", 1)


@pytest.mark.parametrize(("name", "mode"), [("s.db", 0o400), ("s.db", 0o000), (".", 0o500)])
def test_a_read_only_store_sends_nothing_until_it_is_writable_again(box, name, mode):
    def story():
        agent = first.replace(store=folder / "s.db")
        if os.getuid() == 0:  # to whom no mode applies
            for path in (folder, folder / "s.db"):
                os.chown(path, NOBODY, -1)
            os.setuid(NOBODY)
        (folder / name).chmod(mode)
        with pytest.raises(StoreError, match="writable for this user"):
            agent.approve(id)
        for path in (folder, *folder.iterdir()):
            path.chmod(0o700)
        return agent.approve(id).text

    with tempfile.TemporaryDirectory() as reachable:
        first = office((folder := Path(reachable)) / "s.db", box.url)
        id = first.run(MESSAGE).pending[0].id
        assert (Child(story).result(), len(box.messages)) == ("ok", 1)


def newer(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE handrail_format SET version = version + 1")


def deleted(path):
    for part in path.parent.glob("s.db*"):
        part.unlink()


@pytest.mark.parametrize(("spoil", "fix"), [(newer, "Upgrade Handrail"), (deleted, "deleted or replaced")])
def test_no_write_starts_on_a_store_that_changed_while_it_was_open(tmp_path, box, spoil, fix):
    agent = office(tmp_path / "s.db", box.url)
    id = agent.run(MESSAGE).pending[0].id
    spoil(tmp_path / "s.db")
    with pytest.raises(StoreError, match=fix):
        agent.approve(id)
    assert box.messages == []


def damaged(data, chance):
    """Cut short, or with a page or a few bytes of a stored value overwritten."""
    kind, page = chance.choice(["cut", "page", "value", "value"]), chance.randrange(1, len(data) // 4096) * 4096
    if kind == "cut":
        return data[: page - chance.choice([0, 100])]
    start = page if kind == "page" else chance.choice([i for i in range(len(data)) if data[i : i + 2] == b'{"'])
    size = 4096 if kind == "page" else 8
    return data[:start] + chance.choice([bytes(size), chance.randbytes(size)]) + data[start + size :]


@pytest.mark.parametrize("count", [pytest.param(200, marks=pytest.mark.slow), 12])
def test_a_damaged_store_gives_a_clear_error_and_its_backup_goes_on(tmp_path, box, count):
    first = office(tmp_path / "backup.db", box.url)
    id = first.run(MESSAGE, thread="t").pending[0].id
    first._store.database.close()
    backup, errors = (tmp_path / "backup.db").read_bytes(), 0
    for seed in range(count):
        path = tmp_path / f"{seed}.db"
        path.write_bytes(damaged(backup, random.Random(seed)))
        agent, before = first.replace(store=path), len(box.messages)
        try:
            agent.approve(id)
        except HandrailError as error:
            assert "from a backup" in str(error), seed
            errors += 1
        if len(box.messages) > before:
            with suppress(StoreError), closing(Store(str(path)).database) as store:
                assert store.query("SELECT status FROM handrail_calls NOT INDEXED") in ([("running",)], [("done",)])
    assert errors > count / 3
    assert first.approve(id).text == "ok"


@pytest.mark.slow
def test_the_command_line_names_the_fix_in_one_line(tmp_path, box, server, monkeypatch):
    def handrail(*words, prefix=()):
        command = [*prefix, sys.executable, "-m", "handrail", *words]
        return subprocess.run(command, input="", capture_output=True, text=True, cwd=tmp_path)

    path = tmp_path / "s.db"
    monkeypatch.setenv("HANDRAIL_STORE", str(path))
    monkeypatch.setenv("HANDRAIL_SMTP_URL", box.url)
    server.turns += [call("send_email", to=ASKED, subject="one", body="Hello"), "Sent."]
    assert handrail("run", "go", "-m", "ollama:test").returncode == 3
    with closing((store := Store(str(path))).database):
        id = store.approvals.pending()[0].id
    backup = path.read_bytes()
    for spoil, prefix, fix in [
        (lambda: None, ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh"], "free space"),
        (lambda: newer(path), [], "Upgrade Handrail"),
        (lambda: path.write_bytes(backup[:5000]), [], "from a backup"),
        (lambda: path.write_bytes(b"x" * 100 + backup[100:]), [], "from a backup"),
    ]:
        spoil()
        done = handrail("approve", id, prefix=prefix)
        assert (done.returncode, fix in done.stderr.splitlines()[-1], "Traceback" in done.stderr) == (1, True, False)
        deleted(path)
        path.write_bytes(backup)
    assert box.messages == []
    assert (handrail("approve", id).stdout, len(box.messages)) == ("Sent.\n", 1)
