import json
import os
import select
import shutil
import signal
import socket
import sys
import time
import traceback
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has threads")


class Child:
    """A forked process, which need not import anything. It runs one function, and sends back the result as JSON."""

    def __init__(self, work):
        self._pipe, writing = os.pipe()
        self.pid, self.killed = os.fork(), False
        if self.pid == 0:
            try:
                report = json.dumps({"result": work()})
            except BaseException:
                report = json.dumps({"failure": traceback.format_exc()})
            try:
                with os.fdopen(writing, "w") as pipe:
                    pipe.write(report + "\n")
            finally:
                os._exit(0)
        os.close(writing)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.signal(signal.SIGKILL)
        self._reap()

    def signal(self, number):
        if self.pid:
            os.kill(self.pid, number)

    def ends_within(self, seconds):
        return bool(select.select([self._pipe], [], [], seconds)[0])

    def result(self):
        """None if SIGKILL ended it before its work was done."""
        with self:
            assert self.ends_within(120), "the child hangs"
            with os.fdopen(self._pipe, closefd=False) as pipe:
                line = pipe.readline()
            if not line.endswith("\n"):
                assert self._reap() == -signal.SIGKILL, "the child crashed"
                self.killed = True
                return None
        report = json.loads(line)
        assert "failure" not in report, report["failure"]
        return report["result"]

    def _reap(self):
        if pid := self.pid:
            self.pid = None
            os.close(self._pipe)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def until(condition, seconds=60):
    """Wait for something that another thread or process brings about."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name):
    """The path of a program that a test needs. Without it the test skips, except in CI."""
    path = shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on the PATH")
    return path
