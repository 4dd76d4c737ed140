"""Agno, with its SQLite database."""

from pathlib import Path

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.tools import tool
from work import PROMPT, Desk


class Contender:
    def __init__(self, desk: Desk, store: Path) -> None:
        self._agent = Agent(
            model=OpenAIChat(id="scripted"),
            instructions=PROMPT,
            tools=[*desk.reads(), tool(requires_confirmation=True)(desk.write())],
            db=SqliteDb(db_file=str(store)),  # with 200 runs at once, AsyncSqliteDb can time out and lose some
            add_history_to_context=True,
            telemetry=False,
        )

    def run(self, message: str, thread: str) -> str:
        return str(self._agent.run(message, session_id=thread).content)

    async def arun(self, message: str, thread: str) -> str:
        return str((await self._agent.arun(message, session_id=thread)).content)
