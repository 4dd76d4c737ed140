"""The record: who decided what and when, with which arguments, and what came of it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.store.calls import CallRecord


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One question with its decision, or one write that ran under a waiver."""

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
    """The approval's status, `edited` for a yes with changes, or `waived`."""
    by: str | None
    """The person; or for a waiver `allow`, `ask_if` or `permission ID`."""
    message: str | None = None
    proposed: dict[str, Any]
    final: dict[str, Any] | None
    """The arguments that were let through. None without a yes or a waiver."""
    outcome: str
    """The call's status; or `asked_again`, where a later entry has the rest."""
    result: str | None

    def to_dict(self) -> dict[str, Any]:
        """Ready for `json.dumps`, with times in ISO 8601."""
        return asdict(self) | {"asked": _iso(self.asked), "decided": self.decided and _iso(self.decided)}


def read_record(store: Store, agent: str | None, thread: str | None) -> list[Entry]:
    """Return the audit record, the oldest entry first."""
    asked: dict[tuple[str, str], list[Approval]] = {}
    for approval in store.approvals.all(agent, thread):
        asked.setdefault((approval.thread, approval.call), []).append(approval)
    calls = store.calls.asked_or_waived(agent, thread)
    entries = [entry for call in calls for entry in _entries(call, asked.get((call.thread, call.id), []))]
    return [entry for _, entry in sorted(entries, key=lambda placed: placed[0])]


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
        yield call.sequence, entry(approvals, user=call.user, proposed=args, final=args, **waived)
    for index, approval in enumerate(approvals):
        edited = approval.final is not None
        decided = entry(
            approvals[index + 1 : index + 2],
            **{name: getattr(approval, name) for name in ("asked", "decided", "user", "reason", "by", "message")},
            approval=approval.id,
            decision="edited" if edited else approval.status,
            proposed=approval.args,
            final=approval.final if edited or approval.status != "approved" else approval.args,
        )
        yield approval.sequence, decided


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
