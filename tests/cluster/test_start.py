"""What is refused at start, and a server without tokens."""

import socket
import subprocess
import sys

import pytest

from cluster.api import User, own_config, question_in
from cluster.rig import rig
from support.postgres import sql
from support.processes import free_port, until

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster():
    with rig() as made:
        assert made.start(own_config(made.folder), workers=1, HANDRAIL_TOKENS=""), made.log()
        yield made


@pytest.fixture
def beside(cluster):
    """The environment of one more worker, on the same database."""
    url = cluster.database()
    redis = cluster.parts("worker")[0].environ()["REDIS_URL"]
    return cluster.env | {"DATABASE_URL": url, "HANDRAIL_STORE": url, "REDIS_URL": redis, "WORKER_COUNT": "0"}


def refusal(config, env):
    done = subprocess.run(
        ["handrail", "serve", config, "--port", "0", "--workers", "1"], env=env, capture_output=True, timeout=200
    )
    assert done.returncode == 2, done.stderr
    return done.stderr.decode()


def test_without_tokens_it_serves_this_machine_and_no_foreign_page(cluster):
    anyone = User(cluster)
    thread, id = anyone.ask("note open", {"user": "ada"})
    assert anyone.post(f"/approvals/{id}", json="yes", headers={"Origin": "https://example.com"}).status_code == 403
    assert anyone.get("/approvals", headers={"Host": "example.com"}).status_code == 403
    assert anyone.post(f"/approvals/{id}", json="yes", headers={"Origin": "http://localhost:3000"}).status_code == 202
    assert anyone.settled(thread)["values"]["messages"][-1]["content"] == "Done: ada noted open"


def test_a_store_that_the_workers_do_not_share_is_refused(beside, tmp_path):
    assert "do not share" in refusal(own_config(tmp_path), beside | {"HANDRAIL_STORE": str(tmp_path / "own.db")})
    sql(beside["DATABASE_URL"], "CREATE DATABASE other")
    other = f"{beside['DATABASE_URL'].rpartition('/')[0]}/other"
    assert "another store here" in refusal(own_config(tmp_path), beside | {"HANDRAIL_STORE": other})


def test_authentication_that_does_not_load_is_refused(beside, tmp_path):
    assert "could not load the authentication" in refusal(own_config(tmp_path, auth={"path": "./typo.py:auth"}), beside)


def test_file_tools_that_reach_the_servers_own_files_are_refused(beside, tmp_path):
    (tmp_path / "agent.py").write_text(
        "from handrail import Agent\nfrom handrail.tools import builtin\ngraph = Agent(tools=builtin()).compile()"
    )
    config = own_config(tmp_path, graphs={"handrail": "./agent.py:graph"})
    assert "Every user could reach" in refusal(config, beside | {"HANDRAIL_WORKSPACE": str(tmp_path)})


def test_a_bare_aegra_keeps_a_double_resume_from_the_next_question(cluster, beside, tmp_path):
    """Without Handrail's authentication, nothing notes when a request came in."""
    port, config = free_port(), own_config(tmp_path, auth=None, http=None)
    command = [sys.executable, "-m", "uvicorn", "aegra_api.main:app", "--host", "127.0.0.1", "--port", str(port)]
    env = beside | {"AEGRA_CONFIG": str(config), "WORKER_COUNT": "1", "LOG_LEVEL": "ERROR", "CRON_ENABLED": "false"}
    with (
        (log := tmp_path / "log").open("w") as file,
        subprocess.Popen(command, env=env, stdout=file, stderr=file) as bare,
    ):
        try:
            anyone = User(cluster)
            anyone.base_url = f"http://127.0.0.1:{port}"
            until(lambda: bare.poll() is not None or is_up(port), 200)
            assert bare.poll() is None, log.read_text()
            thread, _ = anyone.ask("mail bare-1 bare-2")
            for _ in range(2):  # Aegra holds the second until the thread asks again
                anyone.start(thread, command={"resume": "yes"})
            assert question_in(anyone.settled(thread))
            assert cluster.subjects() == ["bare-1"]
        finally:
            bare.terminate()


def is_up(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
