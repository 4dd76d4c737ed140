"""The interface of a database backend, and the limits and error messages that the backends share."""

from dataclasses import dataclass, field
from typing import Protocol

from handrail.base.errors import ToolError
from handrail.base.text import clip
from handrail.tools.builtin.sql.cascades import Cascade
from handrail.tools.builtin.sql.rows import Rows
from handrail.tools.builtin.sql.schema import Table
from handrail.tools.builtin.sql.statements import Statement

QUERY_SECONDS = 20.0
CHANGE_SECONDS = 120.0
LOCK_SECONDS = 5.0
OWN_STORE_ERROR = "This database holds Handrail's own store, which no tool may touch. Name another one."
READ_ONLY_ERROR = "query_database only reads. Use change_database for a change."


class UnknownName(ToolError):
    """The database knows no such table or column."""


@dataclass(frozen=True)
class SchemaInfo:
    """A database's identity and tables, and any warning for the approver."""

    identity: str
    """Changes if the same URL comes to point at another database."""
    tables: list[Table]
    cascades: list[Cascade]
    warning: str = ""


@dataclass(frozen=True)
class ChangeResult:
    counts: list[int | None]
    """The number of affected rows for each statement, or None if it has no such count."""
    returned: Rows = field(default_factory=Rows)
    """The rows of the last statement that returns any."""


class Database(Protocol):
    dialect: str
    title: str
    name: str
    """The name to display, without the password."""

    def inspect(self, planned: list[Statement]) -> SchemaInfo:
        """Read the schema, and check the names in the planned statements without running them."""

    def query(self, statement: Statement) -> Rows: ...

    def change(self, statements: list[Statement]) -> ChangeResult:
        """Run the statements in one transaction. A `ToolError` means that nothing was changed."""


def format_error(message: str, number: int | None = None) -> str:
    """Format a database's error message. `number` says which of several statements failed."""
    return (f"Statement {number} failed: " if number else "") + clip(message.strip().rstrip("."), 600) + "."


def timeout_message(seconds: float) -> str:
    return f"It was stopped after {seconds:g} seconds. Narrow it with WHERE or LIMIT, and check the joins"
