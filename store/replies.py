"""A reply whose calls are on record, until a checkpoint holds it.

Its questions are in the inbox a moment before that checkpoint. If the run dies in between, the model
node takes the reply from here, so that a yes to one of them is not lost.
"""

from handrail.store.database import Database


class Replies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def keep(self, thread: str, task: str, body: str) -> None:
        sql = "INSERT INTO handrail_replies VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self._database.change(sql, [thread, task, body])

    def find(self, thread: str, task: str) -> str | None:
        rows = self._database.query("SELECT body FROM handrail_replies WHERE thread = ? AND task = ?", [thread, task])
        return rows[0][0] if rows else None

    def forget(self, thread: str) -> None:
        self._database.change("DELETE FROM handrail_replies WHERE thread = ?", [thread])
