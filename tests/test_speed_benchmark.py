"""The benchmark's ratios mean something only if its server refuses a contender that sends less."""

from importlib import import_module
from pathlib import Path
from uuid import uuid4

import pytest


@pytest.mark.parametrize("omitted", [None, "a tool", "a step", "some text"])
def test_the_server_goes_on_only_with_all_tools_and_the_whole_history(monkeypatch, omitted):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks" / "speed")
    work, reply_to = import_module("work"), import_module("server").reply_to
    script = work.Work("test", steps=2).message(uuid4().hex)
    messages = [{"role": "system", "content": work.PROMPT}, {"role": "user", "content": script}]
    body = {"model": "test", "messages": messages, "tools": [{"function": {"name": name}} for name in "abcde"]}
    for number in range(2):
        messages.append(reply := reply_to(body)["choices"][0]["message"])
        messages.append({"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": work.record(number)})
    if omitted is None:
        assert reply_to(body)["choices"][0]["message"]["content"] == work.ANSWER
        return
    if omitted == "a tool":
        body["tools"].pop()
    elif omitted == "a step":
        del messages[2:4]
    else:
        messages[3]["content"] = messages[3]["content"][:200]
    with pytest.raises(ValueError, match=r"missing|not whole"):
        reply_to(body)
