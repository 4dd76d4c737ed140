"""Removes a thread with all of its text."""

from handrail.base.errors import NotFound, ThreadBusy
from handrail.store import Store, chat_history
from handrail.store.database import Database
from handrail.store.record import archive

_OF_THREAD = ("handrail_messages", "handrail_checkpoints", "handrail_replies")
_OF_AGENT = ("handrail_calls", "handrail_approvals", "handrail_permissions")
_NOT_HOSTED = "kind <> 'deleted' AND root NOT IN (SELECT root FROM handrail_calls WHERE thread = ? AND hosted = 1)"


def subagent_thread(thread: str, call: str, number: int) -> str:
    """Name the conversation of a sub-agent. No thread of a user has a control character in its id."""
    return f"{thread}\x1f{call} {number}"


def delete_thread(store: Store, thread: str, agent: str | None, *, purge: bool = False) -> None:
    """Delete all but the record of calls under an approver rule, and with `purge` that too.

    Raises `ThreadBusy` while the thread, or one of its writes, is running.
    """
    database, whose = store.database, "thread = ? AND agent = COALESCE(?, agent)"
    with store.transaction(thread, durable=True):  # no lease can be taken and no write claimed meanwhile
        known = store.threads.find(thread)
        ours = known is not None and agent in (None, known.agent)
        sql = f"SELECT DISTINCT root FROM handrail_calls WHERE {whose} AND hosted >= ?"
        hosted = database.query(sql, [thread, agent, int(known is not None)])
        served = database.change(
            "DELETE FROM handrail_served WHERE id = ? AND agent = COALESCE(?, agent)", [thread, agent]
        )
        purged = purge and database.change(f"DELETE FROM handrail_archive WHERE {whose}", [thread, agent])
        if not (ours or hosted or served or purged):
            raise NotFound(f"There is no thread {thread!r} to delete. `handrail log --all` lists the threads.")
        if store.leases.is_held(thread):
            raise ThreadBusy(f"Thread {thread} is running, so it was not deleted. Try again when that run has ended.")
        if not purge:
            archive(store, agent, thread)
        for table in _OF_THREAD if ours or not known else ():
            database.change(f"DELETE FROM {table} WHERE thread = ?", [thread])
        _delete_subagents(database, thread, agent)
        if ours or not known:
            store.offers.forget(thread)
        if ours:
            database.change("DELETE FROM handrail_threads WHERE id = ?", [thread])
            database.change(f"DELETE FROM handrail_marks WHERE thread = ? AND {_NOT_HOSTED}", [thread, thread])
        for table in _OF_AGENT:
            database.change(f"DELETE FROM {table} WHERE {whose}", [thread, agent])
        # Another checkpointer still has these conversations, and could replay writes that we no longer know of.
        for (root,) in hosted:
            store.marks.add(thread, root, "deleted", "deleted")
    chat_history.forget(thread)
    database.scrub()


def _delete_subagents(database: Database, thread: str, agent: str | None) -> None:
    """Delete the conversations that ran within this agent's calls. Another agent may have a thread of the same id."""
    start = f"{thread}\x1f"
    found = database.query(
        "SELECT thread FROM handrail_checkpoints WHERE thread > ? AND thread < ?", [start, f"{thread} "]
    )
    calls = "SELECT 1 FROM handrail_calls WHERE thread = ? AND id = ? AND agent = COALESCE(?, agent)"
    for (conversation,) in found:
        if database.query(calls, [thread, conversation.removeprefix(start).rpartition(" ")[0], agent]):
            for table in _OF_THREAD:
                database.change(f"DELETE FROM {table} WHERE thread = ?", [conversation])
