import os

import pytest

from handrail.tools.builtin.sandbox.worker.confinement import why_unavailable


@pytest.fixture(autouse=True)
def sandbox(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("empty"))  # the workspace of a test that names none
    if reason := why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
