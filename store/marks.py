"""Flags on a conversation that have to outlive its messages, such as that it has held untrusted text.

Those of the kind `usage` hold what the runs inside its tools have used: see `graph/budget.py`. For `stop`
and `always`, see `history.py`. A `requester` has sent the thread a message from the command line.
"""

from typing import Literal

from handrail.store.database import Database

Kind = Literal["untrusted", "private", "deleted", "identity", "usage", "stop", "always", "requester"]


class Marks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, thread: str, root: str, kind: Kind, note: str) -> None:
        """Set a flag. If it is set already, its first note stays."""
        sql = "INSERT INTO handrail_marks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._database.change(sql, [thread, root, kind, note])

    def notes(self, thread: str, kind: Kind, under: str | None) -> list[str]:
        """Return the notes of one kind: all, or those whose root begins with `under` and a slash."""
        sql, values = "SELECT note FROM handrail_marks WHERE thread = ? AND kind = ?", [thread, kind]
        if under is not None:
            sql, values = f"{sql} AND root > ? AND root < ?", [*values, f"{under}/", f"{under}0"]
        return [note for (note,) in self._database.query(sql, values)]

    def find(self, thread: str, root: str | None, kind: Kind) -> str | None:
        """Return a flag's note. Without a root, search every conversation that has used this thread's id."""
        sql = "SELECT note FROM handrail_marks WHERE thread = ? AND kind = ? AND root = COALESCE(?, root) LIMIT 1"
        rows = self._database.query(sql, [thread, kind, root])
        return rows[0][0] if rows else None
