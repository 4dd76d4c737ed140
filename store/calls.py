"""The record of calls, and the claim that lets a write start at most once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from handrail.store.database import Database
from handrail.store.sequence import next_sequence
from handrail.store.table import Table, filters, placeholders

CallStatus = Literal[
    "ready",  # needs no question
    "waiting",  # for a person
    "approved",  # has a yes that is not yet spent
    "running",
    "paused",  # its tool has called `interrupt()`
    "done",
    "error",
    "unknown",  # started, and nobody knows how it ended
    "invalid",
    "rejected",
    "answered",  # a person gave its result
    "skipped",
    "expired",  # nobody decided in time
    "not_happened",  # it was unknown, and a person says that it had no effect
]
Trust = Literal["trusted", "neutral", "untrusted"]
NOT_STARTED: tuple[CallStatus, ...] = ("ready", "waiting", "approved")
OPEN: tuple[CallStatus, ...] = (*NOT_STARTED, "paused")
_UNFINISHED_WRITE = "status IN ('approved', 'running') AND hosted = 0"


class SavedValue(TypedDict):
    data: Any
    serialized_as: NotRequired[str]
    """Where `data` is base64 from a checkpointer's serializer: the type that it named."""


@dataclass
class CallRecord:
    """A row as it was read. Change it through `Calls.move`. Frozen, a step's copies would cost twice as much."""

    thread: str
    id: str
    agent: str
    turn: str
    root: str
    """With `checkpoint` and `namespace`: the conversation, and where in the outermost graph the call was made."""
    checkpoint: str
    namespace: str
    created: float
    position: int
    tool: str
    args: dict[str, Any]
    """The validated arguments, which a person is shown."""
    given: dict[str, Any] | None = None
    """The arguments before the tool's validators changed them, if they did."""
    signature: str = ""
    """A hash that is equal for calls that do the same thing."""
    proposed: str = ""
    """The signature before any edit."""
    repairs: list[str] = field(default_factory=list)
    risk: str = "read"
    source: str = ""
    shape: str = ""
    """With `source`: which function the tool is, and how it was declared, when the call was reviewed."""
    basis: str = ""
    """The state that its preview was based on, from the tool's `effect`."""
    status: CallStatus = "ready"
    approval: str | None = None
    edited: bool = False
    doubtful: bool = False
    """Whether it is a write that may or may not have happened."""
    started: float | None = None
    seconds: float | None = None
    result: str | None = None
    """Kept for a call that must not run again. What a read returned is in the thread's messages alone."""
    output: SavedValue | None = None
    """The artifact and the `Command`s that came with that result."""
    answers: list[SavedValue] | None = None
    """The answers to the tool's `interrupt()` calls so far."""
    trust: Trust = "untrusted"
    """How far its result is trusted."""
    waiver: str | None = None
    """The name of the waiver that let it run without approval."""
    user: str | None = None
    told_in: str | None = None
    """The step that passed its result on, where a checkpointer can go back to before that."""
    hosted: bool = False
    """Whether a server or another checkpointer keeps its thread. One of ours may have the same id."""
    sequence: float = 0
    """Its position in the audit record. See `store.sequence`."""
    role: str | None = None
    needed: int = 1
    """With `role`: the approver rule that it falls under, also if it runs unasked."""
    parent: str | None = None
    """For a call of a sub-agent: the call within which that agent runs."""
    task: str | None = None
    """In a hosted thread: the graph's step that made the call, a space, and the task within that step."""

    def changed(self, **changes: Any) -> "CallRecord":
        return CallRecord(**vars(self) | changes)

    @property
    def is_sensitive(self) -> bool:
        """Whether it must not simply run again: it is a write, or it needed a yes."""
        return self.risk != "read" or self.approval is not None

    @property
    def lost_its_result(self) -> bool:
        """Whether it is a read that has run, so that only the thread's messages can hold its result."""
        return self.status in ("done", "error") and self.result is None


