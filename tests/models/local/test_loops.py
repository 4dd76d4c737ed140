"""The embedded engine, with a worker process that repeats itself until it is told to forget the request."""

import json

import pytest

from handrail import Agent
from handrail.models.local import ChatLocal, engine, loading, quantised
from support.agents import Driver

WORKER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    print(line, end="", file=open(__file__ + ".log", "a"), flush=True)
    if "id" in request:
        prompt = request.get("prompt", "")
        loops = prompt and "repeating itself" not in prompt
        for text in [UNIT] * 2000 if loops else ["Hello."]:
            print(json.dumps({"id": request["id"], "text": text, "finish": None}))
        print(json.dumps({"id": request["id"], "finish": "stop"}), flush=True)
""".replace("UNIT", repr("and so on, "))


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_loop_is_dropped_and_the_next_prompt_says_so(folder, tmp_path, monkeypatch, asynchronous):
    (tmp_path / "worker.py").write_text(WORKER)
    monkeypatch.setattr(engine, "__file__", str(tmp_path / "engine.py"))
    worker = engine.Engine(folder)
    monkeypatch.setattr(quantised, "start", lambda folder: worker)
    monkeypatch.setattr(loading, "_loads", {})
    try:
        run = Driver(Agent(ChatLocal(model=str(folder), max_tokens=5000)), None, asynchronous).run("Greet me.")
    finally:
        worker.close()
    assert (run.status, run.text) == ("done", "Hello.")
    assert {"forget": 1} in map(json.loads, (tmp_path / "worker.py.log").read_text().splitlines())
