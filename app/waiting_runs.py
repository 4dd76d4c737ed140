"""Keeps the latest runs that wait for several decisions, so that each decision does not read its whole run again.

While one of its approvals is open, a thread does not run. So only its approvals and their calls can have changed.
"""

from dataclasses import replace

from handrail.base.lru import Lru
from handrail.gate.config import GateConfig
from handrail.gate.decisions import call_of
from handrail.run import Run, as_call
from handrail.store import Store

MAX_RUNS = 32


class WaitingRuns:
    """Whoever calls a method holds the thread's lease."""

    def __init__(self, gate: GateConfig) -> None:
        self._gate = gate
        self._runs: Lru[_WaitingRun] = Lru(MAX_RUNS)

    def keep(self, run: Run) -> None:
        """Keep a run that has just been read, unless a call of it can end while the run waits."""
        tools = self._gate.tools
        may_change = any(
            (call.tool in tools and tools[call.tool].independent) or any(asked.unknown for asked in call.approvals)
            for call in run.calls
        )
        has_their_calls = {approval.call for approval in run.pending} <= {call.id for call in run.calls}
        if len(run.pending) > 1 and has_their_calls and not may_change:
            self._runs.put(run.thread, _WaitingRun(run))
        else:
            self._runs.drop(run.thread)

    def read(self, thread: str) -> Run | None:
        """Return the run as it stands now, or None if it is not kept or may have gone on."""
        kept = self._runs.get(thread)
        return kept.read(self._gate.store) if kept else None


class _WaitingRun:
    def __init__(self, run: Run) -> None:
        self._run = replace(run, messages=list(run.messages), steps=list(run.steps))  # the caller may change its lists
        self._pending = {approval.id: approval for approval in run.pending}
        self._calls = {call.id: call for call in run.calls}

    def read(self, store: Store) -> Run | None:
        run, pending, calls = self._run, self._pending, self._calls
        yeses = store.approvals.open_with_yeses(run.thread)
        if not yeses or not yeses.keys() <= pending.keys():
            return None
        for id in [id for id, known in pending.items() if yeses.get(id) != len(known.approved_by)]:
            pending[id] = approval = store.approvals.get(id)
            asked = [approval if each.id == id else each for each in calls[approval.call].approvals]
            calls[approval.call] = as_call(call_of(store, approval), asked)
            if approval.status != "open":
                del pending[id]
        if not pending:  # the last has been decided just now
            return None
        return replace(
            run, pending=[*pending.values()], calls=[*calls.values()], messages=[*run.messages], steps=[*run.steps]
        )
