"""LangChain's `create_agent`, with its approval middleware and its SQLite checkpointer."""

import sqlite3
from pathlib import Path
from typing import Any

import aiosqlite
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from work import PROMPT, SENSITIVE, Desk


class Contender:
    state: Any = None

    def __init__(self, desk: Desk, store: Path) -> None:
        tools, middleware = self._guarded(desk, store)
        self._agent = create_agent(
            "openai:scripted",
            tools,
            system_prompt=PROMPT,
            middleware=[middleware],
            checkpointer=saver(desk, store),
            state_schema=self.state,
        )

    def _guarded(self, desk: Desk, store: Path) -> tuple[list[Any], Any]:
        return [*desk.reads(), desk.write()], HumanInTheLoopMiddleware({SENSITIVE: True})

    def run(self, message: str, thread: str) -> str:
        input, config = _input(message, thread)
        while "__interrupt__" in (state := self._agent.invoke(input, config)):
            input = Command(resume={"decisions": [{"type": "approve"}]})
        return str(state["messages"][-1].text)

    async def arun(self, message: str, thread: str) -> str:
        return str((await self._agent.ainvoke(*_input(message, thread)))["messages"][-1].text)


def saver(desk: Desk, store: Path) -> Any:
    if desk.work.is_async:
        return AsyncSqliteSaver(aiosqlite.connect(store))
    return SqliteSaver(sqlite3.connect(store, check_same_thread=False))


def _input(message: str, thread: str) -> tuple[Any, Any]:
    return {"messages": [{"role": "user", "content": message}]}, {"configurable": {"thread_id": thread}}
