"""Removes a thread with all of its text."""

from handrail.base.errors import NotFound, ThreadBusy
from handrail.store import Store

_OF_THREAD = ("handrail_messages", "handrail_checkpoints", "handrail_replies")
_OF_AGENT = ("handrail_calls", "handrail_approvals", "handrail_permissions")


def delete_thread(store: Store, thread: str, agent: str | None) -> None:
    """Raises `ThreadBusy` while the thread, or one of its writes, is running."""
    database, whose = store.database, "thread = ? AND agent = COALESCE(?, agent)"
    with store.transaction(durable=True):  # no lease can be taken and no write claimed meanwhile
        known = store.threads.find(thread)
        roots = database.query(f"SELECT DISTINCT root FROM handrail_calls WHERE {whose}", [thread, agent])
        if not (known and agent in (None, known.agent)) and (known or not roots):
            raise NotFound(f"There is no thread {thread!r} to delete. `handrail log --all` lists the threads.")
        if store.leases.is_held(thread):
            raise ThreadBusy(f"Thread {thread} is running, so it was not deleted. Try again when that run has ended.")
        for table in _OF_THREAD:
            database.change(f"DELETE FROM {table} WHERE thread = ?", [thread])
        for table in _OF_AGENT:
            database.change(f"DELETE FROM {table} WHERE {whose}", [thread, None if known else agent])
        if known:
            database.change("DELETE FROM handrail_threads WHERE id = ?", [thread])
            database.change("DELETE FROM handrail_marks WHERE thread = ?", [thread])
        else:
            # Another checkpointer still has this thread, and could replay writes that we no longer know of.
            for (root,) in roots:
                store.marks.add(thread, root, "deleted", "deleted")
    database.scrub()
