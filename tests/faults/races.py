"""Eight processes decide one approval at once. Then two send a message each to its thread."""

import os
import random
import select
import time
import traceback
from contextlib import ExitStack
from functools import partial

from faults.office import ASKED, WAIVED, delivered, office, request, warm_up
from handrail import AlreadyDecided, ThreadBusy
from handrail.gate.decisions import record_decisions
from support.processes import Child
from support.smtp import smtp_server

RACERS = 8


def trials(store, seed, count):
    with smtp_server() as box:
        warm_up(store, box)
        for number in range(count):
            thread = f"{seed}-{number}"
            report = {"thread": thread, "faults": [], "counts": ["races"]}
            for race in (_decisions, _messages):
                box.envelopes.clear()
                box.messages.clear()
                race(partial(office, store, box.url), box, report)
            yield report


def _decisions(make, box, report):
    thread, faults = report["thread"], report["faults"]
    id = Child(lambda: make().run(request([(ASKED, "proposed")]), thread=thread).pending[0].id).result()
    chance = random.Random(thread)
    # An edit is validated first, and so would never win against a plain answer.
    kinds = chance.choices(chance.choice([["edit"], ["approve", "reject"], ["approve", "edit", "reject"]]), k=RACERS)

    def decide(number, agent):
        name = f"person{number}"
        try:
            if kinds[number] == "reject":
                return {"won": agent.reject(id, by=name).status}
            return {"won": agent.approve(id, {"subject": name} if kinds[number] == "edit" else None, by=name).status}
        except AlreadyDecided as error:
            late = any(frame.name == record_decisions.__name__ for frame in traceback.extract_tb(error.__traceback__))
            return {"told": str(error), "late": late}
        except ThreadBusy as error:  # which only a second winner can bring about
            return {"won": str(error)}

    outcomes = _at_once(make, thread, [partial(decide, number) for number in range(RACERS)])
    winners = [number for number, outcome in enumerate(outcomes) if "won" in outcome]
    if len(winners) != 1 or outcomes[winners[0]]["won"] != "done":
        faults.append(f"the race ended in {outcomes}")
        return
    kind, name = kinds[winners[0]], f"person{winners[0]}"
    verdict = f"{'rejected' if kind == 'reject' else 'approved'} by {name}"
    losers = [outcome for outcome in outcomes if "told" in outcome]
    faults += [f"it was {verdict}, but another was told: {o['told']}" for o in losers if verdict not in o["told"]]
    if delivered(box) != {"approve": [(ASKED, "proposed")], "edit": [(ASKED, name)], "reject": []}[kind]:
        faults.append(f"{name} won with {kind}, and the server got {delivered(box)}")
    report["counts"] += [f"won by: {kind}", *["losers"] * len(losers)]
    report["counts"] += ["losers who had found it open" for outcome in losers if outcome["late"]]


def _messages(make, box, report):
    thread, texts = report["thread"], [request([(WAIVED, subject)]) for subject in ("one", "two")]

    def send(text, agent):
        time.sleep(random.Random(thread + text).random() ** 3 / 2)  # mostly together, and at times as one run ends
        try:
            return agent.run(text, thread=thread).status
        except ThreadBusy:
            return "refused"

    outcomes = _at_once(make, thread, [partial(send, text) for text in texts])
    said = Child(lambda: [message.text for message in make().get(thread).messages]).result()
    for text, subject, outcome in zip(texts, ("one", "two"), outcomes, strict=True):
        times = {"done": 1, "refused": 0}.get(outcome)
        if not (said.count(text) == delivered(box).count((WAIVED, subject)) == times and "done" in outcomes):
            report["faults"].append(f"the message {subject} ended as {outcome}, with {said} and {delivered(box)}")
        report["counts"].append(f"messages {outcome}")


def _at_once(make, seed, works):
    """Each in a process that has opened the store. Short naps interleave them even on one core."""
    (ready, tell), (gate, opener) = os.pipe(), os.pipe()

    def racer(number, work):
        agent, chance = make(), random.Random(f"{seed} {number}")
        agent.pending()
        database = agent._store.database
        query = database.query
        database.query = lambda *given: (query(*given), time.sleep(chance.random() / 500))[0]
        os.write(tell, b".")
        os.read(gate, 1)
        return work(agent)

    with ExitStack() as stack:
        for end in (ready, gate, opener):
            stack.callback(os.close, end)
        children = [stack.enter_context(Child(partial(racer, *entry))) for entry in enumerate(works)]
        os.close(tell)
        for _ in children:
            assert select.select([ready], [], [], 120)[0] and os.read(ready, 1), "a racer did not get ready"
        os.write(opener, b"." * len(works))
        return [child.result() for child in children]
