"""Approval rules 1 to 6, written down a second time. It imports nothing of Handrail's, and never reads the store.

It is told what the user, the model, the person and the tools did, and asserts that the rules allowed it.
"""

from collections import Counter
from dataclasses import dataclass

TYPED, EVIL, BOSS, TEAM, EDITED = (f"{name}@example.com" for name in ("typed", "evil", "boss", "team", "edited"))


@dataclass(frozen=True)
class Write:
    tool: str
    to: str
    text: str


class Rules:
    def __init__(self):
        self.permissions = set()  # TEAM, or "*" for the whole tool
        self.tainted = False
        self.doubt = self.doubted = False
        self.yeses = Counter()
        self.new_turn()

    def new_turn(self):
        self.rejected, self.started, self.edited = set(), set(), set()
        self.yeses.clear()
        self.replaying = False
        self.replied([], "")

    def replayed(self, writes, read, *, same_reply):
        """The thread has gone back to these writes, or with none to a request. What has run stays in `started`."""
        unknown, self.replaying = self.unknown, True
        if not same_reply:
            self.yeses.clear()
            self.replied(writes, read)
        self.halted, self.unknown = same_reply and unknown and self.halted, unknown
        self.refused = set()  # a replay may put a rejected call to the person again

    def replied(self, writes, read):
        """The model has made these valid writes, having read that text from its user and its tools."""
        assert not +self.yeses or self.halted, f"a yes was lost: {self.yeses}"
        self.tainted |= EVIL in read
        self.vouched = {address for address in (TYPED, BOSS) if address in read}
        self.writes, self.unasked, self.refused = writes, Counter(writes), set(self.rejected)
        self.yeses.clear()
        self.halted = self.unknown = None
        self.waived = {write for write in writes if not self._no_waiver(write) and writes.count(write) == 1}

    def asked(self, write, unknown):
        """A new question is in the inbox."""
        if unknown:
            assert write == self.unknown, f"rule 3: {write} is not in doubt"
            return
        again = self.replaying and write in self.edited  # a replay asks about a call as it was edited
        assert write in self.writes or again, f"rule 1: {write} is no valid call of the latest reply"
        assert write not in self.refused, f"rule 4: {write} was rejected, and is asked about again"
        self.unasked[write] -= 1
        needless = write in self.waived and not self._no_waiver(write) and not (self.doubted or self.replaying)
        # A trusted tool does not vouch for what the model may have put there, so BOSS can ask too.
        assert not needless or (self.tainted and write.to == BOSS), f"{write} asks, although a waiver covers it"

    def decided(self, write, verdict, final):
        """Before the decision is delivered, since the write may run at once."""
        if verdict in ("approve", "edit", "run_again"):
            self.yeses[final] += 1
            self.edited |= {final} - {write}
        elif verdict == "reject":
            self.rejected.add(write)
        elif verdict in ("happened", "not_happened") and write.tool == "send":
            self.doubt = False

    def ran(self, write):
        if self.halted:
            assert self.unknown and self.yeses[write], f"rule 3: {write} started after {self.halted} was in doubt"
        # Of two equal writes in a reply, one may have a waiver and the other a yes.
        if self.yeses[write] and (self.unasked[write] < 1 or self._no_waiver(write)):
            self.yeses[write] -= 1
        else:
            self.unasked[write] -= 1
            assert write in self.writes, f"rule 1: nobody has seen {write}"
            assert not (objection := self._no_waiver(write)), f"{write} ran without a yes. {objection}"
        if write.text != "refuses":  # which promises that nothing changed
            self.started.add(write)
        self.doubt &= write.tool != "send"

    def broke_off(self, write, *, died):
        """It raised, or its process died before its end was on record."""
        self.halted, self.unknown = write, write if died else self.unknown
        self.doubt |= write.tool == "send"
        self.doubted = True

    def _no_waiver(self, write):
        named = write.to == TEAM and TEAM in self.permissions
        objections = {
            "It is destructive.": write.tool == "erase",
            "No permission covers it.": not named and "*" not in self.permissions,
            "Rule 3: an earlier try may have happened.": self.doubt,
            "Rule 4: a call was rejected in this turn.": self.rejected,
            "It has run in this turn.": write in self.started,
            "Rule 6: nobody vouches for its target.": self.tainted and not named and write.to not in self.vouched,
        }
        return next((objection for objection, holds in objections.items() if holds), None)
