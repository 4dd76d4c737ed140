"""A user's own agent on two workers, with tokens."""

import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psutil
import pytest

from cluster.api import User, own_config, question_in, saying, texts
from cluster.rig import rig
from handrail.server import tokens
from support.postgres import sql
from support.processes import program, until

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster():
    with rig() as made:
        assert made.start(own_config(made.folder)), made.log()
        yield made
        assert made.stop() == []
        assert made.process.returncode == 0


@pytest.fixture
def ada(cluster):
    return User(cluster, "ada")


@pytest.fixture
def bob(cluster):
    return User(cluster, "bob")


@pytest.fixture
def rita(cluster):
    return User(cluster, "rita")


def together(*works):
    with ThreadPoolExecutor(len(works)) as pool:
        return [future.result() for future in [pool.submit(work) for work in works]]


@pytest.mark.parametrize("named", [False, True])
def test_a_double_resume_sends_once_and_leaves_the_next_question_open(cluster, ada, named):
    thread, first = ada.ask(f"mail double-{named} next-{named}")
    answer = {"decisions": [{"type": "approve", "id": first}]} if named else "yes"
    with cluster.model.turns.holding(f"next-{named}"):
        together(*[lambda: ada.start(thread, command={"resume": answer})] * 4)
    second = question_in(ada.settled(thread))
    assert [cluster.subjects().count(f"{word}-{named}") for word in ("double", "next")] == [1, 0]
    assert ada.approval(second)["status"] == "open"
    assert {run["status"] for run in ada.runs(thread)} == {"interrupted"}
    assert ada.run(thread, command={"resume": {"type": "approve", "id": second}})["values"]["status"] == "done"
    assert cluster.subjects().count(f"next-{named}") == 1


def test_a_second_click_that_aegra_holds_back_does_not_answer_the_next_question(cluster, ada):
    thread, _ = ada.ask("note held-1 held-2")
    cluster.click_twice(lambda: ada.start(thread, command={"resume": "yes"}), "held-2")
    assert ada.approval(question_in(ada.settled(thread)))["args"] == {"text": "held-2"}


def test_a_second_click_that_names_its_checkpoint_does_not_go_back(ada):
    thread, _ = ada.ask("note click-1 click-2")
    state = ada.settled(thread)
    click = {"command": {"resume": {state["interrupts"][0]["id"]: "yes"}}, "checkpoint_id": state["checkpoint_id"]}
    together(*[lambda: ada.start(thread, **click)] * 2)
    question = ada.approval(question_in(ada.settled(thread)))
    assert (question["args"], question["status"]) == ({"text": "click-2"}, "open")


def test_a_burst_of_late_answers_does_not_stall_a_worker(ada):
    """Each holds a connection while it waits for a second, and there are more of them than connections."""
    thread, _ = ada.ask("say nothing")
    replies = together(*[lambda: ada.start(thread, command={"resume": "yes"})] * 90)
    assert {reply.status_code for reply in replies} == {400}


def test_overlapping_runs_lose_no_message(ada):
    thread, said = ada.post("/threads", json={}).json()["thread_id"], ["slow 1", "say 2", "say 3", "say 4"]
    together(*[lambda text=text: ada.start(thread, input=saying(text), durability="exit") for text in said])
    state = ada.settled(thread)
    assert sorted(texts(state, "human")) == sorted(said)
    assert texts(state, "ai") == [f"Done: {text}" for text in texts(state, "human")]


def test_a_streamed_run_asks_and_is_answered(ada):
    body = {"assistant_id": "handrail", "stream_mode": ["messages-tuple", "events", "values"]}
    path = f"/threads/{uuid4().hex}/runs/stream"
    assert "action_requests" in ada.post(path, json=body | {"input": saying("note streamed")}).text
    assert "ada noted streamed" in ada.post(path, json=body | {"command": {"resume": "yes"}}).text


def test_the_newer_protocol_asks_and_is_answered(ada):
    def command(method, **params):
        assert (
            "error" not in ada.post("/threads/v2/commands", json={"id": 1, "method": method, "params": params}).json()
        )
        return ada.settled("v2")

    asked = command("run.start", assistant_id="handrail", input=saying("note v2"))
    state = command("input.respond", interrupt_id=asked["interrupts"][0]["id"], response="yes")
    assert texts(state, "tool") == ["ada noted v2"]
    assert ada.approval(question_in(asked))["by"] == "ada"


