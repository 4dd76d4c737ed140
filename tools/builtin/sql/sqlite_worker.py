"""Runs SQL on a SQLite file, as a program of its own: a job as JSON on stdin, the reply on stdout.

SQLite's memory limit holds for a whole process, and a single long step cannot be interrupted.
It imports only the standard library, so that it starts in a few milliseconds.
"""

import faulthandler
import json
import sqlite3
import sys
import time
from typing import Any, TypedDict

_MAX_HEAP_BYTES = 512 * 2**20
_MAX_VALUE_BYTES = 128 * 2**20
_HARMLESS_PRAGMAS = {
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo", "foreign_key_list"),
    *("foreign_key_check", "integrity_check", "quick_check", "defer_foreign_keys"),
}
_READABLE_PRAGMAS = {"data_version", "user_version", "page_size", "page_count", "encoding", "foreign_keys"}
_CASCADING = """SELECT lower(k."table") FROM sqlite_master AS t, pragma_foreign_key_list(t.name) AS k
    WHERE t.type = 'table' AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT') AND lower(k."table") != lower(t.name)"""

_CASCADES = """WITH keys AS (
        SELECT t.name, k.* FROM sqlite_master AS t, pragma_foreign_key_list(t.name) AS k WHERE t.type = 'table')
    SELECT "table", 'delete', CASE on_delete WHEN 'CASCADE' THEN 'delete' ELSE 'update' END, name FROM keys
        WHERE on_delete NOT IN ('NO ACTION', 'RESTRICT')
    UNION SELECT "table", 'update', 'update', name FROM keys WHERE on_update NOT IN ('NO ACTION', 'RESTRICT')
    UNION SELECT tbl_name, '', 'trigger', name FROM sqlite_master WHERE type = 'trigger'"""


class Job(TypedDict):
    task: str
    uri: str
    statements: list[tuple[str, str]]
    """Each as written, and with its quoted names in backticks."""
    store_id: int
    seconds: float
    lock_seconds: float
    max_rows: int
    max_cell_chars: int