@dataclass(frozen=True)
class Precedents:
    """What the thread's earlier calls mean for a new one."""

    same_rejected: bool = False
    any_rejected: bool = False
    same_done: bool = False
    same_not_happened: bool = False
    in_doubt: bool = False


class Calls:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = Table(
            database, "handrail_calls", CallRecord, ("args", "given", "repairs", "result", "output", "answers")
        )

    def add(self, call: CallRecord) -> None:
        self._table.insert(call.changed(sequence=next_sequence(self._database)))

    def get(self, thread: str, ids: Sequence[str]) -> dict[str, CallRecord]:
        found = self._table.select(f"thread = ? AND id IN ({placeholders(ids)})", thread, *ids) if ids else []
        return {call.id: call for call in found}

    def of_thread(self, thread: str, turn: str | None = None) -> list[CallRecord]:
        return self._table.select("thread = ? AND turn = COALESCE(?, turn) ORDER BY sequence, position", thread, turn)

    def asked_or_waived(self, agent: str | None, thread: str | None) -> list[CallRecord]:
        where, values = filters(agent=agent, thread=thread)
        return self._table.select(
            f"{where} AND COALESCE(approval, waiver) IS NOT NULL ORDER BY sequence, position", *values
        )

    def move(self, call: CallRecord, **changes: Any) -> CallRecord | None:
        """Compare and swap: update a call, or return None if its status or approval has changed since it was read."""
        unchanged = "thread = ? AND id = ? AND status = ? AND COALESCE(approval, '') = ?"
        changed = self._table.update(changes, unchanged, call.thread, call.id, call.status, call.approval or "")
        return call.changed(**changes) if changed else None

    def claim(self, call: CallRecord) -> CallRecord | None:
        """Mark the call as running, which spends its approval. Of concurrent callers one wins, after a disk flush."""
        if call.status not in ("ready", "approved", "paused"):
            return None
        with self._database.transaction(call.thread, durable=True):
            reviewed: dict[str, Any] = {"risk": call.risk, "trust": call.trust, "waiver": call.waiver}
            reviewed |= {"role": call.role, "needed": call.needed}
            # `precedents` finds a tool's latest write by this time, so it has to rise even if the clock is set back.
            latest = self._latest("tool", call.tool, call.thread)
            started = max(self._database.now(), (latest.started or 0) + 1e-6 if latest else 0)
            return self.move(call, status="running", doubtful=True, started=started, **reviewed)

    def open_in(self, thread: str, parent: str | None = None) -> list[CallRecord]:
        where, values = filters(thread=thread, parent=parent)
        return self._table.select(f"{where} AND status IN ({placeholders(OPEN)}) ORDER BY sequence", *values, *OPEN)

    def running_within(self, call: CallRecord) -> list[CallRecord]:
        """Return the running calls of this call's sub-agents, at any depth."""
        running = "FROM handrail_calls WHERE thread = ? AND status = 'running' AND parent IS NOT NULL"
        if not self._database.query(f"SELECT 1 {running} LIMIT 1", [call.thread]):  # as after nearly every call
            return []
        rows = self._database.query(
            f"WITH RECURSIVE lineage(id, ancestor) AS (SELECT id, parent {running} UNION ALL "
            "SELECT lineage.id, parent FROM lineage JOIN handrail_calls c ON thread = ? AND c.id = ancestor) "
            "SELECT id FROM lineage WHERE ancestor = ?",
            [call.thread, call.thread, call.id],
        )
        return [each for each in self.get(call.thread, [id for (id,) in rows]).values() if each.status == "running"]

    def close_open(
        self,
        thread: str,
        agent: str,
        root: str,
        checkpoint: str,
        namespace: str,
        parent: str | None = None,
        keep: Sequence[str] = (),
    ) -> int:
        """Close a conversation's open calls, except those of a graph that runs around or beside this namespace.

        The open calls of their sub-agents close with them. Those with an id in `keep` stay open.
        """
        is_open = f"thread = ? AND status IN ({placeholders(OPEN)})"
        close = (
            "UPDATE handrail_calls SET status = "
            "CASE WHEN doubtful = 1 OR (started IS NOT NULL AND risk <> 'read') THEN 'unknown' ELSE 'skipped' END "
            f"WHERE {is_open} AND "
        )
        closed = self._database.change(
            f"{close} agent = ? AND root = ? AND COALESCE(parent, '') = ? AND id NOT IN ({placeholders(['', *keep])}) "
            "AND (namespace = ? OR (checkpoint <> ? AND namespace <> substr(?, 1, length(namespace))))",
            [thread, *OPEN, agent, root, parent or "", "", *keep, namespace, checkpoint, namespace],
        )
        of_closed = "parent IN (SELECT id FROM handrail_calls WHERE thread = ? AND status IN ('skipped', 'unknown'))"
        while closed and self._database.change(close + of_closed, [thread, *OPEN, thread]):
            pass
        # A call whose sub-agent has written something is not one that never ran.
        partly_done = (
            "UPDATE handrail_calls SET status = 'unknown' WHERE thread = ? AND status = 'skipped' AND id IN "
            "(SELECT parent FROM handrail_calls WHERE thread = ? "
            "AND (status = 'unknown' OR (started IS NOT NULL AND risk <> 'read')))"
        )
        while closed and self._database.change(partly_done, [thread, thread]):
            pass
        return closed

    def latest_turn(self, thread: str) -> str | None:
        rows = self._database.query("SELECT turn, sequence FROM handrail_calls WHERE thread = ?", [thread])
        return max(rows, key=lambda row: row[1])[0] if rows else None

    def tools_with_results(self, thread: str) -> list[tuple[str, Trust]]:
        sql = "SELECT DISTINCT tool, trust FROM handrail_calls WHERE thread = ? AND status IN ('done', 'error')"
        return self._database.query(sql, [thread])

    def has_unfinished_write(self, thread: str) -> bool:
        """Whether an `Agent`'s thread has a call that is approved but not started, or started without an outcome."""
        return bool(self._table.first(f"thread = ? AND {_UNFINISHED_WRITE}", thread))

    def threads_with_unfinished_write(self, agent: str | None) -> list[str]:
        sql = f"SELECT DISTINCT thread FROM handrail_calls WHERE {_UNFINISHED_WRITE} AND agent = COALESCE(?, agent)"
        return [thread for (thread,) in self._database.query(sql, [agent])]

    def stateful_arguments(self, thread: str, root: str | None) -> list[tuple[str, str]]:
        """Return the id and JSON arguments of each write and trusted read that has started."""
        return self._database.query(
            "SELECT id, args FROM handrail_calls WHERE thread = ? AND root = COALESCE(?, root) "
            "AND started IS NOT NULL AND (risk <> 'read' OR trust = 'trusted')",
            [thread, root],
        )

    def precedents(self, call: CallRecord) -> Precedents:
        rejected = self._table.select("thread = ? AND status = 'rejected' AND turn = ?", call.thread, call.turn)
        of_tool = self._latest("tool", call.tool, call.thread)
        same = [self._latest(column, call.signature, call.thread) for column in ("signature", "proposed")]
        in_turn = {other.status for other in same if other and other.turn == call.turn}
        return Precedents(
            same_rejected=any(call.signature in (other.signature, other.proposed) for other in rejected),
            any_rejected=bool(rejected),
            same_done="done" in in_turn,
            same_not_happened="not_happened" in in_turn,
            in_doubt=any(other and other.doubtful for other in (of_tool, *same)),
        )

    def _latest(self, column: str, value: str, thread: str) -> CallRecord | None:
        """Return the call with this value that started last."""
        where = f"thread = ? AND {column} = ? AND started IS NOT NULL ORDER BY started DESC"
        return self._table.first(where, thread, value)
