"""A real Ollama server on loopback."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx

from support.processes import free_port, program, until


@contextmanager
def ollama_server(folder, **variables):
    """Gives its address. It starts without models, and keeps them in the folder."""
    ollama, host = program("ollama"), f"http://127.0.0.1:{free_port()}"
    env = os.environ | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "HOME": str(folder)} | variables
    env |= {"OLLAMA_MODELS": str(folder / "models"), "OLLAMA_FLASH_ATTENTION": "0"}  # which is slower on a CPU
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([ollama, "serve"], env=env, stdout=log, stderr=log, start_new_session=True)

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(host).is_success

    try:
        until(ready)
        yield host
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        shutil.rmtree(folder)
