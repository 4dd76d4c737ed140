"""Takes threads to their ends through processes that are killed, and judges each by the mail server's log.

This process plays the person. It never reads those threads: all that it knows, a child has told it.
"""

import mmap
import random
import signal
import time
from collections import Counter
from itertools import count as numbers

from faults import fuse
from faults.callers import NO_THREAD, prepared
from faults.office import ASKED, EDITED, WAIVED, delivered, reply_to, request
from support.processes import Child, until

KILL_RATE = 0.75
MOST_PROCESSES = 200


def trials(store, seed, count, caller="agent"):
    """Yields a report for each thread, until `count` kills have hit. All threads share one store."""
    with prepared(caller, store) as (setup, box):
        killer = Killer(box, count)
        for number in numbers():
            if not killer.left:
                return
            yield Story(f"{seed}-{number}", setup, box, killer).play()


class Killer:
    def __init__(self, box, count):
        self.left, self._box = count, box
        self._lines, self._seconds = {}, {}  # of the latest process that lived through each action

    def run(self, chance, action, work):
        """What `work` returned in a new process, and where that was killed, if it was."""
        lines = self._lines.get(action)
        how = None
        if self.left and lines and chance.random() < KILL_RATE:
            how = chance.choices(["line", "time", "server"], [7, 2, 1 if "SMTP DATA" in lines else 0])[0]
        stage = chance.choice(sorted(lines)) if how == "line" else None
        line = chance.randint(1, lines[stage]) if stage else 0
        step = chance.choice(["RCPT", "DATA", "DATA", "QUIT"]) if how == "server" else None

        def traced():
            counts = fuse.light(stage, line)
            return work(), dict(counts)

        began = time.monotonic()
        with Child(traced) as child:
            self._box.on_step = lambda reached: reached == step and child.signal(signal.SIGKILL)
            if how == "time" and not child.ends_within(chance.random() * self._seconds[action]):
                child.signal(signal.SIGKILL)
            report = child.result()
        until(lambda: not self._box.sessions)
        if child.killed:
            self.left -= 1
            return None, stage or (f"server has read {step}" if step else "by the clock")
        self._lines[action], self._seconds[action] = (lines or {}) | report[1], time.monotonic() - began
        return report[0], None