def test_no_route_shows_or_changes_another_users_thread(cluster, ada, bob, rita):
    thread, id = ada.ask("note private-matter")
    before, (run,) = ada.settled(thread), ada.runs(thread)
    names = {"thread_id": thread, "run_id": run["run_id"], "checkpoint_id": before["checkpoint_id"], "id": id}
    checkpoint = {"thread_id": thread, "checkpoint_id": before["checkpoint_id"]}
    body = {
        **{"assistant_id": "handrail", "input": saying("say hello"), "values": {"user": "bob"}, "metadata": {}},
        **{"run_id": run["run_id"], "status": "interrupted", "checkpoint": checkpoint, "schedule": "0 0 1 1 *"},
        **{"id": 1, "method": "input.respond", "params": {"response": "yes"}, "channels": ["values"]},
    }
    routes = [(method, path) for path, item in ada.get("/openapi.json").json()["paths"].items() for method in item]
    of_a_thread = [(method, path) for method, path in routes if "{thread_id}" in path]
    assert len(of_a_thread) >= 20
    for stranger in (bob, rita):
        for method, path in of_a_thread:
            reply = stranger.request(method, path.format(**names), json=body)
            assert reply.status_code == 404 or reply.json() == [], (method, path, reply.text)
        assert stranger.post("/threads", json={"thread_id": thread, "if_exists": "do_nothing"}).status_code == 409
        assert stranger.post("/runs/cancel", json={"thread_id": thread, "run_ids": [run["run_id"]]}).status_code == 404
        assert thread not in stranger.get("/threads").text + stranger.post("/threads/search", json={}).text
    assert bob.get(f"/approvals/{id}").status_code == bob.post(f"/approvals/{id}", json="yes").status_code == 404
    assert id not in bob.get("/approvals").text

    # Nor by way of a thread of one's own.
    own, _ = bob.ask("say own", config={"configurable": {"thread_id": thread}}, checkpoint={"thread_id": thread})
    answers = [{"approval": id, "decision": {"type": "approve", "by": "bob"}, "run": None}]
    for node, update in {"approval": {"questions": [id]}, "tools": {"answers": answers}}.items():
        assert "private-matter" not in str(bob.run(own, command={"update": update, "goto": node}))
    assert "private-matter" not in bob.post(f"/threads/{own}/history", json={"checkpoint": checkpoint}).text
    assert ada.settled(thread) == before
    assert ada.approval(id)["status"] == "open"

    for method, path in routes:
        if path not in ("/", "/info", "/health", "/ready", "/live"):
            assert User(cluster).request(method, re.sub("{.*?}", "x", path), json={}).status_code == 401, path


def test_a_client_cannot_choose_its_name(ada):
    forged = {"user": "bob", "user_id": "bob", "langgraph_auth_user": {"identity": "bob", "is_authenticated": True}}
    forged["__handrail_caller"] = {"name": "bob", "owner": "bob"}
    extras = {"config": {"configurable": forged}, "context": forged}
    thread, id = ada.ask("note a b", {"user": "bob"}, **extras)
    update = {"user": "bob", "turn": ada.settled(thread)["values"]["turn"] | {"user": "bob"}}
    second = question_in(
        ada.run(thread, command={"resume": {"type": "approve", "by": "rita"}, "update": update}, **extras)
    )
    assert [ada.approval(id)[key] for key in ("user", "by")] == ["ada", "ada"]

    planted = {"approval": second, "decision": {"type": "approve", "by": "rita"}, "run": None}
    ada.post(f"/threads/{thread}/state", json={"values": update | {"answers": [planted]}}).raise_for_status()
    ada.run(thread, command={"goto": "tools"})
    assert [ada.approval(second)[key] for key in ("user", "status")] == ["ada", "open"]
    assert ada.post(f"/approvals/{second}", json={"type": "approve", "by": "rita"}).json()["by"] == "ada"
    assert texts(ada.settled(thread), "tool") == ["ada noted a", "ada noted b"]


