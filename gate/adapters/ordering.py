"""Keeps a reply's calls in order under `create_agent`, which starts each as a task of its own, all at once."""

import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import filterfalse

from langgraph.errors import GraphBubbleUp, GraphInterrupt

from handrail.base.background import wait_for
from handrail.gate.batch import Slot
from handrail.store.calls import OPEN

ARRIVAL_SECONDS = 3.0
"""How long a call waits for an earlier one to reach the gate. A middleware before the gate may have answered that."""


class Ordering:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._arrived: dict[Slot, Future[None]] = {slot: Future() for slot in slots}
        self._ended: dict[Slot, Future[None]] = {}
        self._absent: set[Slot] = set()
        self._finished: set[Slot] = set()
        """Those that have ended without an error. Passing them by a set keeps a reply of many calls cheap."""
        self.write_lock = threading.Lock()
        """Keeps a write that arrives after its turn from running beside another."""
        self._executing: dict[Slot, Future[None]] = {}

    @contextmanager
    def executing(self, slot: Slot) -> Iterator[None]:
        done = self._executing[slot] = Future()
        try:
            yield
        finally:
            done.set_result(None)

    def wait_for_tools(self, stop: threading.Event) -> None:
        """Wait for the tools that are running. A sub-agent among them may have a question for the same interrupt."""
        for done in list(self._executing.values()):
            wait_for(done, math.inf, stop)

    @contextmanager
    def running(self, slot: Slot) -> Iterator[None]:
        """Let the later calls know when this one has ended, and how."""
        self._finished.discard(slot)
        ended = self._ended[slot] = Future()
        if not self._arrived[slot].done():
            self._arrived[slot].set_result(None)
        try:
            yield
        except BaseException as error:
            ended.set_exception(error)
            raise
        self._finished.add(slot)
        ended.set_result(None)

    def wait_for_turn(self, slot: Slot, stop: threading.Event, *, after_reads: bool) -> None:
        """Wait for the earlier writes, and with `after_reads` for the earlier reads too.

        If one of them has paused the graph, this call pauses as well, without an interrupt of its own.
        """
        for earlier in filterfalse(self._finished.__contains__, self._slots[: self._slots.index(slot)]):
            call = earlier.record
            if not call or (call.risk == "read" and not after_reads):
                continue
            if call.status in (*OPEN, "running") and earlier not in self._absent:
                wait_for(self._arrived[earlier], ARRIVAL_SECONDS, stop)
            if (ended := self._ended.get(earlier)) is None:
                self._absent.add(earlier)
                continue
            wait_for(ended, math.inf, stop)
            if error := ended.exception():
                raise GraphInterrupt(()) if isinstance(error, GraphBubbleUp) else error
