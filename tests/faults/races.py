"""Eight processes decide one approval at once, and two resume one thread. With `Agent`, two also send a message."""

import os
import random
import select
import time
import traceback
from contextlib import ExitStack
from functools import partial

from faults.callers import prepared
from faults.office import ASKED, WAIVED, delivered, request
from handrail import AlreadyDecided, ThreadBusy
from handrail.gate.answers import read_decision
from handrail.gate.decisions import record_decisions
from support.processes import Child

RACERS = 8


def trials(store, seed, count, caller="agent"):
    with prepared(caller, store) as (setup, box):
        for number in range(count):
            report = {"thread": f"{seed}-{number}", "faults": [], "counts": ["races"]}
            for race in (_decisions, _resumes, *([] if setup.hosted else [_messages])):
                box.envelopes.clear()
                box.messages.clear()
                race(setup, box, report)
            yield report


def _decisions(setup, box, report):
    thread, faults = report["thread"], report["faults"]
    make = partial(setup.caller, thread)
    id = Child(lambda: make().run(request([(ASKED, "proposed")]))["pending"][0]["id"]).result()
    chance = random.Random(thread)
    # An edit is validated first, and so would never win against a plain answer.
    kinds = chance.choices(chance.choice([["edit"], ["approve", "reject"], ["approve", "edit", "reject"]]), k=RACERS)

    def decide(number, caller):
        name = f"person{number}"
        edit = {"edited_action": {"args": {"subject": name}}} if kinds[number] == "edit" else {}
        try:
            return {"won": caller.decide(id, {"type": kinds[number], "by": name} | edit)["status"]}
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


def _resumes(setup, box, report):
    """Two mails have their yes, and a waived one follows in the next reply. Each racer resumes, or repeats a yes."""
    thread, faults = f"{report['thread']} resumed", report["faults"]
    make, chance = partial(setup.caller, thread), random.Random(thread)
    answers = setup.hosted and chance.random() < 0.5
    mails = [(ASKED, "one"), (ASKED, "two"), (WAIVED, "three")]

    def begin():
        caller = make()
        ids = [question["id"] for question in caller.run(request(mails[:2], mails[2:]))["pending"]]
        for approval in map(caller.inbox.approval, ids[: 1 if answers else 2]):
            record_decisions(caller.inbox._gate, [(approval, read_decision(True))])
        return ids[1]

    def resume(delay, caller):
        time.sleep(delay)
        try:
            return (caller.answer(id, {"type": "approve"}) if answers else caller.resume())["status"]
        except ThreadBusy:
            return "refused"

    id = Child(begin).result()
    outcomes = _at_once(make, thread, [partial(resume, delay) for delay in (0, chance.random() ** 3 / 4)])
    view = Child(lambda: make().get()).result()
    if delivered(box) != mails or "done" not in outcomes:
        faults.append(f"two resumes ended as {outcomes}, and the server got {delivered(box)}")
    if (view["status"], view["pending"], view["results"]) != ("done", [], ["success"] * 3):
        faults.append(f"two resumes ended as {outcomes}, and left {view}")
    report["counts"] += [f"resumes {outcome}" for outcome in outcomes]


def _messages(setup, box, report):
    thread, texts = report["thread"], [request([(WAIVED, subject)]) for subject in ("one", "two")]
    make = partial(setup.caller, thread)

    def send(text, caller):
        time.sleep(random.Random(thread + text).random() ** 3 / 2)  # mostly together, and at times as one run ends
        try:
            return caller.run(text)["status"]
        except ThreadBusy:
            return "refused"

    outcomes = _at_once(make, thread, [partial(send, text) for text in texts])
    said = Child(lambda: make().get()["said"]).result()
    for text, subject, outcome in zip(texts, ("one", "two"), outcomes, strict=True):
        times = {"done": 1, "refused": 0}.get(outcome)
        if not (said.count(text) == delivered(box).count((WAIVED, subject)) == times and "done" in outcomes):
            report["faults"].append(f"the message {subject} ended as {outcome}, with {said} and {delivered(box)}")
        report["counts"].append(f"messages {outcome}")


def _at_once(make, seed, works):
    """Each in a process that has opened the store. Short naps interleave them even on one core."""
    (ready, tell), (gate, opener) = os.pipe(), os.pipe()

    def racer(number, work):
        chance = random.Random(f"{seed} {number}")
        caller = make(asynchronous=chance.random() < 0.5, durability=chance.choice([None, "sync"]))
        caller.inbox.pending()
        database = caller.inbox._store.database
        query = database.query
        database.query = lambda *given: (query(*given), time.sleep(chance.random() / 500))[0]
        os.write(tell, b".")
        os.read(gate, 1)
        return work(caller)

    with ExitStack() as stack:
        for end in (ready, gate, opener):
            stack.callback(os.close, end)
        children = [stack.enter_context(Child(partial(racer, *entry))) for entry in enumerate(works)]
        os.close(tell)
        for _ in children:
            assert select.select([ready], [], [], 120)[0] and os.read(ready, 1), "a racer did not get ready"
        os.write(opener, b"." * len(works))
        return [child.result() for child in children]
