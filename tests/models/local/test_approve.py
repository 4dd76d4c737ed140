import re
import subprocess
import sys

import pytest

from handrail.testing import call

# The real command, with a loader that says what it finds.
PROGRAM = """
import pathlib, runpy
from handrail.base.errors import ModelUnavailable
from handrail.models.local import loading

def load(model, abandoned):
    pathlib.Path("seen").write_text(pathlib.Path("note.txt").read_text())
    raise ModelUnavailable("That is all.")

loading.load = load
runpy.run_module("handrail", run_name="__main__")
"""


def handrail(*words):
    command = [sys.executable, "-P", "-c", PROGRAM, *words]
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=120).stderr


@pytest.mark.slow
def test_approve_runs_the_action_before_it_loads_the_model(folder, server, tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("HANDRAIL_STORE", str(tmp_path / "store.db"))
    server.turns.append(call("write_file", path="note.txt", content="milk"))
    paused = handrail("run", "-m", "ollama:test", "Note milk")
    assert "That is all." in handrail("approve", re.search(r"approve (\w+)", paused)[1], "-m", f"local:{folder}")
    assert (work / "seen").read_text() == "milk"
