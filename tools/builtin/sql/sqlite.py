"""The SQLite backend. The SQL runs in a child process, `sqlite_worker`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

from handrail.base.errors import NeedsUser, ToolError
from handrail.base.own_files import APPLICATION_ID
from handrail.tools.builtin.sql import database
from handrail.tools.builtin.sql.cascades import Cascade
from handrail.tools.builtin.sql.database import (
    OWN_STORE_ERROR,
    READ_ONLY_ERROR,
    ChangeResult,
    SchemaInfo,
    UnknownName,
    format_error,
    timeout_message,
)
from handrail.tools.builtin.sql.rows import MAX_ROWS, Rows, fetched_length
from handrail.tools.builtin.sql.schema import group_tables
from handrail.tools.builtin.sql.sqlite_worker import Job
from handrail.tools.builtin.sql.statements import Statement

_WORKER = Path(__file__).with_name("sqlite_worker.py")
_UNKNOWN_NAME = re.compile(r"no such (table|column)|has no column|ambiguous column|values were supplied")
_OTHER_DIALECT = re.compile(r"\b(ilike|extract|interval|top)\b|::", re.IGNORECASE)
_TOO_LARGE = "It needs too much memory. Select fewer or smaller values"


class SQLite:
    dialect, title = "sqlite", "SQLite"

    def __init__(self, url: str) -> None:
        location, _, query = url.partition("://")[2].partition("?")  # `urlsplit` would cut a file's name at a #
        file, options = unquote(location.partition("/")[2]).removeprefix("file:"), parse_qs(query)
        if file in ("", ":memory:") or "memory" in options.get("mode", []):
            raise NeedsUser("HANDRAIL_DATABASE_URL names no file. Give one, as in sqlite:///shop.db.")
        self._path = Path(os.path.realpath(file))
        self._read_only = "ro" in options.get("mode", []) or "immutable" in options
        self.name = str(self._path)
        if not self._path.is_file():
            raise NeedsUser(f"There is no database file {self.name}. Correct HANDRAIL_DATABASE_URL.")

    def inspect(self, planned: list[Statement]) -> SchemaInfo:
        reply = self._run_worker("inspect", planned, database.QUERY_SECONDS)
        cascades = [Cascade(*row) for row in reply["cascades"]]
        return SchemaInfo(str(self._path.stat().st_ino), group_tables(reply["columns"]), cascades)

    def query(self, statement: Statement) -> Rows:
        return Rows(**self._run_worker("query", [statement], database.QUERY_SECONDS))

    def change(self, statements: list[Statement]) -> ChangeResult:
        if self._read_only:
            raise ToolError("HANDRAIL_DATABASE_URL opens this database read-only.")
        reply = self._run_worker("change", statements, database.CHANGE_SECONDS)
        return ChangeResult(reply["counts"], Rows(**reply["returned"]))

    def _run_worker(self, task: str, statements: list[Statement], seconds: float) -> Any:
        job: Job = {
            "task": task,
            "uri": f"{self._path.as_uri()}?mode={'rw' if task == 'change' else 'ro'}",  # neither creates a file
            "statements": [(statement.text, statement.backticked()) for statement in statements],
            "store_id": int.from_bytes(APPLICATION_ID),
            "seconds": seconds,
            "lock_seconds": database.LOCK_SECONDS,
            "max_rows": MAX_ROWS + 1,
            "max_cell_chars": fetched_length(),
        }
        # A change runs in its own process session, so that Ctrl-C does not kill a write that has started.
        command, given = [sys.executable, "-IS", str(_WORKER)], json.dumps(job).encode()
        done = subprocess.run(command, input=given, capture_output=True, start_new_session=task == "change")
        if done.returncode:
            if task != "change" and done.stderr.startswith(b"Timeout"):
                raise ToolError(format_error(timeout_message(seconds)))
            raise RuntimeError(f"SQLite's process ended with code {done.returncode} before it answered")
        reply = json.loads(done.stdout)
        if "error" in reply:
            raise self._translate_error(reply, task, statements, seconds)
        return reply

    def _translate_error(self, reply: Any, task: str, statements: list[Statement], seconds: float) -> Exception:
        kind, message = reply["error"], reply.get("message", "")
        if kind == "store":
            return NeedsUser(OWN_STORE_ERROR)
        if reply["committing"] and not kind.startswith(("SQLITE_CONSTRAINT", "SQLITE_BUSY")):
            return RuntimeError(f"SQLite failed while it saved the change: {message}")
        if kind == "SQLITE_READONLY" and task == "query":
            return ToolError(READ_ONLY_ERROR)
        messages = {
            "SQLITE_INTERRUPT": timeout_message(seconds),
            "SQLITE_NOMEM": _TOO_LARGE,
            "SQLITE_TOOBIG": _TOO_LARGE,
            "SQLITE_BUSY": "Another program has locked the database. Try again later",
            "SQLITE_NOTADB": f"{self.name} is not a SQLite database, or is encrypted",
        }
        if message == "incomplete input":  # a model takes that to mean the user's request
            message = "syntax error at the end of the SQL"
        text = format_error(messages.get(kind, message), reply["number"] if statements[1:] else None)
        if "no such column" in message and any(f'"{message.partition(": ")[2]}"' in s.text for s in statements):
            text += " Text goes in 'single quotes'."
        foreign = any(_OTHER_DIALECT.search(statement.text) for statement in statements)
        if "no such function" in message or (foreign and re.search("syntax error|unrecognized token", message)):
            text += " This is SQLite: use strftime('%Y', day), date('now', '-7 days'), LIKE, LIMIT and CAST(x AS REAL)."
        # These are how other databases list their tables.
        asks_for_names = bool(statements) and statements[0].verb in ("show", "describe", "desc", ".")
        return UnknownName(text) if _UNKNOWN_NAME.search(message) or asks_for_names else ToolError(text)
