"""The record: who decided what and when, with which arguments, and what came of it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.store.calls import NOT_STARTED, CallRecord
from handrail.store.table import filters

_ONCE_DELETED: dict[str, str] = {"running": "unknown", **dict.fromkeys(NOT_STARTED, "skipped")}


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One approval with its decision, or one write that ran unasked."""

    asked: float
    decided: float | None
    agent: str
    thread: str
    user: str | None
    call: str
    approval: str | None = None
    tool: str
    reason: str | None = None
    decision: str
    """`open`, `approved`, `edited`, `rejected`, `answered`, `happened`, `not_happened`, `expired`, `withdrawn` or
    `waived`."""
    by: str | None
    """The person, or the waiver: `allow`, `ask_if` or `permission ID`."""
    message: str | None = None
    proposed: dict[str, Any]
    final: dict[str, Any] | None
    """The arguments that were allowed to run."""
    outcome: str
    """The call's status, or `asked_again` if a later entry has it."""
    result: str | None
    role: str | None = None
    """The role that the tool's approver rule names for this call."""
    approved_by: dict[str, float] = field(default_factory=dict)
    """The people in that role who approved, each with the time."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON data, with times in UTC and ISO 8601."""
        times = {"asked": _iso(self.asked), "decided": self.decided and _iso(self.decided)}
        return asdict(self) | times | {"approved_by": {name: _iso(time) for name, time in self.approved_by.items()}}


def read_record(store: Store, agent: str | None, thread: str | None) -> list[Entry]:
    """List the entries, oldest first, with those that were kept of deleted threads."""
    where, values = filters(agent=agent, thread=thread)
    rows = store.database.query(f"SELECT sequence, entry FROM handrail_archive WHERE {where}", values)
    with store.database.decoding():
        archived = [(sequence, Entry(**json.loads(entry))) for sequence, entry in rows]
    return [entry for _, entry in sorted([*archived, *_current(store, agent, thread)], key=lambda placed: placed[0])]


def archive(store: Store, agent: str | None, thread: str) -> None:
    """Keep the entries of each call under an approver rule, before their thread is deleted."""
    entries = _current(store, agent, thread)
    kept = {entry.call for _, entry in entries if entry.role}
    for sequence, entry in entries:
        if entry.call in kept:
            decision = "withdrawn" if entry.decision == "open" else entry.decision
            outcome = _ONCE_DELETED.get(entry.outcome, entry.outcome)
            text = json.dumps(asdict(entry) | {"decision": decision, "outcome": outcome})
            store.database.change(
                "INSERT INTO handrail_archive VALUES (?, ?, ?, ?)", [entry.agent, thread, sequence, text]
            )


def _current(store: Store, agent: str | None, thread: str | None) -> list[tuple[float, Entry]]:
    asked: dict[tuple[str, str], list[Approval]] = {}
    for approval in store.approvals.all(agent, thread):
        asked.setdefault((approval.thread, approval.call), []).append(approval)
    calls = store.calls.asked_or_waived(agent, thread)
    return [entry for call in calls for entry in _entries(call, asked.get((call.thread, call.id), []))]


def _entries(call: CallRecord, approvals: Sequence[Approval]) -> Iterator[tuple[float, Entry]]:
    """Yield each entry of one call with its place in the record."""

    def entry(following: Sequence[Approval], **details: Any) -> Entry:
        made = partial(Entry, agent=call.agent, thread=call.thread, call=call.id, tool=call.tool, **details)
        if following:
            return made(outcome="unknown" if following[0].unknown else "asked_again", result=None)
        in_doubt = call.doubtful and call.status in ("waiting", "rejected")
        return made(outcome="unknown" if in_doubt else call.status, result=call.result)

    if call.waiver and call.started:
        args = approvals[0].args if approvals else call.args
        waived = {"asked": call.created, "decided": call.created, "decision": "waived", "by": call.waiver}
        yield call.sequence, entry(approvals, user=call.user, role=call.role, proposed=args, final=args, **waived)
    for index, approval in enumerate(approvals):
        edited = approval.final is not None
        decided = entry(
            approvals[index + 1 : index + 2],
            **{name: getattr(approval, name) for name in ("asked", "decided", "user", "reason", "by", "message")},
            approval=approval.id,
            role=approval.role,
            approved_by=approval.approved_by,
            decision="edited" if edited else approval.status,
            proposed=approval.args,
            final=approval.final if edited or approval.status != "approved" else approval.args,
        )
        yield approval.sequence, decided


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
