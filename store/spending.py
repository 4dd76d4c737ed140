"""What each capped tool has done unasked. It is kept apart from the calls, so deleting a thread frees nothing."""

import hashlib

from handrail.store.calls import CallRecord
from handrail.store.database import Database


class Spending:
    """Amounts are whole numbers, so that their sums are exact."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def total(self, agent: str, call: CallRecord, seconds: float) -> int:
        """Sum what the call's tool has spent in the last `seconds`."""
        sql = "SELECT COALESCE(sum(amount), 0) FROM handrail_spending WHERE agent = ? AND tool = ? AND spent > ?"
        return int(self._database.query(sql, [agent, call.tool, self._database.now() - seconds])[0][0])

    def add(self, agent: str, call: CallRecord, amount: int, cap: int, seconds: float) -> bool:
        """Count the call if it fits under the cap. Do so in the transaction that claims it.

        The rows of a tool are numbered. Of two threads that have seen the same rows, one loses the next number and
        looks again.
        """
        latest = "SELECT COALESCE(max(number), 0) FROM handrail_spending WHERE agent = ? AND tool = ?"
        insert = "INSERT INTO handrail_spending VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        while True:
            number = self._database.query(latest, [agent, call.tool])[0][0] + 1
            if self.total(agent, call, seconds) + amount > cap:
                return False
            if self._database.change(insert, [agent, call.tool, number, _key(call), amount, self._database.now()]):
                return True

    def refund(self, call: CallRecord) -> None:
        """Stop counting a call that is known to have had no effect."""
        if call.waiver:
            self._database.change("UPDATE handrail_spending SET amount = 0 WHERE call = ?", [_key(call)])


def _key(call: CallRecord) -> str:
    """A thread's id can be a person's address, which must not outlive the thread."""
    return hashlib.sha256(f"{call.thread} {call.id} {call.created}".encode()).hexdigest()[:32]
