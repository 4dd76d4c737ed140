"""The standing permissions that people gave by answering "always"."""

from dataclasses import dataclass
from typing import Any

from handrail.store.database import Database
from handrail.store.table import Table


@dataclass(frozen=True)
class Remembered:
    agent: str
    user: str
    tool: str
    source: str
    approval: str
    targets: dict[str, list[Any]]


class Permissions:
    def __init__(self, database: Database) -> None:
        self._table = Table(database, "handrail_permissions", Remembered, ("targets",))

    def add(self, permission: Remembered) -> None:
        self._table.insert(permission)

    def matching(self, agent: str, user: str | None, tool: str, source: str) -> list[Remembered]:
        where = 'agent = ? AND "user" = ? AND tool = ? AND source = ?'
        return self._table.select(where, agent, user or "", tool, source)

    def of_agent(self, agent: str) -> list[Remembered]:
        return self._table.select("agent = ? ORDER BY tool", agent)

    def forget(self, agent: str, tool: str) -> int:
        return self._table.delete("agent = ? AND tool = ?", agent, tool)
