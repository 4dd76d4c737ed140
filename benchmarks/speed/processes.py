"""The peers' environment, the server, and a process for each contender."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from work import Work

HERE = Path(__file__).resolve().parent
OURS, RIVAL, FLOOR, BARE = "Handrail", "create_agent", "Empty graph", "Bare httpx"
CONTENDERS = {
    OURS: "with_handrail",
    RIVAL: "with_create_agent",
    "create_agent, delta": "with_delta_channel",
    "Pydantic AI": "with_pydantic_ai",
    "OpenAI Agents": "with_openai_agents",
    "Agno": "with_agno",
    FLOOR: "with_langgraph",
    BARE: "with_httpx",
}
Sample = dict[str, float]
_KEPT = ("PATH", "LANG", "TMPDIR", "PYTHONPATH")
_SILENT = {
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def peers_python(folder: Path) -> str:
    """Makes the environment, or brings it up to date."""
    if not (uv := shutil.which("uv")):
        raise SystemExit("The peers are installed with uv, which is not on the PATH.")
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "-q", "--no-project", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", python, "-r", HERE / "peers.txt"]
    subprocess.run(install, check=True, cwd=folder.anchor)  # away from this project's own constraints
    return str(python)


class Worker:
    def __init__(self, name: str, process: "subprocess.Popen[str]") -> None:
        self._name, self._process = name, process

    def measure(self, work: Work) -> Sample:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(asdict(work)), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"{self._name} failed at {work.title}.")
        sample: Sample = json.loads(line)
        return sample


@dataclass(frozen=True)
class Stage:
    peers: str
    """Their Python."""
    folder: Path
    env: dict[str, str]

    def python(self, name: str) -> str:
        return sys.executable if name == OURS else self.peers

    @contextmanager
    def worker(self, python: str, contender: str) -> Iterator[Worker]:
        with _running([python, HERE / "worker.py", contender, self.folder], self.env) as process:
            yield Worker(contender, process)


@contextmanager
def stage(peers: str, folder: Path) -> Iterator[Stage]:
    """No key, proxy, tracer or setting of the user's reaches a contender."""
    env = {name: os.environ[name] for name in _KEPT if name in os.environ} | _SILENT | {"HOME": str(folder)}
    with _running([peers, HERE / "server.py"], env) as server:
        assert server.stdout
        url = server.stdout.readline().strip()
        yield Stage(peers, folder, env | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "for-the-scripted-server"})


@contextmanager
def _running(command: list[str | Path], env: dict[str, str]) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
