"""What a terminal and a page both say about how to decide an approval."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from handrail.store.approvals import Approval

HOSTED = "A server or your own graph keeps this thread, and acts on a decision when it is next invoked."


def shell_commands(approval: "Approval") -> dict[str, list[str]]:
    """Return the arguments of each `handrail` command that decides the approval, under a label."""
    id = approval.id
    if approval.needs_answer:
        return {"To answer": ["respond", id, "TEXT"], "To refuse": ["reject", id]}
    if approval.unknown:
        return {
            "If it happened": ["settle", id, "happened"],
            "If it did not": ["settle", id, "not-happened"],
            "To run it again": ["settle", id, "run-again"],
        }
    return {"To run it": ["approve", id], "To edit it": ["approve", id, "--edit"], "To refuse": ["reject", id]}
