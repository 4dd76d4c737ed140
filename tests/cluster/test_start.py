"""What is refused at start, and a server without tokens."""

import socket
import subprocess
import sys

import pytest

from cluster.api import User, own_config, question_in
from cluster.rig import rig
from handrail import ToolError
from handrail.tools import query_database
from support.postgres import sql
from support.processes import free_port, until

pytestmark = pytest.mark.cluster
BARE = [sys.executable, "-m", "uvicorn", "aegra_api.main:app", "--host", "127.0.0.1", "--port"]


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


def refusal(config, env, cwd=None):
    command = ["handrail", "serve", config, "--port", "0", "--workers", "1"]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, timeout=200)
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


@pytest.mark.parametrize(("tool", "workspace"), [("read_file", "own"), ("run_python", "")])
def test_tools_that_reach_the_servers_own_files_or_its_working_folder_are_refused(beside, tmp_path, tool, workspace):
    (own := tmp_path / "own").mkdir()
    (work := tmp_path / "work").mkdir()
    (own / "agent.py").write_text(f"from handrail import Agent, tools\ngraph = Agent(tools=[tools.{tool}]).compile()")
    config = own_config(tmp_path, graphs={"handrail": "./own/agent.py:graph"})
    env = beside | {"HANDRAIL_WORKSPACE": workspace and str(own)}
    assert f"Every user could reach {own if workspace else work}" in refusal(config, env, work)


def test_a_shared_workspace_that_no_tool_has_is_refused(beside, tmp_path):
    env = beside | {"HANDRAIL_SHARED_WORKSPACE": str(tmp_path / "typo")}
    assert "which is no tool's workspace" in refusal(own_config(tmp_path), env)


def test_an_mcp_server_that_is_given_the_users_folders_is_refused(beside, tmp_path):
    (files := tmp_path / "files").mkdir()
    agent = f"Agent(tools=[tools.read_file, tools.mcp(['serve', {str(files)!r}])])"
    (tmp_path / "agent.py").write_text(f"from handrail import Agent, tools\ngraph = {agent}.compile()")
    config = own_config(tmp_path, graphs={"handrail": "./agent.py:graph"})
    assert "the others' files" in refusal(config, beside | {"HANDRAIL_WORKSPACE": str(files)})


def test_the_sql_tools_refuse_aegras_database_where_the_store_is_another(beside):
    url = beside["DATABASE_URL"]
    sql(url, "CREATE DATABASE aegra")
    sql(alone := f"{url.rpartition('/')[0]}/aegra", "CREATE TABLE handrail_stores ()")
    assert sql(url, "SELECT count(*) FROM handrail_stores") == [(1,)]
    with pytest.raises(ToolError, match="no tool may touch"):
        query_database.using(database_url=alone)("SELECT 1")


def test_a_bare_aegra_refuses_tokens_that_nothing_would_check(beside, tmp_path):
    env = beside | {"AEGRA_CONFIG": str(own_config(tmp_path, auth=None, http=None))}
    ended = subprocess.run([*BARE, "0"], env=env, capture_output=True, text=True, timeout=200)
    assert ended.returncode and "HANDRAIL_TOKENS is set" in ended.stdout + ended.stderr


def test_a_bare_aegra_drops_a_second_click_and_takes_a_quick_answer(cluster, beside, tmp_path):
    port, config = free_port(), own_config(tmp_path, auth=None, http=None)
    env = beside | {"AEGRA_CONFIG": str(config), "WORKER_COUNT": "1", "LOG_LEVEL": "ERROR", "CRON_ENABLED": "false"}
    with (
        (log := tmp_path / "log").open("w") as file,
        subprocess.Popen([*BARE, str(port)], env=env | {"HANDRAIL_TOKENS": ""}, stdout=file, stderr=file) as bare,
    ):
        try:
            anyone = User(cluster)
            anyone.base_url = f"http://127.0.0.1:{port}"
            until(lambda: bare.poll() is not None or is_up(port), 200)
            assert bare.poll() is None, log.read_text()
            thread, _ = anyone.ask("mail bare-1 bare-2 bare-3")
            cluster.click_twice(lambda: anyone.start(thread, command={"resume": "yes"}), "bare-2")
            assert question_in(anyone.settled(thread))
            assert cluster.subjects() == ["bare-1"]
            for _ in range(2):
                anyone.run(thread, command={"resume": {"type": "approve", "id": question_in(anyone.settled(thread))}})
            assert cluster.subjects() == ["bare-1", "bare-2", "bare-3"]
        finally:
            bare.terminate()


def is_up(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
