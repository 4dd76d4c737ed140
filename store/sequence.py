"""Numbers calls and approvals in the order of their arrival. Times cannot do that, since a clock can be set back."""

from handrail.store.database import Database

_LATEST = "SELECT (SELECT max(sequence) FROM handrail_calls), (SELECT max(sequence) FROM handrail_approvals)"


def next_sequence(database: Database) -> float:
    """Call this in the row's transaction. Two threads that write at the same moment may get the same number."""
    return float(max(latest or 0 for latest in database.query_volatile(_LATEST)[0]) + 1)
