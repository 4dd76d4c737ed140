"""What each capped tool has done unasked. It is kept apart from the calls, so deleting a thread frees nothing."""

import hashlib

from handrail.store.calls import CallRecord
from handrail.store.database import Database

_OF_TOOL = "FROM handrail_spending WHERE agent = ? AND tool = ?"


class Spending:
    """Amounts are whole numbers, so that their sums are exact.

    Each row holds a running total, so the sum over a period takes its first and last row, and those that were refunded.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def total(self, agent: str, call: CallRecord, seconds: float) -> int:
        """Sum what the call's tool has spent in the last `seconds`."""
        query, period = self._database.query, [agent, call.tool, self._database.now() - seconds]
        # In this order, a row that another process adds or refunds meanwhile can only make the sum larger.
        refunded = query(f"SELECT amount {_OF_TOOL} AND spent > ? AND refunded = 1", period)
        if not (first := query(f"SELECT earlier {_OF_TOOL} AND spent > ? ORDER BY spent, number LIMIT 1", period)):
            return 0
        return self._latest(agent, call)[1] - int(first[0][0]) - sum(int(amount) for (amount,) in refunded)

    def add(self, agent: str, call: CallRecord, amount: int, cap: int, seconds: float) -> bool:
        """Count the call if it fits under the cap. Do so in the transaction that claims it.

        The rows of a tool are numbered. Of two threads that have seen the same rows, one loses the next number and
        looks again.
        """
        insert = "INSERT INTO handrail_spending VALUES (?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING"
        while True:
            number, earlier, spent = self._latest(agent, call)
            if self.total(agent, call, seconds) + amount > cap:
                return False
            spent = max(spent, self._database.now())  # the rows stay in order of time, even if the clock is set back
            if self._database.change(insert, [agent, call.tool, number + 1, _key(call), amount, spent, str(earlier)]):
                return True

    def refund(self, call: CallRecord) -> None:
        """Stop counting a call that is known to have had no effect."""
        if call.waiver:
            self._database.change("UPDATE handrail_spending SET refunded = 1 WHERE call = ?", [_key(call)])

    def _latest(self, agent: str, call: CallRecord) -> tuple[int, int, float]:
        """Return the number of the tool's latest row, the running total after it, and its time."""
        sql = f"SELECT number, earlier, amount, spent {_OF_TOOL} ORDER BY number DESC LIMIT 1"
        number, earlier, amount, spent = next(iter(self._database.query(sql, [agent, call.tool])), (0, 0, 0, 0))
        return number, int(earlier) + amount, spent


def _key(call: CallRecord) -> str:
    """A thread's id can be a person's address, which must not outlive the thread."""
    return hashlib.sha256(f"{call.thread} {call.id} {call.created}".encode()).hexdigest()[:32]
