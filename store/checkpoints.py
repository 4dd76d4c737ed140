"""The checkpointer behind `Agent`: the latest state of each thread, as JSON, with each message stored once."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from handrail.base.background import off_loop
from handrail.base.errors import ThreadBusy
from handrail.base.memo import Memo
from handrail.base.notes import origin_of
from handrail.store.database import Database
from handrail.store.messages import MessageCache, encode

_MESSAGES = "SELECT number, body FROM handrail_messages WHERE thread = ? AND number >= ?"
_NEXT_NUMBER = "SELECT COALESCE(MAX(number), 0) + 1 FROM handrail_messages WHERE thread = ?"


class Checkpoints(BaseCheckpointSaver[int]):
    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self._numbers: Memo[tuple[str, int]] = Memo()
        self._cache = MessageCache()
        self._skipped: dict[str, tuple[str, str | None]] = {}
        self._extra_changes: dict[str, Callable[[], object]] = {}

    @contextmanager
    def with_next_checkpoint(self, thread: str, change: Callable[[], object]) -> Iterator[None]:
        """Make `change` in one transaction with the thread's next checkpoint, so that a kill leaves both or neither."""
        self._extra_changes[thread] = change
        try:
            yield
        finally:
            self._extra_changes.pop(thread, None)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._load(config["configurable"]["thread_id"], ())

    def _load(self, thread: str, cached: Sequence[BaseMessage] | None) -> CheckpointTuple | None:
        rows = self._database.query("SELECT body, metadata FROM handrail_checkpoints WHERE thread = ?", [thread])
        if not rows:
            return None
        with self._database.decoding():
            checkpoint, metadata = map(json.loads, rows[0])
            values = checkpoint["channel_values"]
            values["messages"] = [] if cached is None else self._messages(thread, values["messages"], cached)
        return CheckpointTuple(_config(thread, checkpoint["id"]), checkpoint, metadata, None, [])

    def _messages(self, thread: str, ranges: list[list[int]], cached: Sequence[BaseMessage]) -> list[BaseMessage]:
        numbered = zip(self._numbers.get_each(cached), cached, strict=True)
        messages = {known[1]: message for known, message in numbered if known and known[0] == thread}
        numbers = [number for first, last in ranges for number in range(first, last + 1)]
        if missing := set(numbers) - messages.keys():
            bodies = dict(self._database.query(_MESSAGES, [thread, min(missing)]))
            messages |= zip(missing, self._cache.decode(thread, [bodies[number] for number in missing]), strict=True)
            for number in missing:
                self._numbers.put(messages[number], (thread, number))
        return [messages[number] for number in numbers]

    def without_messages(self, thread: str) -> tuple[dict[str, Any], bool]:
        """As `state`, but it reads none of the messages."""
        return self.state(thread, None)

    def state(self, thread: str, cached: Sequence[BaseMessage] | None = ()) -> tuple[dict[str, Any], bool]:
        """Return a thread's state, and whether a node is still to run. `cached` messages are not read again."""
        saved = self._load(thread, cached)
        values = saved.checkpoint["channel_values"] if saved else {}
        return values, any(name.startswith("branch:to:") for name in values)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, parent = config["configurable"]["thread_id"], config["configurable"].get("checkpoint_id")
        # Until it has reached the state, a moment later, input is not yet a message: the next input would replace it.
        if metadata.get("source") == "input":
            self._skipped[thread] = (checkpoint["id"], parent)
            return _config(thread, checkpoint["id"])
        if (skipped := self._skipped.pop(thread, None)) and skipped[0] == parent:
            parent = skipped[1]
        values = checkpoint["channel_values"]
        added: dict[int, tuple[BaseMessage, int]] = {}
        with self._database.transaction(thread):
            if change := self._extra_changes.pop(thread, None):
                change()
            channels = values | {"messages": self._ranges(thread, values.get("messages", []), added)}
            body = json.dumps({**checkpoint, "channel_values": channels})
            # A runner that has lost its lease must not overwrite the one that took over.
            if not self._database.change(
                "INSERT INTO handrail_checkpoints VALUES (?, ?, ?, ?) ON CONFLICT (thread) DO UPDATE "
                "SET id = excluded.id, body = excluded.body, metadata = excluded.metadata "
                "WHERE handrail_checkpoints.id = ?",
                [thread, checkpoint["id"], body, json.dumps(metadata), parent],
            ):
                raise ThreadBusy(f"Thread {thread} went on elsewhere. Read it again with get().")
        for message, number in added.values():
            self._numbers.put(message, (thread, number))
        return _config(thread, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """There is nothing to keep between checkpoints.

        A step is one node, which can safely run again, and questions and decisions have their own table.
        """

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await off_loop(partial(self.get_tuple, config))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        put = partial(self.put, config, checkpoint, metadata, new_versions)
        return put() if metadata.get("source") == "input" else await off_loop(put)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """See `put_writes`."""

    def _ranges(
        self, thread: str, messages: list[BaseMessage], added: dict[int, tuple[BaseMessage, int]]
    ) -> list[list[int]]:
        """Store the new messages, and return the numbers of all as [first, last] ranges."""
        ranges: list[list[int]] = []
        last, free = -1, None
        for message, known in zip(messages, self._numbers.get_each(messages), strict=True):
            if known and known[0] == thread:
                number = known[1]
            elif id(message) in added:
                number = added[id(message)][1]
            else:
                free = free or self._database.query(_NEXT_NUMBER, [thread])[0][0]
                number, free = free, free + 1
                self._append(thread, number, message)
                added[id(message)] = (message, number)
            if number != last + 1:
                ranges.append([number, number])
            ranges[-1][1] = last = number
        return ranges

    def _append(self, thread: str, number: int, message: BaseMessage) -> None:
        row = [thread, number, origin_of(message), encode(message)]
        self._database.change("INSERT INTO handrail_messages VALUES (?, ?, ?, ?)", row)


def _config(thread: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": "", "checkpoint_id": id}}
