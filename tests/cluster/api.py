"""A user of the cluster's HTTP API, one step at a time."""

import json
import time
from pathlib import Path
from uuid import uuid4

import httpx

from support.processes import ROOT


def own_config(folder, **changes):
    """The shipped aegra.json with another graph. None leaves a key out."""
    config = json.loads((ROOT / "deploy/aegra.json").read_text())
    config |= {"graphs": {"handrail": f"{Path(__file__).with_name('desk.py')}:graph"}, **changes}
    (path := folder / "aegra.json").write_text(json.dumps({key: value for key, value in config.items() if value}))
    return path


def saying(text, **more):
    return {"messages": [{"role": "user", "content": text}], **more}


class User(httpx.Client):
    def __init__(self, cluster, name=None):
        headers = cluster.headers(name) if name else {}
        limits = httpx.Limits(max_keepalive_connections=0)
        super().__init__(base_url=cluster.url, headers=headers, timeout=120, limits=limits, verify=False)

    def start(self, thread, **body):
        return self.post(f"/threads/{thread}/runs", json={"assistant_id": "handrail", **body})

    def run(self, thread, **body):
        self.start(thread, **body).raise_for_status()
        return self.settled(thread)

    def ask(self, text, input=(), **body):
        """Returns the new thread, and the id of its question."""
        state = self.run(thread := uuid4().hex, input=saying(text, **dict(input)), **body)
        return thread, question_in(state)

    def runs(self, thread):
        return self.get(f"/threads/{thread}/runs?limit=100").raise_for_status().json()

    def settled(self, thread):
        deadline = time.monotonic() + 180
        while any(run["status"] in ("pending", "running") for run in self.runs(thread)):
            assert time.monotonic() < deadline, "a run hangs"
            time.sleep(0.1)
        return self.get(f"/threads/{thread}/state").raise_for_status().json()

    def approval(self, id):
        return self.get(f"/approvals/{id}").raise_for_status().json()


def question_in(state):
    return state["interrupts"][0]["value"]["action_requests"][0]["id"] if state["interrupts"] else None


def texts(state, kind):
    return [message["content"] for message in state["values"]["messages"] if message["type"] == kind]
