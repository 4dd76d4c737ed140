"""Threads with a mail to approve, while workers are killed and the databases restart. The mail server is the judge."""

import asyncio
import json
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from cluster.client import Client
from cluster.rig import REVIEWER, rig
from handrail.store import Store


@dataclass(frozen=True)
class Plan:
    threads: int = 1000
    at_once: int = 100
    workers: int = 2
    kill_every: float = 20
    most_kills: int = 10**6
    """On a slow machine, kills that come faster than a worker starts would draw a short form out."""
    patience: float = 1200
    """Seconds after which a thread that has not ended counts as lost."""
    prompt_clicks: bool = False
    """The next question waits for both clicks. On a slow machine one could arrive after it, and rightly answer it."""
    save: Path | None = None


class Fire:
    def __init__(self, cluster, plan):
        self.cluster, self.plan, self.began = cluster, plan, time.monotonic()
        self.ends, self.again, self.faults = {}, Counter(), Counter()
        self.aimed, self.yeses, self.unasked = False, set(), []
        cluster.mailbox.on_step = self.at_mail_server

    async def burn(self):
        room = asyncio.Semaphore(self.plan.at_once)

        async def thread(number):
            # A connection for each request, so that the two of a double click can reach different workers.
            transport = httpx.AsyncHTTPTransport(verify=False, limits=httpx.Limits(max_keepalive_connections=0))
            async with room, httpx.AsyncClient(base_url=self.cluster.url, timeout=None, transport=transport) as http:
                client = Client(http, self.cluster, number, self.again, self.yeses, self.plan.prompt_clicks)
                try:
                    self.ends[number] = await asyncio.wait_for(client.go(), self.plan.patience), client
                except TimeoutError:
                    self.ends[number] = "lost", client

        faults = [asyncio.create_task(work) for work in (self.kill_workers(), self.restart_databases())]
        await asyncio.gather(*map(thread, range(self.plan.threads)))
        for task in faults:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def kill_workers(self):
        """Every other kill waits a little for a moment when the mail server has a mail, and has not said so."""
        for number in range(1, self.plan.most_kills + 1):
            await asyncio.sleep(self.began + number * self.plan.kill_every - time.monotonic())
            self.aimed, until = number % 2 == 1, time.monotonic() + self.plan.kill_every / 2
            while self.aimed and time.monotonic() < until:
                await asyncio.sleep(0.05)
            missed, self.aimed = self.aimed or number % 2 == 0, False
            for oldest in self.cluster.parts("worker")[:1] if missed else ():
                self.kill(oldest)
            self.save()

    def at_mail_server(self, step):
        if step == "DATA" and (subject := self.cluster.mailbox.messages[-1]["Subject"]) not in self.yeses:
            self.unasked.append(subject)
        if step == "DATA" and self.aimed and (worker := self.cluster.mailing_worker()):
            self.aimed = False
            self.kill(worker)
            self.faults["of those, in a mail"] += 1

    def kill(self, worker):
        with suppress(psutil.NoSuchProcess):
            worker.kill()
            self.faults["workers killed"] += 1

    async def restart_databases(self):
        """Neither gets to save anything: SIGQUIT makes PostgreSQL recover as from a crash, and Redis starts empty."""
        for share, name, how in ((1 / 3, "postgres", signal.SIGQUIT), (2 / 3, "redis", signal.SIGKILL)):
            while len(self.cluster.mailbox.messages) < share * self.plan.threads:
                await asyncio.sleep(0.05)
            (server,) = self.cluster.parts(name)
            server.send_signal(how)
            self.faults[f"{name} restarts"] += 1

    def report(self):
        mails = Counter(self.cluster.subjects())
        ends = Counter((end, f"yes-{number}" in mails) for number, (end, _) in self.ends.items())
        return {
            "threads ended": len(self.ends),
            "sent": ends["done", True],
            "unknown, and arrived": ends["unknown", True],
            "unknown, and did not arrive": ends["unknown", False],
            "lost": [
                n for n, (end, _) in self.ends.items() if end == "lost" or (end, mails[f"yes-{n}"]) == ("done", 0)
            ],
            "mails twice": [subject for subject, count in mails.items() if count > 1],
            "mails without a yes": self.unasked,
            "faults": dict(self.faults),
            "sent again by clients": dict(+self.again),
            "seconds": round(time.monotonic() - self.began),
        }

    def audit(self):
        """The threads whose record does not say what their client did, or whose message is missing or double."""
        store = Store(self.cluster.database())
        wrong = []
        with httpx.Client(base_url=self.cluster.url, timeout=120) as http:
            for number, (end, client) in self.ends.items():
                first, *later = store.approvals.of_thread(client.id) or [None]
                names = (client.user, REVIEWER) if client.way == "reviewer's inbox" else (client.user,)
                state = http.get(f"{client.path}/state", headers=self.cluster.headers(client.user)).json()
                asked = [message for message in state["values"].get("messages", ()) if message["type"] == "human"]
                left = [(question.status, question.unknown) for question in later]
                expected = [("open", True)] if end == "unknown" else [("rejected", False)] * (len(client.subjects) - 1)
                signed = first and (first.status, first.user) == ("approved", client.user) and first.by in names
                wrong += [] if signed and left == expected and len(asked) == 1 else [[number, end, left, len(asked)]]
        return wrong

    def save(self, **more):
        if self.plan.save:
            self.plan.save.write_text(json.dumps(self.report() | more, indent=2))
            self.plan.save.with_suffix(".log").write_text(self.cluster.log())


def fire(plan):
    with rig() as cluster:
        assert cluster.start(workers=plan.workers), cluster.log()
        burning = Fire(cluster, plan)
        asyncio.run(burning.burn())
        report = burning.report()
        burning.save()
        report |= {"wrong records": burning.audit(), "left running": len(cluster.stop())}
        burning.save(**report)
        return report


def failures(report):
    kinds = ("lost", "mails twice", "mails without a yes", "wrong records", "left running")
    return {kind: report[kind] for kind in kinds if report[kind]}
