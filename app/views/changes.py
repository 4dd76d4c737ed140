"""What a run changed, from the record of its calls. It is shown beside the answer, which a model may get wrong."""

from handrail.base.text import call_line
from handrail.run_data import RunData

CHANGED, NOTHING = "Changed", "Nothing was changed."
_NOT_DONE = "Not done"
_LABELS = {
    "done": CHANGED,
    "error": "Failed",
    **dict.fromkeys(("running", "paused", "unknown"), "May have happened"),
    **dict.fromkeys(("rejected", "expired", "skipped", "answered", "not_happened"), _NOT_DONE),
}


def summary(run: RunData) -> list[tuple[str, str]]:
    """Return a label and the call for each write. If none has started, `NOTHING` comes last, without a call."""
    writes = [call for call in run.calls if call.risk != "read" and call.status in _LABELS]
    lines = [(_LABELS[call.status], call_line(call.tool, call.args)) for call in writes]
    is_over = run.status not in ("waiting", "hosted")
    return lines + [(NOTHING, "")] * (is_over and all(label == _NOT_DONE for label, _ in lines))
