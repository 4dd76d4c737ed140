"""Counts the lines that a process runs in Handrail and smtplib, by stage, and SIGKILLs it at a chosen one."""

import os
import signal
import smtplib
import sys
import threading
from collections import Counter

STAGES = {
    ("handrail.store.calls", "claim"): "claim",
    ("handrail.store.checkpoints", "put"): "checkpoint",
    ("handrail.store.leases", "hold"): "lease",
    ("handrail.graph.decisions", "record"): "decision",
    ("handrail.graph.model", "_read"): "storing the reply",
    ("handrail.graph.model", "begin"): "before the request",
    ("handrail.graph.tools", "_doubt"): "asking about an unknown",
    ("handrail.graph.tools", "_write"): "between claim and mail",
    ("handrail.graph.tools", "_settle"): "recording the result",
    ("handrail.graph.tools", "tools"): "before and between writes",
    ("handrail.tools.smtp", "send"): "SMTP dialogue",
    ("handrail.tools.smtp", "_deliver"): "SMTP DATA",
    ("handrail.tools.smtp", "_hang_up"): "SMTP QUIT",
    ("handrail.runner", "opening"): "taking the thread",
    ("handrail.run", "read_run"): "reading the run",
}
ELSEWHERE = "elsewhere"


def light(stage=None, line=0):
    """From here on, in all threads. Returns the counts so far, which keep growing."""
    counts = Counter()

    def on_call(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith(("handrail", smtplib.__name__)):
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
        if stage := STAGES.get((frame.f_globals.get("__name__"), frame.f_code.co_name)):
            return stage
        frame = frame.f_back
    return ELSEWHERE
