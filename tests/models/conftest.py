"""A real Ollama server for the whole session, with the embedded model's weights."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from handrail.models.local import DEFAULT, weights
from support.processes import free_port, program, until


@pytest.fixture(scope="session")
def ollama_host(tmp_path_factory):
    """It has one model, `weights`, without a template."""
    ollama, folder, host = program("ollama"), tmp_path_factory.mktemp("ollama"), f"http://127.0.0.1:{free_port()}"
    env = os.environ | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "HOME": str(folder)}
    env |= {"OLLAMA_MODELS": str(folder / "models"), "OLLAMA_FLASH_ATTENTION": "0"}  # which is slower on a CPU
    # Ollama does not follow the links that the hub's cache is made of.
    (folder / "weights").mkdir()
    for file in weights.find(DEFAULT).iterdir():
        shutil.copy(file, folder / "weights")
    (folder / "Modelfile").write_text('FROM ./weights\nTEMPLATE "{{ .Prompt }}"')
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([ollama, "serve"], env=env, stdout=log, stderr=log, start_new_session=True)

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(host).is_success

    try:
        until(ready)
        command = [ollama, "create", "-q", "q8_0", "weights"]
        subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
        yield host
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def gguf(ollama_host):
    """The weights in Q8_0."""
    modelfile = httpx.post(f"{ollama_host}/api/show", json={"model": "weights"}).json()["modelfile"]
    return Path(re.search(r"^FROM (.+)$", modelfile, re.MULTILINE)[1])
