"""One user's way through one thread while the cluster burns. It counts whatever it has to send again."""

import asyncio
import time
from contextlib import nullcontext

import httpx

from cluster.rig import REVIEWER, USERS

WAYS = ("resume without an id", "resume with the id", "reviewer's inbox")
STUCK_SECONDS = 180
"""After this long, a run that has not ended is cancelled."""


class Client:
    def __init__(self, http, cluster, number, again, yeses, prompt):
        self.http, self.cluster, self.again, self.yeses = http, cluster, again, yeses
        self.user, self.way, self.id = USERS[number % 2], WAYS[number % 3], f"thread-{number}"
        self.path = f"/threads/{self.id}"
        # The second mail is refused, so a yes that strays from the first shows at the mail server.
        self.subjects = [f"yes-{number}", *([f"no-{number}"] if number % 4 == 0 else [])]
        self.answered, self.prompt = set(), prompt

    async def go(self):
        """Returns how the thread ended: "done" or "unknown"."""
        await self.insist("POST", "/threads", {"thread_id": self.id, "if_exists": "do_nothing"}, "thread")
        message = {"input": {"messages": [{"role": "user", "content": f"mail {' '.join(self.subjects)}"}]}}
        runs = [await self.run(message)]
        while True:
            state = await self.settled(runs)
            if not state["values"].get("messages") and not state["next"]:
                self.again["message"] += 1
                runs = [await self.run(message)]
            elif state["interrupts"]:
                (question,) = state["interrupts"][0]["value"]["action_requests"]
                if "outcome is unknown" in question["description"]:
                    return "unknown"
                runs = await self.answer(question)
            elif state["values"].get("status") == "done" and not state["next"]:
                return "done"
            else:
                runs = [await self.go_on()]

    async def answer(self, question):
        decision = {"type": "approve" if question["args"]["subject"].startswith("yes") else "reject"}
        if question["id"] in self.answered:
            if (await self.insist("GET", f"/approvals/{question['id']}"))["status"] != "open":
                return [await self.go_on()]
            self.again["decision"] += 1
            # The inbox takes it in any state of the thread, where Aegra takes a resume only in one.
            return [await self.send("POST", f"/approvals/{question['id']}", decision)]
        self.answered.add(question["id"])
        if decision["type"] == "approve":
            self.yeses.add(question["args"]["subject"])

        async def click():
            if self.way == "reviewer's inbox":
                return await self.send("POST", f"/approvals/{question['id']}", decision, REVIEWER)
            named = {"id": question["id"]} if self.way == "resume with the id" else {}
            return await self.run({"command": {"resume": {"decisions": [decision | named]}}})

        with self.cluster.model.turns.holding(self.subjects[-1]) if self.prompt else nullcontext():
            return await asyncio.gather(click(), click())

    async def go_on(self):
        self.again["run without input"] += 1
        return await self.run({"checkpoint": {}})

    async def settled(self, started):
        """The thread's state once it has no run left. A request whose reply was lost may have made one too."""
        since, active = time.monotonic(), [run["run_id"] for run in started if run]
        while True:
            for run in active:
                stuck = time.monotonic() - since > STUCK_SECONDS
                self.again["cancel of a stuck run"] += stuck
                await self.send(*(("POST", f"{self.path}/runs/{run}/cancel") if stuck else ("GET", self.joining(run))))
            runs = await self.insist("GET", f"{self.path}/runs?limit=100")
            if not (active := [run["run_id"] for run in runs if run["status"] in ("pending", "running")]):
                return await self.insist("GET", f"{self.path}/state")

    def joining(self, run):
        return f"{self.path}/runs/{run}/join"

    async def run(self, body):
        return await self.send("POST", f"{self.path}/runs", {"assistant_id": "handrail", **body})

    async def insist(self, method, path, body=None, kind="read"):
        while (reply := await self.send(method, path, body)) is None:
            self.again[kind] += 1
        return reply

    async def send(self, method, path, body=None, name=None):
        """None if it failed, or lost to its twin."""
        try:
            async with asyncio.timeout(60):
                reply = await self.http.request(
                    method, path, json=body, headers=self.cluster.headers(name or self.user)
                )
            if reply.is_success:
                return reply.json()
            assert reply.status_code in (400, 404, 409) or reply.is_server_error, reply.text
            if reply.status_code == 409:
                return None
        except httpx.TransportError, TimeoutError, ValueError:
            pass
        await asyncio.sleep(1)
        return None