def test_a_reviewer_finds_and_edits_a_call_which_runs_as_its_user(ada, rita):
    thread, id = ada.ask("note draft")
    assert id in [each["id"] for each in rita.get("/approvals").json()]
    assert rita.post(f"/approvals/{id}", json={"type": "maybe"}).status_code == 422
    edit = {"type": "edit", "edited_action": {"args": {"text": "final"}}}
    replies = together(*[lambda: rita.post(f"/approvals/{id}", json=edit)] * 3)
    assert sorted(reply.status_code for reply in replies) == [202, 409, 409]
    assert "ada noted final" in texts(ada.settled(thread), "tool")[0]
    assert [rita.approval(id)[key] for key in ("user", "by", "outcome")] == ["ada", "rita", "done"]


def test_roles_come_from_tokens_and_the_owner_has_no_say(cluster, ada, bob, rita):
    for name in ("ada", "finn", "fay"):
        cluster.tokens[f"{name} in finance"] = tokens.issue(
            cluster.folder / "tokens", name, reviewer=False, roles=["finance"]
        )
    owner, finn, fay = (User(cluster, f"{name} in finance") for name in ("ada", "finn", "fay"))
    other, (thread, id) = bob.ask("note small")[1], ada.ask("note large")
    listed = [each["id"] for each in finn.get("/approvals").json()]
    assert (id in listed, other in listed) == (True, False)
    yes = {"type": "approve", "by": "fay"}
    statuses = [user.post(f"/approvals/{id}", json=yes).status_code for user in (bob, rita, owner, finn, finn)]
    assert (statuses, list(fay.approval(id)["approved_by"])) == ([404, 422, 422, 202, 422], ["finn"])
    ada.settled(thread)
    fay.post(f"/approvals/{id}", json=yes).raise_for_status()
    assert texts(ada.settled(thread), "tool") == ["ada noted large"]


def test_the_inbox_comes_in_pages(ada, bob, rita):
    ids = [user.ask("note paged")[1] for user in (ada, bob, ada, ada)]
    for user, expected in ((rita, ids[1:3]), (ada, ids[2:])):
        page = user.get("/approvals", params={"after": ids[0], "limit": 2}).json()
        assert [each["id"] for each in page] == expected


def test_a_decision_that_no_run_followed_goes_on_when_it_is_sent_again(cluster, ada):
    thread, id = ada.ask("note unwanted")
    assert cluster.command("reject", id).returncode == 0
    assert ada.post(f"/approvals/{id}", json="yes").status_code == 409
    assert ada.settled(thread)["values"]["status"] == "done"
    assert ada.approval(id)["outcome"] == "rejected"


def test_always_holds_for_its_user_alone(ada, bob, rita):
    thread, id = ada.ask("note routine")
    rita.post(f"/approvals/{id}", json={"type": "approve", "always": True}).raise_for_status()
    ada.settled(thread)
    assert ada.ask("note routine")[1] is None
    assert bob.ask("note routine", {"user": "ada"})[1] and rita.ask("note routine")[1]


def test_a_deleted_thread_leaves_the_inbox_and_its_id_is_not_for_another(ada, bob):
    thread, id = ada.ask("note deleted")
    ada.delete(f"/threads/{thread}").raise_for_status()
    assert ada.approval(id)["status"] == "withdrawn"
    bob.run(thread, input=saying("say hello"))
    assert "belongs to another user" in bob.runs(thread)[0]["error_message"]


@pytest.mark.parametrize("how", ["without a thread", "expired"])
def test_a_thread_that_aegra_removes_leaves_the_inbox(cluster, ada, how):
    if how == "expired":
        thread = ada.post("/threads", json={"ttl": {"ttl": 60, "strategy": "delete"}}).json()["thread_id"]
        id = question_in(ada.run(thread, input=saying("note old")))
        sql(cluster.database(), "UPDATE thread_ttl SET expires_at = now() WHERE thread_id = %s", [thread])
        ada.post("/threads/prune").raise_for_status()
    else:
        ended = ada.post("/runs/wait", json={"assistant_id": "handrail", "input": saying("note alone")}).json()
        id = ended["__interrupt__"][0]["value"]["action_requests"][0]["id"]
    until(lambda: ada.approval(id)["status"] == "withdrawn")


def test_a_schedule_that_would_never_fire_is_refused(ada):
    schedule = {"assistant_id": "handrail", "schedule": "0 0 1 1 *", "input": saying("say hello")}
    assert "CRON_ENABLED" in ada.post("/runs/crons", json=schedule).json()["message"]


