"""`create_agent` with Handrail's gate in place of LangChain's approval middleware."""

from pathlib import Path
from typing import Any

from work import Desk

from contenders import with_create_agent
from handrail import Gate, tool


class Contender(with_create_agent.Contender):
    def _guarded(self, desk: Desk, store: Path) -> tuple[list[Any], Any]:
        tools = [*(tool(read, risk="read") for read in desk.reads()), tool(desk.write(), risk="write")]
        return [], Gate(tools, store=store.with_suffix(".gate")).middleware()
