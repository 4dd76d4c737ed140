"""What a thread's messages and calls do not say: why an earlier turn stopped, and which yes was an "always"."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from handrail.store import Store
from handrail.store.permissions import Grant
from handrail.store.threads import Thread


@dataclass(frozen=True)
class Stop:
    """A turn that ended without an answer."""

    after: str
    """The id of the thread's last message at that time."""
    status: str
    error: str
    time: float


@dataclass(frozen=True)
class History:
    stops: dict[str | None, Stop] = field(default_factory=dict)
    """Those of the earlier turns, by `after`."""
    always: frozenset[str] = frozenset()
    """The ids of the approvals that were answered with "always", also if the permission has been revoked since."""
    grants: dict[str, Grant] = field(default_factory=dict)
    """The standing permissions under which calls ran unasked, by their `waiver`."""
    thread: Thread | None = None


def record_stop(store: Store, thread: str, stop: Stop) -> None:
    """Keep why a turn stopped. The thread's state holds that only until its next message."""
    store.marks.add(thread, stop.after, "stop", json.dumps(asdict(stop)))


def read_history(store: Store, thread: str, waivers: Iterable[str | None]) -> History:
    with store.database.decoding():
        stops = [Stop(**json.loads(note)) for note in store.marks.notes(thread, "stop", None)]
    grants = store.permissions.of_agent(None)
    # A store of format 1 has no marks, so the permissions count too.
    always = {*store.marks.notes(thread, "always", None), *(grant.approval for grant in grants if grant.approval)}
    used = set(waivers)
    return History(
        {stop.after: stop for stop in stops},
        frozenset(always),
        {grant.waiver: grant for grant in grants if grant.waiver in used},
        store.threads.find(thread) or store.hosted_threads.find(thread),
    )
