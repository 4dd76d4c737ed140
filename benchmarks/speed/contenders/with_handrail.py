"""Handrail with its SQLite store and its defaults, except that it sends all tools as the others do."""

from pathlib import Path

from work import PROMPT, Desk

from handrail import Agent, tool


class Contender:
    def __init__(self, desk: Desk, store: Path) -> None:
        tools = [*(tool(read, risk="read") for read in desk.reads()), tool(desk.write(), risk="write")]
        limits = {"max_steps": desk.work.steps + 1, "max_tools": None}
        self._agent = Agent("openai:scripted", tools, prompt=PROMPT, store=store, on_approval=lambda _: True, **limits)

    def run(self, message: str, thread: str) -> str:
        run = self._agent.run(message, thread=thread)
        return run.error or run.text

    async def arun(self, message: str, thread: str) -> str:
        run = await self._agent.arun(message, thread=thread)
        return run.error or run.text
