"""Runs the real `handrail` command in a process of its own."""

import subprocess
import sys


def handrail(*words, code=0, input=b"", flags=()):
    command = [sys.executable, "-P", *flags, "-m", "handrail", *words]
    done = subprocess.run(command, input=input, capture_output=True, timeout=120)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
    return done
