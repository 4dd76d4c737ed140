"""LangChain's `create_agent`, with its approval middleware and its SQLite checkpointer."""

import sqlite3
from pathlib import Path
from typing import Any

import aiosqlite
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from work import PROMPT, SENSITIVE, Desk, refund


class Contender:
    state: Any = None

    def __init__(self, desk: Desk, store: Path) -> None:
        self._agent = create_agent(
            "openai:scripted",
            [*desk.reads(), refund],
            system_prompt=PROMPT,
            middleware=[HumanInTheLoopMiddleware({SENSITIVE: True})],
            checkpointer=saver(desk, store),
            state_schema=self.state,
        )

    def run(self, message: str, thread: str) -> str:
        return str(self._agent.invoke(*_input(message, thread))["messages"][-1].text)

    async def arun(self, message: str, thread: str) -> str:
        return str((await self._agent.ainvoke(*_input(message, thread)))["messages"][-1].text)


def saver(desk: Desk, store: Path) -> Any:
    if desk.work.is_async:
        return AsyncSqliteSaver(aiosqlite.connect(store))
    return SqliteSaver(sqlite3.connect(store, check_same_thread=False))


def _input(message: str, thread: str) -> tuple[Any, Any]:
    return {"messages": [{"role": "user", "content": message}]}, {"configurable": {"thread_id": thread}}