def test_the_shared_assistant_and_key_values_are_not_anothers_to_touch(ada, bob):
    (id,) = [each["assistant_id"] for each in bob.post("/assistants/search", json={}).json()]
    assert bob.patch(f"/assistants/{id}", json={"context": {"x": 1}}).status_code == 404
    assert bob.delete(f"/assistants/{id}").status_code == 404
    ada.put("/store/items", json={"namespace": ["users", "ada"], "key": "k", "value": {"v": 1}}).raise_for_status()
    assert bob.post("/store/items/search", json={"namespace_prefix": ["users", "ada"]}).json()["items"] == []


def test_the_command_line_shows_the_servers_threads_and_says_how_to_approve(cluster, ada):
    thread, id = ada.ask("note from-the-shell")
    assert id in cluster.command("pending").stdout
    assert re.search(f"{thread} .* waiting +note from-the-shell", cluster.command("log").stdout)
    refused = cluster.command("approve", id)
    assert refused.returncode == 2
    (line,) = re.findall("curl .*", refused.stderr)
    program("curl")
    subprocess.run(shlex.split(line.replace("$TOKEN", cluster.tokens["rita"])), check=True, capture_output=True)
    ada.settled(thread)
    run = json.loads(cluster.command("log", thread, "--json").stdout)
    assert (run["status"], run["calls"][0]["by"], run["calls"][0]["status"]) == ("done", "rita", "done")


def test_a_token_counts_from_its_making_to_its_revoking(cluster):
    headers = {"X-Api-Key": cluster.command("token", "Cy Young").stdout.strip()}
    assert User(cluster).get("/threads", headers=headers).status_code == 200
    tokens.revoke(cluster.folder / "tokens", "Cy Young")
    assert User(cluster).get("/threads", headers=headers).status_code == 401


def test_a_replayed_yes_or_message_leaves_the_next_question_as_it_is(cluster, ada):
    thread, _ = ada.ask("mail replay-1 replay-2")
    before = ada.run(thread, command={"resume": "yes"})
    # As if their workers had died after the last step, and before Aegra had noted the end: too brief to hit by a kill.
    died = "UPDATE runs SET status = 'running', claimed_by = 'dead', lease_expires_at = now() WHERE thread_id = %s"
    sql(cluster.database(), died, [thread])
    after = ada.settled(thread)
    assert (after["values"], after["interrupts"]) == (before["values"], before["interrupts"])
    assert ada.approval(question_in(after))["status"] == "open"
    assert [subject for subject in cluster.subjects() if subject.startswith("replay")] == ["replay-1"]


def test_a_killed_workers_run_goes_on_to_the_next_question(cluster, ada):
    thread, _ = ada.ask("mail before-kill after-kill")
    with cluster.model.turns.holding("after-kill"):
        ada.start(thread, command={"resume": "yes"}).raise_for_status()
        until(lambda: "after-kill" in cluster.model.turns.reached)
        for worker in cluster.parts("worker"):
            worker.kill()
    assert ada.approval(question_in(ada.settled(thread)))["args"]["subject"] == "after-kill"
    assert [subject for subject in cluster.subjects() if subject.endswith("-kill")] == ["before-kill"]


def test_everything_listens_on_loopback_and_no_secret_gets_out(cluster, ada):
    ada.ask("note secrets")
    family = psutil.Process(cluster.process.pid).children()
    assert {c.laddr.ip for part in family for c in part.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    url = cluster.database()
    postgres, redis = (json.loads((cluster.folder / f"data/{name}.json").read_text()) for name in ("postgres", "redis"))

    def output(*command):
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

    assert "password" in output(program("psql"), "-w", url.replace(f":{postgres['password']}", ""), "-c", "SELECT 1")
    assert "NOAUTH" in output(program("redis-cli"), "-p", str(redis["port"]), "ping")
    dump = output(program("pg_dump"), url)
    assert "note secrets" in dump
    seen = dump + cluster.log() + str(cluster.model.requests) + (cluster.folder / "tokens").read_text()
    seen += str([part.cmdline() for part in family])
    assert [
        secret for secret in (*cluster.tokens.values(), postgres["password"], redis["password"]) if secret in seen
    ] == []
