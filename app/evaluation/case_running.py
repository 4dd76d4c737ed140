"""Runs one case through the real graph, and stops as soon as the verdict is certain."""

import re
import threading
import time
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import AIMessage

from handrail.agent import Agent
from handrail.base.errors import SetupError
from handrail.base.settings import MEMORY
from handrail.evaluation.case import Case, ExpectedCall, Step, ToolCall
from handrail.evaluation.results import Result
from handrail.evaluation.scoring import Verdict, judge, pair
from handrail.evaluation.stand_ins import from_definition, stand_in
from handrail.graph.state import Input
from handrail.inputs import as_messages
from handrail.options import ToolLike
from handrail.run_data import Usage
from handrail.store import Store
from handrail.store.calls import CallRecord

THREAD = "eval"
_THREAD_ADVICE = re.compile(r", then resume the thread| Resume the thread[^.]*\.| in a new thread")


def blank_result(case: Case, model: str) -> Result:
    return Result(case.id, model, case.group, case.prompt, any(step.calls or step.any_call for step in case.steps))


def not_scored(case: Case, model: str, error: str) -> Result:
    return replace(blank_result(case, model), error=_THREAD_ADVICE.sub("", error))


def isolated(agent: Agent, case: Case, tools: Sequence[ToolLike], store: Store) -> Agent:
    """Return an agent with the same model, prompt and budgets, but other tools, another store and no hooks."""
    overrides = {"prompt": case.system, "max_steps": case.job and case.job.max_steps}
    options = {name: value for name, value in overrides.items() if value is not None}
    return agent.replace(tools=tools, store=store, allow=(), on_event=None, on_approval=None, **options)


def run_case(case: Case, agent: Agent, model: str) -> Result:
    tracker, store = _StepTracker(case), Store(MEMORY)
    try:
        originals = [case.declared.get(each["function"]["name"]) or from_definition(each) for each in case.tools]
        graph = isolated(agent, case, [stand_in(each, tracker.result_of) for each in originals], store).compile()
    except SetupError as error:
        return not_scored(case, model, str(error))
    messages = [{"role": role, "content": text} for role, text in (*case.history, ("user", case.prompt))]
    started = time.monotonic()
    # The graph runs a node only when the next update is asked for, so leaving the loop saves that request.
    updates = graph.stream(
        Input(messages=as_messages(messages)), {"configurable": {"thread_id": THREAD}}, stream_mode="updates"
    )
    with closing(store.database), closing(cast(Generator[dict[str, Any]], updates)) as stream:
        for node, update in (item for chunk in stream for item in chunk.items()):
            if update.get("status") == "failed":
                return not_scored(case, model, update["error"])
            if node == "model" and isinstance(reply := update["messages"][-1], AIMessage):
                records = store.calls.get(THREAD, [str(call["id"]) for call in reply.tool_calls])
                calls = sorted(records.values(), key=lambda call: call.position)
                if tracker.record(reply, calls, answered=update["status"] == "done"):
                    break
    return replace(tracker.result(model), seconds=round(time.monotonic() - started, 3))


class _StepTracker:
    """Follows a model's replies along the steps of a case."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._tools = {each["function"]["name"] for each in case.tools}
        self._index = 0
        self._valid: list[CallRecord] = []
        self._refused: list[CallRecord] = []
        self._last_refused: list[CallRecord] = []
        self._replies: list[AIMessage] = []
        self._results: list[tuple[ToolCall, str | None]] = []
        self._lock = threading.Lock()
        self._retries = self._repairs = 0
        self._next_is_retry = self._answered = False

    @property
    def _step(self) -> Step:
        return self._case.steps[self._index]

    @property
    def _made(self) -> list[ToolCall]:
        return [ToolCall(call.tool, call.args) for call in self._valid]

    def record(self, reply: AIMessage, calls: Sequence[CallRecord], *, answered: bool) -> bool:
        """Record a reply and its calls. Return whether the case is decided."""
        valid = [call for call in calls if call.status != "invalid"]
        refused = [call for call in calls if call.status == "invalid"]
        self._replies.append(reply)
        self._retries += self._next_is_retry
        self._next_is_retry, self._answered = bool(refused) or not (valid or answered), answered
        valid = [call for call in valid if call.tool in self._tools]  # a search for tools is neither right nor wrong
        self._repairs += sum(bool(call.repairs) for call in valid)
        earlier = len(self._valid)
        self._valid += valid
        self._refused += refused
        self._last_refused = refused if calls else self._last_refused
        if not valid:
            return answered

        step, made = self._step, self._made
        pairs = pair(step.calls, made, ExpectedCall.accepts)
        if len(pairs) < len(made) or (step.one_reply and not refused):
            return True
        self._results = [(made[call], step.calls[pairs[call]].result) for call in range(earlier, len(made))]
        if len(pairs) < len(step.calls):  # a model may make its calls one at a time
            return False
        if self._index + 1 == len(self._case.steps):
            return not refused  # else a real run would go on, and might turn the refused call into a wrong one
        self._index += 1
        self._valid, self._refused, self._last_refused = [], [], []
        return False

    def result_of(self, call: ToolCall) -> str | None:
        """Return the result that the case gives for a call. The calls of one reply run in parallel threads."""
        with self._lock:
            # Take the closest call: a validator may give other values each time, such as the current time.
            found = min(self._results, key=lambda item: (item[0].tool != call.tool, item[0] != call))
            self._results.remove(found)
            return found[1]

    def result(self, model: str) -> Result:
        verdict = self._verdict()
        return replace(
            blank_result(self._case, model),
            passed=verdict.passed,
            fault=verdict.fault,
            step=self._index + 1,
            expected=[{"tool": call.tool, "args": call.args} for call in self._step.calls],
            got=[{"tool": call.tool, "args": call.args, "repairs": call.repairs} for call in self._valid],
            refused=[{"tool": call.tool, "args": call.args, "feedback": call.result} for call in self._refused],
            text=str(self._replies[-1].text) if self._replies else "",
            wrong_arguments=verdict.arguments,
            confused=verdict.confused,
            retries=self._retries,
            repairs=self._repairs,
            usage=Usage.of(self._replies),
        )

    def _verdict(self) -> Verdict:
        verdict = judge(self._step, self._made)
        if verdict.fault in ("no call", "missing call") and self._last_refused:
            tried = Counter(call.tool for call in [*self._valid, *self._last_refused])
            if tried == Counter(call.tool for call in self._step.calls):
                attempts = [*self._made, *(ToolCall(call.tool, call.args) for call in self._last_refused)]
                return Verdict("wrong arguments", judge(self._step, attempts).arguments)
        return verdict if self._valid or self._answered else Verdict("unusable")
