"""A real Ollama server for the whole session, with the smaller embedded model's weights."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from handrail.models.local import SMALLER, weights
from support.ollama import ollama_server
from support.processes import program


@pytest.fixture(scope="session")
def ollama_host(tmp_path_factory):
    """It has one model, `weights`, without a template, and a context length of its own."""
    with ollama_server(folder := tmp_path_factory.mktemp("ollama"), OLLAMA_CONTEXT_LENGTH="768") as host:
        # Ollama does not follow the links that the hub's cache is made of.
        shutil.copytree(weights.find(SMALLER), folder / "weights")
        (folder / "Modelfile").write_text('FROM ./weights\nTEMPLATE "{{ .Prompt }}"')
        command, env = [program("ollama"), "create", "-q", "q8_0", "weights"], os.environ | {"OLLAMA_HOST": host}
        subprocess.run(command, cwd=folder, env=env | {"HOME": str(folder)}, check=True, capture_output=True)
        yield host


@pytest.fixture(scope="session")
def gguf(ollama_host):
    """The weights in Q8_0."""
    modelfile = httpx.post(f"{ollama_host}/api/show", json={"model": "weights"}).json()["modelfile"]
    return Path(re.search(r"^FROM (.+)$", modelfile, re.MULTILINE)[1])
