"""The examples of docs/gate.md, run against a scripted model server."""

import re

import pytest

from handrail.testing import call
from support.processes import ROOT

pytestmark = pytest.mark.slow


def run_page(server, sub_agent):
    def reply(request):
        said = request["messages"][-1]["content"]
        if said.startswith("Have the clerk"):
            return call("task", description="Refund A-1042", subagent_type=sub_agent)
        if said.startswith("Note:"):
            return [call("search_faq", query="lost"), call("add_note", text="parcel")]
        return call("refund", order_id="A-1042", eur=30) if said.startswith("Refund ") else "Done."

    server.models["qwen3"], server.turns = server.models["test"], [reply] * 20
    names = {"__name__": "example"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/gate.md").read_text("utf-8"), re.DOTALL)), names)
    return names


@pytest.mark.parametrize("sub_agent", ["clerk", "general-purpose"])
def test_each_example_pays_once_and_after_a_yes(server, sub_agent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page(server, sub_agent)
    assert [(entry.thread, entry.decision, entry.final["eur"], entry.outcome) for entry in names["gate"].record()] == [
        ("1", "approved", 30, "done"),
        ("2", "edited", 20, "done"),
        ("3", "approved", 30, "done"),
    ]
    assert names["result"]["messages"][-1].text == "Done."

    noted = names["agent"].invoke({"messages": ["Note: parcel"]}, {"configurable": {"thread_id": "4"}})
    assert [message.text for message in noted["messages"][-2:]] == ["Noted.", "Done."]
