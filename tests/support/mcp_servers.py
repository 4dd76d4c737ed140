"""Stages what the server in `mcp_stdio.py` does, and reads what it did."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from handrail.testing import call
from handrail.tools.mcp import mcp

PAY = call("pay", to="ann", eur=5)
READS = {"look": "read"}


def names(agent):
    return [tool.name for tool in agent.tools]


def listed(name, /, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"name": name, "description": "Does it.", "inputSchema": schema, "annotations": {"readOnlyHint": True}}


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


class Stage:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self._plan, self.made = folder, {}, []
        self.command = [sys.executable, "-IS", str(Path(__file__).with_name("mcp_stdio.py")), str(folder)]
        self.plan(tools=[listed("look"), listed("pay", to="string", eur="number")])
        (folder / "log").touch()

    def plan(self, **changes):
        self._plan |= changes
        (self.folder / "next").write_text(json.dumps(self._plan))
        (self.folder / "next").replace(self.folder / "plan.json")

    def server(self, **options):
        self.made.append(mcp(self.command, **{"name": "shop"} | options))
        return self.made[-1]

    def log(self, kind):
        entries = map(json.loads, (self.folder / "log").read_text().splitlines())
        return [rest[0] if len(rest) == 1 else tuple(rest) for first, *rest in entries if first == kind]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for server in self.made:
            server.close()
