"""Counts a process's lines in Handrail, smtplib and the checkpointer by stage, and SIGKILLs it at a chosen one."""

import inspect
import os
import signal
import smtplib
import sys
import threading
from collections import Counter

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from handrail.gate import decisions, replays
from handrail.gate.adapters.middleware import GateMiddleware
from handrail.gate.adapters.node import GateNode
from handrail.gate.adapters.step import Step
from handrail.gate.batch import Batch
from handrail.graph.nodes import model, tools
from handrail.run import read_run
from handrail.runner import Runner
from handrail.store.calls import Calls
from handrail.store.checkpoints import Checkpoints
from handrail.store.leases import Leases
from handrail.tools.builtin.mail import smtp

# The functions themselves, so that a rename fails here and cannot move the kills elsewhere.
_STAGES = {
    Calls.claim: "claim",
    Checkpoints.put: "checkpoint",
    Leases.hold: "lease",
    decisions.record_decisions: "decision",
    model._Step._record: "storing the reply",
    model._Step.begin: "before the request",
    Batch._ask_what_happened: "asking about an unknown",
    Batch._run_write: "between claim and mail",
    Batch._record_write: "recording the result",
    tools.tools: "before and between writes",
    smtp.Server.send: "SMTP dialogue",
    smtp.Server._deliver: "SMTP DATA",
    smtp._hang_up: "SMTP QUIT",
    Runner._begin: "taking the thread",
    read_run: "reading the run",
    SqliteSaver.put: "checkpoint",
    AsyncSqliteSaver.aput: "checkpoint",
    SqliteSaver.put_writes: "saving a task's writes",
    AsyncSqliteSaver.aput_writes: "saving a task's writes",
    GateMiddleware._prepare: "before the request",
    GateMiddleware._run_call: "before and between writes",
    GateNode._run: "before and between writes",
    Step._plan: "storing the reply",
    Step._take_answer: "reading an answer",
    Step.ask: "raising the interrupt",
    replays.mark_told: "passing the results on",
}
STAGES = {inspect.unwrap(function).__code__: stage for function, stage in _STAGES.items()}
ELSEWHERE = "elsewhere"
_TRACED = ("handrail", smtplib.__name__, SqliteSaver.__module__)


def light(stage=None, line=0):
    """From here on, in all threads. Returns the counts so far, which keep growing."""
    counts = Counter()

    def on_call(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith(_TRACED):
            return None
        here = _stage_of(frame)

        def on_line(frame, event, argument):
            counts[here] += 1
            if here == stage and counts[here] >= line:
                os.kill(os.getpid(), signal.SIGKILL)
            return on_line

        return on_line

    threading.settrace(on_call)
    sys.settrace(on_call)
    return counts


def _stage_of(frame):
    while frame:
        if stage := STAGES.get(frame.f_code):
            return stage
        frame = frame.f_back
    return ELSEWHERE
