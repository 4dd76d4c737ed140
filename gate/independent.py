"""Which calls may run while another call of their reply waits for a person."""

from collections.abc import Iterable

from handrail.gate.config import GateConfig
from handrail.store.calls import OPEN, CallRecord


def may_run_ahead(gate: GateConfig, calls: Iterable[CallRecord | None]) -> list[str]:
    """Return the ids of the cleared writes of `independent` tools. They pass only other calls of such tools.

    Reads do not run ahead: their results are not stored, and the model cannot use them before the others.
    """
    ahead = []
    for call in calls:
        if call and call.status in (*OPEN, "running"):
            if not ((tool := gate.tools.get(call.tool)) and tool.independent) or (
                call.doubtful and call.status != "running"
            ):
                break
            if call.risk != "read" and call.status in ("ready", "approved"):
                ahead.append(call.id)
    return ahead
