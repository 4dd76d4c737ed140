"""The OpenAI Agents SDK on Chat Completions, with its SQLite session."""

from contextlib import closing
from pathlib import Path

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from work import PROMPT, Desk

set_tracing_disabled(True)


class Contender:
    def __init__(self, desk: Desk, store: Path) -> None:
        self._store, self._turns = store, desk.work.steps + 1
        self._agent = Agent(
            name="clerk",
            instructions=PROMPT,
            model=OpenAIChatCompletionsModel("scripted", AsyncOpenAI()),
            tools=[*map(function_tool, desk.reads()), function_tool(desk.write(), needs_approval=True)],
        )

    def run(self, message: str, thread: str) -> str:
        with closing(SQLiteSession(thread, self._store)) as session:
            return str(Runner.run_sync(self._agent, message, session=session, max_turns=self._turns).final_output)

    async def arun(self, message: str, thread: str) -> str:
        with closing(SQLiteSession(thread, self._store)) as session:
            return str((await Runner.run(self._agent, message, session=session, max_turns=self._turns)).final_output)