class Session:
    def __init__(self, job: Job) -> None:
        self.job, self.refusal, self.number, self.committing = job, "", 0, False
        self.cascading: set[str] = set()

    def run(self) -> dict[str, Any]:
        job, deadline = self.job, time.monotonic() + self.job["seconds"]
        self.connection = db = sqlite3.connect(job["uri"], uri=True, timeout=job["lock_seconds"], isolation_level=None)
        try:
            db.text_factory = lambda data: data.decode(errors="replace")
            db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
            db.execute(f"PRAGMA hard_heap_limit = {_MAX_HEAP_BYTES}")
            if db.execute("PRAGMA application_id").fetchone()[0] == job["store_id"]:
                return {"error": "store"}
            db.execute("PRAGMA foreign_keys = ON")
            db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            return {"inspect": self.inspect, "query": self.query, "change": self.change}[job["task"]]()
        finally:
            db.close()  # which rolls back

    def inspect(self) -> dict[str, Any]:
        columns = []
        tables = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
        for table, kind in self.connection.execute(tables).fetchall():
            if not table.startswith("sqlite_"):
                columns += [(self.quoted(table), kind, *column) for column in self.columns(table)]
        cascades = self.connection.execute(_CASCADES).fetchall()
        self.connection.set_authorizer(self.authorize)
        for self.number, (_, checked) in enumerate(self.job["statements"], 1):  # noqa: B020
            self.connection.execute(f"EXPLAIN {checked}")
        return {"columns": columns, "cascades": cascades}

    def columns(self, table: str) -> list[tuple[str, str]]:
        execute = self.connection.execute
        try:
            found = execute("SELECT name, type, pk FROM pragma_table_xinfo(?) WHERE hidden != 1", [table]).fetchall()
        except sqlite3.OperationalError:  # a view of a dropped table, or a table of an extension
            return []
        keys = execute('SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)', [table])
        links = {own: f" REFERENCES {other}" + (f"({to})" if to else "") for own, other, to in keys}
        return [(self.quoted(name), kind + " PRIMARY KEY" * bool(pk) + links.get(name, "")) for name, kind, pk in found]

    def quoted(self, name: str) -> str:
        """Quote a name if it needs it. A trial query decides, since `sqlite3` exposes no list of keywords."""
        try:
            if name.isidentifier() and self.connection.execute(f'SELECT {name} FROM (SELECT 7 AS "{name}")').fetchone():
                return name
        except sqlite3.OperationalError:
            pass
        return '"' + name.replace('"', '""') + '"'

    def query(self) -> dict[str, Any]:
        self.connection.execute("PRAGMA query_only = ON")  # `mode=ro` leaves temporary tables writable
        self.connection.set_authorizer(self.authorize)
        return self.rows(self.execute(*self.job["statements"][0]))

    def change(self) -> dict[str, Any]:
        db, counts, returned = self.connection, [], {}
        db.execute("BEGIN IMMEDIATE")
        db.set_authorizer(self.authorize)
        for self.number, (text, checked) in enumerate(self.job["statements"], 1):  # noqa: B020
            verb, before = text[:7].lower(), db.total_changes
            if verb.startswith("drop"):
                self.cascading = {name for (name,) in db.execute(_CASCADING)}
            cursor = self.execute(text, checked)
            if cursor.description:
                returned = self.rows(cursor)
                for _ in cursor:
                    pass
            if db.total_changes > before and not verb.startswith(("create", "drop", "alter")):
                counts.append(db.execute("SELECT changes()").fetchone()[0])
            else:
                counts.append(0 if verb.startswith(("insert", "update", "delete", "replace")) else None)
        db.set_authorizer(None)
        db.set_progress_handler(None, 0)
        self.number, self.committing = 0, True
        db.execute("COMMIT")
        return {"counts": counts, "returned": returned}

    def execute(self, text: str, checked: str) -> sqlite3.Cursor:
        if checked != text and not text.lower().startswith(("explain", "pragma", "create", "alter")):
            self.connection.execute(f"EXPLAIN {checked}")
        return self.connection.execute(text)

    def rows(self, cursor: sqlite3.Cursor) -> dict[str, Any]:
        rows: list[list[str | None]] = []
        while len(rows) < self.job["max_rows"] and (row := cursor.fetchone()):
            rows.append([self.cell(value) for value in row])
        return {"columns": [column[0] for column in cursor.description or ()], "rows": rows}

    def cell(self, value: object) -> str | None:
        if isinstance(value, bytes):
            return f"x'{value.hex()}'" if len(value) <= 32 else f"<{len(value)} bytes>"
        if isinstance(value, float):
            return f"{value:.15g}"  # as SQLite itself prints it, without the noise of binary fractions
        return None if value is None else str(value)[: self.job["max_cell_chars"]]

    def authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        """SQLite's authorizer callback. Denies whatever reaches outside the file or the transaction."""
        name = (first or "").lower()
        allowed_pragma = name in _HARMLESS_PRAGMAS or (name in _READABLE_PRAGMAS and second is None)
        if action == sqlite3.SQLITE_ATTACH:  # VACUUM INTO attaches too
            self.refusal = "No other database file can be reached"
        elif action == sqlite3.SQLITE_TRANSACTION:
            self.refusal = "Leave out BEGIN, COMMIT and ROLLBACK"
        elif action == sqlite3.SQLITE_FUNCTION and second in ("load_extension", "fts3_tokenizer"):
            self.refusal = f"{second} is not available"
        elif action == sqlite3.SQLITE_PRAGMA and not allowed_pragma:
            self.refusal = f"PRAGMA {name} is not available. Use describe_database to see the tables"
        elif action == sqlite3.SQLITE_DROP_TABLE and name in self.cascading:
            self.refusal = f"Dropping {first} would also change the tables that refer to it. Drop those first"
        else:
            return sqlite3.SQLITE_OK
        return sqlite3.SQLITE_DENY


def main() -> None:
    session = Session(json.loads(sys.stdin.buffer.read()))
    # Ends a step that cannot be interrupted, also where Handrail has died meanwhile.
    faulthandler.dump_traceback_later(session.job["seconds"] + session.job["lock_seconds"] + 1, exit=True)
    try:
        reply = session.run()
    except (sqlite3.Error, MemoryError) as error:
        kind = "SQLITE_NOMEM" if isinstance(error, MemoryError) else getattr(error, "sqlite_errorname", "")
        message = session.refusal or str(error)
        reply = {"error": kind, "message": message, "number": session.number, "committing": session.committing}
    sys.stdout.write(json.dumps(reply))


if __name__ == "__main__":
    main()
