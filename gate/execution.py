"""Runs one tool: under its timeout, again after a passing failure, and visible to tracers."""

import asyncio
import hashlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from langchain_core.callbacks import CallbackManagerForToolRun
from langchain_core.runnables.config import get_callback_manager_for_config, var_child_runnable_config

from handrail.base.background import wait_for
from handrail.base.errors import ToolError
from handrail.base.secrets import describe
from handrail.base.tasks import Task
from handrail.base.text import to_json
from handrail.gate.messages import as_text, fitted, split_images
from handrail.graph.node import Visit
from handrail.prompts import render
from handrail.store.calls import CallRecord
from handrail.tools.definition.arguments import Valid
from handrail.tools.definition.binding import Binding
from handrail.tools.definition.tool import AnyTool, QuotingError

BACKOFF_SECONDS = (0.2, 0.8)
_PASSING_STATUSES = (408, 429, 502, 503, 504)
_PASSING_ERRORS = {
    "ConnectionError",
    "TimeoutError",
    "Timeout",
    "TimeoutException",
    "NetworkError",
    "RemoteProtocolError",
}


@dataclass(frozen=True)
class Outcome:
    status: Literal["done", "error", "unknown"]
    text: str
    """For the model; or, if the outcome is unknown, the cause for a person."""
    doubtful: bool = False
    seconds: float = 0
    images: Sequence[dict[str, Any]] = ()
    quotes_outsider: bool = False
    late: "Future[Outcome] | None" = None
    """For a write that timed out and is still running: how it ends."""

    def ending(self, call: CallRecord) -> dict[str, Any]:
        """What changes in the record of a read and of a write alike."""
        trust = "untrusted" if self.quotes_outsider else call.trust
        return {"status": self.status, "seconds": self.seconds, "trust": trust}


class _Overran(Exception):
    """Our timeout, as opposed to a `TimeoutError` from inside the tool."""

    def __init__(self, task: Task) -> None:
        self.task = task


def perform(visit: Visit, call: CallRecord, valid: Valid) -> Outcome:
    tool, began = visit.kit.tools[call.tool], time.monotonic()
    failures: list[Exception] = []

    def outcome_of(result: Callable[[], Any]) -> Outcome:
        outcome = _classify(result, tool, call, failures)
        text, seconds = fitted(outcome.text, visit.kit.max_result), round(time.monotonic() - began, 3)
        return replace(outcome, text=text, seconds=seconds)

    with _traced(visit, call) as trace:
        try:
            outcome = outcome_of(partial(_attempts, visit, tool, call, valid, failures))
        except _Overran as error:
            outcome = replace(_timed_out(error.task, tool, call, bool(failures)), seconds=tool.timeout)
            if outcome.status == "unknown":
                late: Future[Outcome] = Future()
                error.task.future.add_done_callback(lambda ended: late.set_result(outcome_of(ended.result)))
                outcome = replace(outcome, late=late)
        if trace and outcome.status == "done":
            trace.on_tool_end(outcome.text)
        elif trace:
            trace.on_tool_error(ToolError(outcome.text))
    return outcome


def _classify(result: Callable[[], Any], tool: AnyTool, call: CallRecord, failures: list[Exception]) -> Outcome:
    """Turn what `result` returns or raises into an outcome."""
    write = call.risk != "read"
    try:
        value, images = split_images(result())
        return Outcome("done", as_text(value), images=images)
    except _Overran:
        raise
    except ToolError as error:
        text = render("results/tool_error", message=error)
        return Outcome("error", text, write and bool(failures), quotes_outsider=isinstance(error, QuotingError))
    except (CancelledError, asyncio.CancelledError):
        return _no_result(tool, call, "was cancelled")
    except (Exception, SystemExit) as error:
        template = "results/raised_write" if write else "results/raised"
        return Outcome("error", render(template, tool=tool.name, error=describe(error)), write)


def _timed_out(task: Task, tool: AnyTool, call: CallRecord, tried_before: bool) -> Outcome:
    if not task.started and not tried_before:
        return Outcome("error", render("results/never_started", tool=tool.name, seconds=f"{tool.timeout:g}"))
    return _no_result(tool, call, f"timed out after {tool.timeout:g} seconds")


def _no_result(tool: AnyTool, call: CallRecord, cause: str) -> Outcome:
    if call.risk == "read":
        return Outcome("error", render("results/no_result", tool=tool.name, cause=cause))
    return Outcome("unknown", cause, doubtful=True)


def consult(visit: Visit, tool: AnyTool, hook: Binding, valid: Valid) -> Any:
    """Call a tool's `ask_if`, `preview` or `effect`, which is under the tool's timeout too."""
    try:
        return _result(_start(visit, tool, hook, valid.values), tool.timeout, visit.stop)
    except _Overran:
        raise TimeoutError(f"no answer within {tool.timeout:g} seconds") from None


def _attempts(visit: Visit, tool: AnyTool, call: CallRecord, valid: Valid, failures: list[Exception]) -> Any:
    """The tool's result. `failures` collects the errors after which it was tried again."""
    deadline = time.monotonic() + tool.timeout
    may_repeat = call.risk == "read" or (call.risk == "write" and tool.idempotent)
    values = valid.values if valid.passed is None else valid.passed
    for pause in (*(BACKOFF_SECONDS if may_repeat else ()), math.inf):
        task = _start(visit, tool, tool.run, values, call)
        try:
            return _result(task, deadline - time.monotonic(), visit.stop if call.risk == "read" else None)
        except Exception as error:
            if time.monotonic() + pause >= deadline or not _is_passing(error):
                raise
            failures.append(error)
        time.sleep(pause)


def _idempotency_key(call: CallRecord) -> str:
    """An edit makes it another call: under the old key, a service would drop or refuse the new arguments."""
    return hashlib.sha256(f"{call.thread} {call.id} {call.signature}".encode()).hexdigest()[:32]


def _start(
    visit: Visit, tool: AnyTool, binding: Binding, values: dict[str, Any], call: CallRecord | None = None
) -> Task:
    """On copies, so that a hook or a failed attempt cannot change what runs afterwards."""
    key, basis = (_idempotency_key(call), call.basis.partition(" ")[2]) if call else (None, None)
    context = replace(deepcopy(visit.context), idempotency_key=key, basis=basis)
    return Task(binding.bind(deepcopy(values), context, tool.settings), visit.loop)


def _result(task: Task, seconds: float, stop: threading.Event | None) -> Any:
    try:
        if not wait_for(task.future, seconds, stop):
            raise _Overran(task)
    finally:
        if not task.future.done():
            task.cancel()
    return task.future.result()


def _is_passing(error: Exception) -> bool:
    """By name, because requests, httpx and the standard library each have their own connection errors."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    kinds = {kind.__name__ for kind in type(error).__mro__}
    return status in _PASSING_STATUSES or bool(kinds & _PASSING_ERRORS)


@contextmanager
def _traced(visit: Visit, call: CallRecord) -> Iterator[CallbackManagerForToolRun | None]:
    """A tool inherits the tracers, but not the checkpointer: a graph that it runs is no part of this thread."""
    manager = get_callback_manager_for_config(visit.config)
    trace = None
    if manager.handlers:
        trace = manager.on_tool_start(
            {"name": call.tool}, to_json(call.args), name=call.tool, inputs=call.args, tool_call_id=call.id
        )
    token = var_child_runnable_config.set({"callbacks": trace.get_child()} if trace else None)
    try:
        yield trace
    finally:
        var_child_runnable_config.reset(token)