class Story:
    """One thread: one or two messages, each with one or two replies of up to three mails."""

    def __init__(self, thread, setup, box, killer):
        self.thread, self.setup, self.box, self.killer = thread, setup, box, killer
        self.chance = chance = random.Random(thread)
        self.counts, self.faults = ["threads"], []
        self.intent = {}  # for each subject, what the person will do about it
        self.messages = [
            request(*([self._mail() for _ in range(chance.randint(1, 3))] for _ in range(chance.randint(1, 2))))
            for _ in range(chance.randint(1, 2))
        ]
        self.questions = {}  # every one that the inbox has shown
        self.decided, self.given = {}, set()
        self.asked_about = mmap.mmap(-1, 1)  # how many messages the model has seen, in any child
        self.durability = chance.choice([None, "sync"]) if setup.hosted else "sync"

    def _mail(self):
        subject = f"{self.thread} mail {len(self.intent)}"
        self.intent[subject] = self.chance.choices(["approve", "edit", "reject", "waive"], [4, 2, 1, 3])[0]
        return WAIVED if self.intent[subject] == "waive" else ASKED, subject

    def play(self):
        self.box.envelopes.clear()
        self.box.messages.clear()
        try:
            self._judge(self._finish())
        except AssertionError as error:
            self.faults.append(f"it did not finish: {error}")
        return {"thread": self.thread, "faults": self.faults, "counts": self.counts}

    def _finish(self):
        view = NO_THREAD
        for _ in range(MOST_PROCESSES):
            if view is None:  # after a kill, some look into the inbox first
                view = self._act("resume" if self.chance.random() < 0.7 else "get")
            elif view["pending"]:
                view = self._decide(self.chance.choice(view["pending"]), view)
            elif view["status"] != "done":
                view = self._act("resume")
            elif len(view["said"]) < len(self.messages):
                view = self._act("run", self.messages[len(view["said"])])
            else:
                return view
            if view:
                self._look(view)
        raise AssertionError(f"{MOST_PROCESSES} processes were not enough")

    def _look(self, view):
        # By default LangGraph saves in the background, so the model may see a message that is not yet saved.
        seen = self.asked_about[0] if self.durability == "sync" else 0
        acted_on = [subject for _, subject in delivered(self.box)] + [q["subject"] for q in view["pending"]]
        if len(view["said"]) < seen or view.get("empty") or any(s not in "".join(view["said"]) for s in acted_on):
            self.faults.append("a message was lost")
        shown = {question["id"]: question for question in view["pending"]}
        for id in self.questions.keys() - self.decided.keys() - shown.keys():
            self.faults.append(f"the question about {self.questions.pop(id)['subject']} was lost")
        self.questions |= shown

    def _decide(self, question, view):
        """A decision whose process died may not have arrived. If it is still open, the person says the same again."""
        id, subject = question["id"], question["subject"]
        if id not in self.decided:
            arrived = subject in [sent for _, sent in delivered(self.box)]
            doubt = "happened" if arrived else self.chance.choice(["run again", "run again", "did not happen"])
            self.decided[id] = doubt if question["unknown"] else self.intent[subject]
            self.counts.append(f"decision: {self.decided[id]}")
        decision = _DECISIONS[self.decided[id]]
        self.counts += ["given again after a kill before it was saved: decision"] * (id in self.given)
        self.given.add(id)
        if not self.setup.hosted or self.chance.random() < 0.5:
            return self._act("decide", id, decision)
        by_place = view["shown"] == [id] and self.chance.random() < 0.7
        return self._act("answer", None if by_place else id, decision)

    def _act(self, action, *arguments):
        asynchronous = self.chance.random() < 0.5
        save_seconds = self.chance.choice([0, 0, 0.1]) if self.durability is None else 0

        def model(messages):
            self.asked_about[0] = max(self.asked_about[0], sum(message.type == "human" for message in messages))
            return reply_to(messages)

        def work():
            options = {"asynchronous": asynchronous, "durability": self.durability, "save_seconds": save_seconds}
            return getattr(self.setup.caller(self.thread, model=model, **options), action)(*arguments)

        if action == "run":
            self.counts += ["given again after a kill before it was saved: message"] * (arguments[0] in self.given)
            self.given.add(arguments[0])
        before = len(self.box.messages)
        view, where = (Child(work).result(), None) if action == "get" else self.killer.run(self.chance, action, work)
        if where:
            self.counts += ["kills", f"kills in: {action}", f"kills at: {where}"]
            self.counts += ["kills of an async caller"] * asynchronous
            self.counts += ["kills under the default durability"] * (self.durability is None)
            self.counts += ["kills of a process that had sent mail"] * (len(self.box.messages) > before)
        return view

    def _judge(self, view):
        sent = Counter(delivered(self.box))
        self.counts += ["mails delivered"] * sent.total()
        calls = Child(lambda: _record(self.setup.caller(self.thread).inbox, self.thread)).result()
        self.counts += ["mails held back after an unknown" for call in calls if call["status"] == "skipped"]
        if view["said"] != self.messages:
            self.faults.append(f"the thread holds {view['said']}")
        if (results := view["results"]).count("success") != sent.total() or len(results) != len(self.intent):
            self.faults.append(
                f"{sent.total()} of {len(self.intent)} mails were sent, and the model was told {results}"
            )
        for subject, intent in self.intent.items():
            to = {"approve": ASKED, "edit": EDITED, "waive": WAIVED}.get(intent)
            times = sent.pop((to, subject), 0)
            answers = [self.decided.get(id) for id, q in self.questions.items() if q["subject"] == subject]
            fault = _fault(intent, answers, times, [call for call in calls if call["subject"] == subject])
            self.faults += [f"{subject} ({intent}; {answers}) {fault}"] if fault else []
        self.faults += [f"{subject} went to {to} without a yes" for to, subject in sent]
        if len({message["Message-ID"] for message in self.box.messages}) != len(set(delivered(self.box))):
            self.faults.append("the Message-IDs are not one for each mail")


_DECISIONS = {
    "approve": {"type": "approve"},
    "waive": {"type": "approve"},  # no waiver holds after a rejection or a doubt
    "edit": {"type": "edit", "edited_action": {"args": {"to": EDITED}}},
    "reject": {"type": "reject"},
    "run again": {"type": "run_again"},
    "happened": {"type": "happened"},
    "did not happen": {"type": "not_happened"},
}


def _fault(intent, answers, times, calls):
    first = [answer for answer in answers if answer == intent]
    if times > 1:
        return f"was sent {times} times"
    if len(first) > 1 or len(calls) != 1:
        return "was asked about twice, so a decision was lost"
    if times and intent != "waive" and not first:
        return "was sent without a yes"
    (call,) = calls
    if (call["status"] == "done") != bool(times):
        return f"is on record as {call['status']}, and was sent {times} times"
    # A yes may go unused only where the person said so, or a write before it in its reply was in doubt.
    held_back = call["status"] == "skipped" and call["after_doubt"]
    if not (times or intent == "reject" or answers[-1:] == ["did not happen"] or held_back):
        return "had a yes, and was never sent"
    return None


def _record(inbox, thread):
    calls = inbox._store.calls.of_thread(thread)
    approvals = inbox._store.approvals.of_thread(thread)
    doubted = {approval.call for approval in approvals if approval.unknown}
    return [
        {
            "subject": call.args["subject"],
            "status": call.status,
            "after_doubt": any(
                c.id in doubted and c.created == call.created and c.position < call.position for c in calls
            ),
        }
        for call in calls
    ]
