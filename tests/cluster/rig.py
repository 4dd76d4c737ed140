"""`handrail serve` with its real PostgreSQL, Redis and workers, a scripted model and a mail server, all on loopback."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from handrail.server import tokens
from handrail.testing import call
from support.chat_server import chat_server
from support.postgres import sql
from support.processes import ROOT, free_port, until
from support.smtp import smtp_server

USERS = ("ada", "bob")
REVIEWER = "rita"
_FOREIGN = ("HANDRAIL_", "OPENAI_", "OLLAMA_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_", "DATABASE_URL", "REDIS_URL")


class Script(list):
    """The model. "mail A B" sends a mail with each subject in turn, "note A" calls that tool, and "slow A" waits."""

    def __init__(self):
        self.held, self.reached = {}, set()

    @contextmanager
    def holding(self, word):
        """Meanwhile the model does not get as far as this word, so no click can be too late for the one before."""
        self.held[word] = threading.Event()
        try:
            yield
        finally:
            self.held.pop(word).set()

    def __bool__(self):
        return True

    def pop(self, _):
        return self.reply

    def reply(self, request):
        messages = request["messages"]
        asked = max(index for index, message in enumerate(messages) if message["role"] == "user")
        verb, *words = messages[asked]["content"].split()
        left = words[sum(message["role"] == "tool" for message in messages[asked:]) :]
        if left and (release := self.held.get(left[0])):
            self.reached.add(left[0])
            release.wait(120)
        if verb == "mail" and left:
            return call("send_email", to="team@example.com", subject=left[0], body="Hello.")
        if verb == "note" and left:
            return call("note", text=left[0])
        if verb == "save" and left:
            return call("write_file", path="notes.txt", content=left[0])
        if verb == "read" and left:
            return call("read_file", path=left[0])
        if verb == "slow":
            time.sleep(1)
        return f"Done: {messages[-1]['content']}"


class Cluster:
    def __init__(self, folder, model, mailbox):
        self.folder, self.model, self.mailbox, self.port = folder, model, mailbox, free_port()
        self.url, self.process = f"http://127.0.0.1:{self.port}", None
        file = folder / "tokens"
        self.tokens = {name: tokens.issue(file, name, reviewer=name == REVIEWER) for name in (*USERS, REVIEWER)}
        (folder / "config.toml").touch()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)} | model.env
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HANDRAIL_CONFIG": str(folder / "config.toml"),
            "HANDRAIL_MODEL": "openai:test",
            "HANDRAIL_TOKENS": str(file),
            "HANDRAIL_SMTP_URL": mailbox.url,
            "HANDRAIL_MAIL_FROM": "agent@example.com",
        }

    def start(self, config=None, workers=2, **env):
        """Without a config, it is the shipped script that starts. Returns whether it came up."""
        command = ["handrail", "serve", config] if config else [ROOT / "deploy/start"]
        command += ["--data", self.folder / "data", "--port", str(self.port), "--workers", str(workers)]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, env=self.env | env, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 300
        while "Serving on" not in self.log():
            if self.process.poll() is not None:
                return False
            assert time.monotonic() < deadline, self.log()
            time.sleep(0.1)
        return True

    def stop(self):
        """Returns the processes that it left behind."""
        if not self.process or self.process.poll() is not None:
            return []
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(150)
        self.process.kill()
        left = psutil.wait_procs(family, 5)[1]
        for process in left:
            process.kill()
        return left

    def log(self):
        return (self.folder / "log").read_text("utf-8", "replace")

    def database(self):
        return tomllib.loads((self.folder / "data/handrail.toml").read_text())["store"]

    def headers(self, name):
        return {"Authorization": f"Bearer {self.tokens[name]}"}

    def parts(self, word):
        """The launcher's own children: "worker", "postgres" or "redis"."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                command = child.cmdline()
                is_worker = "handrail.server.worker" in command
                found += [child] if word == ("worker" if is_worker else child.name().partition("-")[0]) else []
        return sorted(found, key=psutil.Process.create_time)

    def mailing_worker(self):
        """One that is talking to the mail server now."""
        for worker in self.parts("worker"):
            with suppress(psutil.Error):
                if any(line.raddr and line.raddr.port == self.mailbox.port for line in worker.net_connections()):
                    return worker

    def click_twice(self, click, next_word):
        """The second click comes while the thread is busy. Aegra holds it until the thread asks again."""
        holding = "SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction' AND query LIKE '%FROM thread%'"
        with ThreadPoolExecutor(1) as pool, self.model.turns.holding(next_word):
            click().raise_for_status()
            until(lambda: next_word in self.model.turns.reached, 120)
            second = pool.submit(click)
            until(lambda: second.done() or sql(self.database(), holding), 120)
        return second.result()

    def subjects(self):
        return [message["Subject"] for message in self.mailbox.messages]

    def command(self, *words):
        config = ["--config", self.folder / "data/handrail.toml"]
        return subprocess.run(["handrail", *words, *config], env=self.env, capture_output=True, text=True, input="")


@contextmanager
def rig():
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="handrail-cluster-"))
        stack.callback(shutil.rmtree, folder)
        folder.chmod(0o711)  # under root, PostgreSQL runs as nobody
        model = stack.enter_context(chat_server())
        model.turns, model.handle_error = Script(), lambda *_: None  # a killed worker hangs up
        model.socket.listen(512)
        cluster = Cluster(folder, model, stack.enter_context(smtp_server()))
        stack.callback(cluster.stop)
        yield cluster
