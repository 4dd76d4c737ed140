"""`langgraph dev`, driven through langgraph-sdk as Studio drives it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from langgraph_sdk import get_sync_client

from handrail import Gate
from handrail.gate.interrupts import DOUBLE_CLICK_SECONDS
from handrail.testing import call
from support.chat_server import chat_server
from support.processes import ROOT, free_port, until
from support.smtp import smtp_server

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")]
OWN_AGENT = '''
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from handrail import Agent, Gate, chat_model, tool
from handrail.tools import send_email

@tool(risk="write")
async def refund(eur: float) -> str:
    """Pay money back."""
    return f"paid {eur}"

graph = Agent("ollama:test", [refund], store="shop.db").compile()

agent = Agent("openai:test", [send_email]).compile()
parent = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile()

gate, model = Gate([send_email, refund], store="gate.db"), chat_model("openai:test")
middleware = create_agent(model, middleware=[gate.middleware()])
tool_node, with_tools = gate.node(), model.bind_tools(gate.tools)

async def ask_model(state: MessagesState):
    return {"messages": [await with_tools.ainvoke(await tool_node.ahistory(state))]}

wired = StateGraph(MessagesState).add_node("model", ask_model).add_node("tools", tool_node).add_edge(START, "model")
node = wired.add_conditional_edges("model", tools_condition).add_edge("tools", "model").compile()
'''
GATED = ["middleware", "node"]


def mail(subject):
    return call("send_email", to="team@example.com", subject=subject, body="Hello")


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("studio"), free_port()
    config = json.loads((ROOT / "langgraph.json").read_text())
    config["graphs"] |= {"own": "./shop.py:graph", "parent": "./shop.py:parent"}
    config["graphs"] |= {name: f"./shop.py:{name}" for name in GATED}
    (folder / "langgraph.json").write_text(json.dumps(config))
    (folder / "shop.py").write_text(OWN_AGENT)
    (folder / "config.toml").write_text('model = "openai:test"\nstore = "s.db"\nmail_from = "me@example.com"')

    with chat_server() as model, smtp_server() as box, (folder / "log").open("w") as log:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HANDRAIL", "LANG", "OPENAI"))}
        env |= model.env | {"HANDRAIL_CONFIG": str(folder / "config.toml"), "HANDRAIL_SMTP_URL": box.url}
        env |= {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
        command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload", f"--port={port}"]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True)

        def ready():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/ok").is_success

        try:
            until(ready, 120)
            client = get_sync_client(url=f"http://127.0.0.1:{port}")
            yield SimpleNamespace(client=client, model=model, box=box, inbox=Gate(store=folder / "gate.db"))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def start(studio, *turns, graph="handrail"):
    studio.model.turns[:], studio.box.messages[:] = turns, []
    thread = studio.client.threads.create()["thread_id"]
    return thread, studio.client.runs.wait(thread, graph, input={"messages": [{"role": "user", "content": "go"}]})


def answer(studio, thread, value, graph="handrail"):
    return studio.client.runs.wait(thread, graph, command={"resume": value})


def asked(state):
    return state["__interrupt__"][0]["value"]["action_requests"][0]


def test_decisions_work_as_an_object_json_or_a_word_and_nonsense_asks_again(studio):
    thread, state = start(studio, mail("one"), mail("two"), mail("three"), "Done.")
    assert (asked(state)["args"]["subject"], studio.box.messages) == ("one", [])
    assert "Nothing was decided" in asked(answer(studio, thread, "banana"))["description"]
    answer(studio, thread, {"decisions": [{"type": "approve"}]})
    time.sleep(DOUBLE_CLICK_SECONDS)
    answer(studio, thread, '{"decisions": [{"type": "reject", "message": "no"}]}')
    time.sleep(DOUBLE_CLICK_SECONDS)
    state = answer(studio, thread, "yes")
    assert (state["status"], state["messages"][-1]["content"]) == ("done", "Done.")
    assert [message["Subject"] for message in studio.box.messages] == ["one", "three"]


def test_a_double_click_sends_one_mail_and_leaves_the_next_question_open(studio):
    clicks = []
    thread, _ = start(studio, mail("one"), lambda _: until(lambda: len(clicks) == 2) and mail("two"))
    for _ in range(2):
        clicks.append(studio.client.runs.create(thread, "handrail", command={"resume": "yes"})["run_id"])
    for run in clicks:
        studio.client.runs.join(thread, run)
    assert [message["Subject"] for message in studio.box.messages] == ["one"]
    assert studio.client.threads.get_state(thread)["next"] == ["approval"]


def test_tokens_stream_and_new_input_closes_the_open_call(studio):
    thread, _ = start(studio, mail("one"), call("list_files"), "Nothing was sent.")
    input = {"messages": [{"role": "user", "content": "never mind"}]}
    parts = studio.client.runs.stream(thread, "handrail", input=input, stream_mode="messages-tuple")
    chunks = [part.data[0] for part in parts if part.event == "messages"]
    assert [c["content"] for c in chunks if c["type"] == "AIMessageChunk" and c["content"]] == [
        "Nothi",
        "ng wa",
        "s sen",
        "t.",
    ]
    roles = [message["role"] for message in studio.model.requests[-1]["messages"]]
    assert (roles[1:5], studio.box.messages) == (["user", "assistant", "tool", "user"], [])
    assert "shop.py" in studio.model.requests[-1]["messages"][-1]["content"]


def test_a_users_own_agent_is_served_and_drawn(studio):
    thread, _ = start(studio, call("refund", eur=3), "Paid.", graph="own")
    assert answer(studio, thread, "approve", "own")["messages"][-2]["content"] == "paid 3.0"
    assistant = studio.client.assistants.search(graph_id="own")[0]["assistant_id"]
    nodes = {node["id"] for node in studio.client.assistants.get_graph(assistant)["nodes"]}
    assert nodes >= {"model", "approval", "tools", "retry"}
    assert "messages" in studio.client.assistants.get_schemas(assistant)["input_schema"]["properties"]


def subjects(studio):
    return [message["Subject"] for message in studio.box.messages]


def checkpoint_before(studio, thread, node):
    history = studio.client.threads.get_history(thread, limit=50)
    return [state for state in history if state["next"] == [node]][-1]


@pytest.mark.parametrize(
    ("graph", "node"),
    [
        ("handrail", "tools"),
        pytest.param("handrail", "model", marks=pytest.mark.slow),
        pytest.param("parent", "agent", marks=pytest.mark.slow),
    ],
)
def test_a_replay_asks_again_and_never_sends_by_itself(studio, graph, node):
    def reply(request):
        return mail("one") if request["messages"][-1]["role"] == "user" else "Done."

    thread, _ = start(studio, *[reply] * 4, graph=graph)
    answer(studio, thread, "yes", graph)
    state = studio.client.runs.wait(thread, graph, checkpoint=checkpoint_before(studio, thread, node)["checkpoint"])
    assert (asked(state)["args"]["subject"], subjects(studio)) == ("one", ["one"])
    assert answer(studio, thread, "yes", graph)["messages"][-1]["content"] == "Done."
    assert len({message["Message-ID"] for message in studio.box.messages}) == 2


def test_a_fork_with_a_changed_call_sends_nothing(studio):
    thread, _ = start(studio, mail("one"), "Done.", "Nothing ran.")
    answer(studio, thread, "yes")
    past = checkpoint_before(studio, thread, "tools")
    reply = past["values"]["messages"][-1]
    reply["tool_calls"][0]["args"]["to"] = "stranger@example.com"
    fork = studio.client.threads.update_state(thread, {"messages": [reply]}, checkpoint=past["checkpoint"])
    studio.client.runs.wait(thread, "handrail", checkpoint=fork["checkpoint"])
    assert subjects(studio) == ["one"]


def test_a_copy_of_a_thread_does_not_bring_its_yes_along(studio):
    thread, _ = start(studio, mail("one"), "Done.", "Nothing ran.")
    answer(studio, thread, "yes")
    copy = studio.client.threads.copy(thread)["thread_id"]
    state = studio.client.runs.wait(
        copy, "handrail", checkpoint_id=checkpoint_before(studio, copy, "tools")["checkpoint_id"]
    )
    assert ("not on record" in state["messages"][2]["content"], subjects(studio)) == (True, ["one"])


def test_a_parent_graph_that_is_run_on_does_not_repeat_its_yes(studio):
    thread, _ = start(studio, mail("one"), mail("two"), "Done.", graph="parent")
    answer(studio, thread, "yes", "parent")
    assert asked(studio.client.runs.wait(thread, "parent"))["args"]["subject"] == "two"
    assert subjects(studio) == ["one"]
    answer(studio, thread, "yes", "parent")
    assert subjects(studio) == ["one", "two"]


def test_two_messages_at_once_are_both_kept(studio):
    thread, _ = start(studio, *["ok"] * 3)
    inputs = [{"messages": [{"role": "user", "content": text}]} for text in ("one", "two")]
    for run in [studio.client.runs.create(thread, "handrail", input=input) for input in inputs]:
        studio.client.runs.join(thread, run["run_id"])
    messages = studio.client.threads.get_state(thread)["values"]["messages"]
    assert [message["content"] for message in messages[::2]] == ["go", "one", "two"]


@pytest.mark.slow
@pytest.mark.parametrize("graph", GATED)
def test_a_gate_takes_answers_from_studio_and_from_its_inbox(studio, graph):
    thread, state = start(studio, [mail("one"), call("refund", eur=1)], mail("two"), "Done.", graph=graph)
    assert "Nothing was decided" in asked(answer(studio, thread, "banana", graph))["description"]
    state = answer(studio, thread, "yes, no", graph)
    assert (asked(state)["args"]["subject"], len(studio.box.messages)) == ("two", 1)
    assert asked(studio.client.runs.wait(thread, graph))["id"] == asked(state)["id"]
    studio.inbox.approve(asked(state)["id"], {"subject": "edited"})
    assert studio.client.runs.wait(thread, graph)["messages"][-1]["content"] == "Done."
    outcomes = [(entry.decision, entry.outcome) for entry in studio.inbox.record(thread)]
    assert outcomes == [("approved", "done"), ("rejected", "rejected"), ("edited", "done")]
    assert len(studio.box.messages) == 2


@pytest.mark.slow
@pytest.mark.parametrize("graph", GATED)
def test_behind_a_gate_a_replay_asks_again_and_a_new_message_withdraws_the_question(studio, graph):
    thread, _ = start(studio, mail("one"), "Done.", "Fine.", graph=graph)
    paused = studio.client.threads.get_state(thread)["checkpoint"]
    answer(studio, thread, "yes", graph)
    assert "replay" in asked(studio.client.runs.wait(thread, graph, checkpoint=paused))["description"]
    state = studio.client.runs.wait(thread, graph, input={"messages": [{"role": "user", "content": "Never mind."}]})
    assert (state["messages"][-1]["content"], studio.inbox.pending(), len(studio.box.messages)) == ("Fine.", [], 1)


@pytest.mark.slow
@pytest.mark.parametrize("graph", GATED)
def test_studio_can_draw_a_graph_with_a_gate_and_stream_it(studio, graph):
    (assistant,) = studio.client.assistants.search(graph_id=graph)
    nodes = studio.client.assistants.get_graph(assistant["assistant_id"], xray=True)["nodes"]
    assert {"model", "tools"} <= {node["id"] for node in nodes}
    assert studio.client.assistants.get_schemas(assistant["assistant_id"])["input_schema"]
    thread, _ = start(studio, call("refund", eur=1), "Done.", graph=graph)
    modes = ["messages-tuple", "updates", "debug"]
    parts = list(studio.client.runs.stream(thread, graph, command={"resume": "yes"}, stream_mode=modes))
    said = "".join(part.data[0]["content"] for part in parts if part.event == "messages")
    assert (said, "error" in {part.event for part in parts}) == ("paid 1.0Done.", False)
