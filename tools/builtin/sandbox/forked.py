"""Runs the sandbox from a new interpreter in a process that was forked after Monty had been loaded.

Monty keeps one pool of native threads for each process. A forked child lacks them, and would wait for them for ever.
"""

import json
import os
import subprocess
import sys

from handrail.base.errors import ToolError
from handrail.base.forks import after_fork
from handrail.base.secrets import describe, known_secrets, remember_key
from handrail.base.settings import Settings
from handrail.tools.builtin.sandbox.program import Program

_SETTINGS = {"workspace", "timezone", "store", "config"}
_TIMEOUT_SECONDS = 100
"""Longer than the sandbox's own limits, and shorter than the tool's timeout."""
_monty_is_inherited = False


@after_fork
def _note_fork() -> None:
    global _monty_is_inherited
    _monty_is_inherited = "pydantic_monty" in sys.modules


def run_code(code: str, settings: Settings) -> str:
    from handrail.tools.builtin.sandbox.interpreter import run

    return _run_in_new_interpreter(code, settings) if _monty_is_inherited else run(Program.of(code), settings)


def _run_in_new_interpreter(code: str, settings: Settings) -> str:
    job = [code, settings.model_dump(mode="json", include=_SETTINGS), list(known_secrets())]
    done = subprocess.run(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        input=json.dumps(job).encode() + b"\n",
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        timeout=_TIMEOUT_SECONDS,
    )
    if done.returncode:
        raise ToolError(f"The sandbox stopped with exit code {done.returncode}.")
    reply = json.loads(done.stdout)
    if "error" in reply:
        raise ToolError(reply["error"])
    return str(reply["output"])


def serve() -> None:
    """The new interpreter's side: one job from stdin, and its reply to stdout."""
    code, settings, secrets = json.loads(sys.stdin.buffer.readline())
    for secret in secrets:  # so that shortening the output cuts none in two
        remember_key(secret)
    try:
        reply = {"output": run_code(code, Settings.model_validate(settings))}
    except Exception as error:
        reply = {"error": str(error) if isinstance(error, ToolError) else describe(error)}
    sys.stdout.write(json.dumps(reply))
