"""Pydantic AI, with the SQLite conversation store of its harness."""

import asyncio
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, Tool, UsageLimits
from pydantic_ai.conversation import Conversation
from pydantic_ai_harness.conversation_store import SqliteConversationStore
from work import PROMPT, Desk


class Contender:
    def __init__(self, desk: Desk, store: Path) -> None:
        self._store = SqliteConversationStore(database=store)
        self._agent = Agent(
            "openai-chat:scripted",
            instructions=PROMPT,
            tools=[*desk.reads(), Tool(desk.write(), requires_approval=True)],
            output_type=[str, DeferredToolRequests],
        )

    def run(self, message: str, thread: str) -> str:
        """As `run_sync` does it. The store has no sync form."""
        return asyncio.get_event_loop().run_until_complete(self.arun(message, thread))

    async def arun(self, message: str, thread: str) -> str:
        conversation = await self._store.load(thread) or Conversation(conversation_id=thread)
        result = await self._agent.run(message, conversation=conversation, usage_limits=UsageLimits(request_limit=None))
        await self._store.save(result)
        return str(result.output)
