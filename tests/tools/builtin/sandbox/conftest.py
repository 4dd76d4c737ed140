import os

import pytest

from handrail.tools.builtin.sandbox.worker.confinement import why_unavailable


@pytest.fixture(autouse=True)
def sandbox():
    if reason := why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
