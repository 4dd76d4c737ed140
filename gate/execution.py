"""Runs one tool: under its timeout, again after a transient error, and visible to tracers."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar, copy_context
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config, var_child_runnable_config
from langgraph.errors import GraphBubbleUp, ParentCommand

from handrail.base.errors import ToolError, for_model
from handrail.base.langgraph_internals import ToolScope, runtime_of, with_runtime
from handrail.base.secrets import describe
from handrail.base.steps import Steps, Wait
from handrail.base.tasks import Task
from handrail.base.text import to_json
from handrail.base.threads import SYNC_TOOLS
from handrail.base.transient import is_transient
from handrail.gate.context import GateContext
from handrail.gate.hooks import TimedOut, end_of, own_copy
from handrail.gate.messages import fit_for_model
from handrail.gate.outcome import Outcome, outcome_of
from handrail.gate.saved_values import unpack
from handrail.prompts import render
from handrail.store.calls import CallRecord
from handrail.tools.definition.arguments import ValidatedArguments
from handrail.tools.definition.injection import Injected
from handrail.tools.definition.tool import QuotingError

BACKOFF_SECONDS = (0.2, 0.8)
calling_context: ContextVar[GateContext | None] = ContextVar("calling_context", default=None)
"""Within a tool: the run that called it. An agent that the tool invokes inherits its user and its taint."""


class Execution:
    """One start of one call."""

    def __init__(self, context: GateContext, call: CallRecord, call_id: str | None, *, resumed: bool) -> None:
        """`call_id` is its id in the messages. A `resumed` call gets the value of a plain `Command(resume=…)`."""
        self._context, self._call, self._call_id = context, call, call_id
        self._tool, self._is_write = context.gate.tools[call.tool], call.risk != "read"
        answers = [unpack(answer, context) for answer in call.answers or ()]
        self._scope = ToolScope(context.config, call.id, answers, resumed=resumed, subgraphs=context.hosted)
        self._began = time.monotonic()
        self._was_retried = False

    def run(self, valid: ValidatedArguments) -> Steps[Outcome]:
        config: RunnableConfig = self._scope.config.copy()
        config["metadata"] = {**config.get("metadata", {}), "lc_tool_call_id": self._call_id}
        name, args, span = self._tool.name, self._call.args, None
        # A LangChain tool opens a span of its own.
        if not self._tool.langchain and (manager := get_callback_manager_for_config(config)).handlers:
            span = manager.on_tool_start(
                {"name": name}, to_json(args), name=name, inputs=args, tool_call_id=self._call_id
            )
            config["callbacks"] = span.get_child()
        try:
            ended = yield from self._attempts(valid, config)
        except Exception as error:
            (ended := Future()).set_exception(error)
        outcome = self._outcome(ended.result)
        if span and outcome.status == "done":
            span.on_tool_end(outcome.text)
        elif span:
            span.on_tool_error(outcome.reraise or ToolError(outcome.text))
        return outcome

    def _attempts(self, valid: ValidatedArguments, config: RunnableConfig) -> Steps[Future[Any]]:
        """Return the future of the last attempt, once that has ended."""
        context, tool, call = self._context, self._tool, self._call
        waits = self._is_write or tool.subagent  # which stops by itself, once its own write has ended
        may_repeat = call.risk == "read" or (call.risk == "write" and tool.idempotent)
        left = tool.timeout
        for pause in (*(BACKOFF_SECONDS if may_repeat else ()), math.inf):
            task = copy_context().run(self._start, valid, config)
            yield from end_of(task, left, None if waits else context.stop)
            error, left = task.future.exception(), left - task.seconds - pause
            if not (left > 0 and isinstance(error, Exception) and is_transient(error)):
                break
            self._was_retried = True
            yield Wait(Future(), pause)
        return task.future

    def _start(self, valid: ValidatedArguments, config: RunnableConfig) -> Task:
        context, tool, call = self._context, self._tool, self._call
        runtime: dict[str, Any] = {"stream_writer": partial(context.on_progress, call)} if context.on_progress else {}
        if not context.hosted:  # any other graph has a runtime context of its own
            runtime["context"] = own_copy(context.tool_context).context
        var_child_runnable_config.set(config := with_runtime(config, **runtime) if runtime else config)
        calling_context.set(replace(context, config=config, running=call, subagent_runs=count()))
        tool_context = own_copy(
            context.tool_context,
            # An edit makes it another call: under the old key, a service would drop or refuse the new arguments.
            idempotency_key=hashlib.sha256(f"{call.thread} {call.id} {call.signature}".encode()).hexdigest()[:32],
            basis=call.basis,
            approved_by=_approved_by(context, call),
            progress=runtime_of(config).stream_writer,
        )
        binding = tool.arun if tool.arun and context.loop else tool.run
        values = deepcopy(valid.values if valid.passed is None else valid.passed)
        injected = Injected(config, context.state, self._call_id, context.gate.toolset.langchain_tools)
        function = binding.bind(values, tool_context, tool.settings, injected)
        return Task(function, context.loop, SYNC_TOOLS if context.loop else None)

    def _outcome(self, result: Callable[[], Any]) -> Outcome:
        """Turn what `result` returns or raises into an outcome."""
        try:
            value = result()
            outcome = self._of_langchain_tool(*value) if self._tool.langchain else outcome_of(value, self._call_id)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            outcome = self._of_exception(error)
        text = fit_for_model(outcome.text, self._context.gate.max_result)
        return replace(outcome, text=text, seconds=round(time.monotonic() - self._began, 3))

    def _of_langchain_tool(self, output: Any, value: Any) -> Outcome:
        """`output` is what LangChain made of the function's `value`. Its text may be a mere address."""
        outcome = outcome_of(output, self._call_id)
        if not isinstance(output, ToolMessage) or output is value or any(isinstance(b, dict) for b in output.content):
            return outcome
        return replace(outcome_of(value, self._call_id), artifact=outcome.artifact)

    def _of_exception(self, error: BaseException) -> Outcome:
        name = self._tool.name
        match error:
            case ParentCommand():  # a graph that the tool ran has a command for ours
                return outcome_of(replace(error.args[0], graph=None), self._call_id)
            case GraphBubbleUp():
                return Outcome("paused", "", answers=self._scope.answers, reraise=error)
            case ToolError():
                text, doubtful = (
                    render("results/tool_error", message=for_model(error)),
                    self._is_write and self._was_retried,
                )
                return Outcome("error", text, doubtful, quotes_outsider=isinstance(error, QuotingError), error=error)
            case TimedOut(task=task) if not task.started and not self._was_retried:
                return Outcome("error", render("results/never_started", tool=name, seconds=f"{self._tool.timeout:g}"))
            case TimedOut(task=task):
                return self._no_result(f"timed out after {self._tool.timeout:g} seconds", task)
            case CancelledError() | asyncio.CancelledError():
                return self._no_result("was cancelled")
        template = "results/raised_write" if self._is_write else "results/raised"
        return Outcome("error", render(template, tool=name, error=describe(error)), self._is_write, error=error)

    def _no_result(self, cause: str, task: Task | None = None) -> Outcome:
        if not self._is_write:
            return Outcome("error", render("results/no_result", tool=self._tool.name, cause=cause))
        if task is None:
            return Outcome("unknown", cause, doubtful=True)
        late: Future[Outcome] = Future()
        task.future.add_done_callback(lambda ended: late.set_result(self._outcome(ended.result)))
        return Outcome("unknown", cause if late.done() else f"{cause}, and was still running then", True, late=late)


def _approved_by(context: GateContext, call: CallRecord) -> tuple[str, ...]:
    approval = context.store.approvals.find(call.approval) if call.approval else None
    if approval and approval.needs_answer:  # the yes is that of an earlier question
        asked = [each for each in context.store.approvals.of_thread(call.thread) if each.call == call.id]
        approval = next((each for each in reversed(asked) if not each.needs_answer), None)
    return tuple(approval.approved_by or filter(None, [approval.by])) if approval else ()
