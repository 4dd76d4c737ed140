"""Runs one job to its end with a real agent, answering each approval in the person's place."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace

from langchain_core.messages import AIMessage
from langgraph.store.memory import InMemoryStore

from handrail.agent import Agent
from handrail.base.errors import SetupError
from handrail.base.settings import MEMORY
from handrail.evaluation.case import Case
from handrail.evaluation.case_running import THREAD, blank_result, isolated, not_scored
from handrail.evaluation.job import Job
from handrail.evaluation.job_scoring import JobCall, Turn, judge_job
from handrail.evaluation.results import Result
from handrail.run import Run
from handrail.run_data import Call, Usage
from handrail.store import Store


def run_job(case: Case, job: Job, agent: Agent, model: str) -> Result:
    store, prompts = Store(MEMORY), [*job.before, case.prompt]
    runs: list[Run] = []
    with closing(store.database), ExitStack() as stack:
        try:
            tools, state = stack.enter_context(job.set_up())
            # Every write is approved here, so a stand-in must not reach the agent's own database or memory.
            agent = isolated(agent, case, tools, store).replace(deps=state, memory=InMemoryStore())
            job.require_tools([tool.name for tool in agent.tools])  # this starts MCP servers, before the clock does
        except SetupError as error:
            return not_scored(case, model, str(error))
        started = time.monotonic()
        for prompt in prompts:
            runs.append(_run_turn(agent, prompt, reject=job.reject))
            if runs[-1].status == "failed":
                return not_scored(case, model, str(runs[-1].error))
        seconds = time.monotonic() - started
    transcript = [
        Turn(text, list(map(_job_call, run.calls)), run.text) for text, run in zip(prompts, runs, strict=True)
    ]
    outcome = judge_job(job, state, transcript)
    calls = [call for run in runs for call in run.calls]
    return replace(
        blank_result(case, model),
        passed=outcome.fault is None,
        fault=outcome.fault,
        job=outcome,
        text=runs[-1].text,
        retries=sum(call.status == "invalid" for call in calls),
        repairs=sum(bool(call.repairs) for call in calls),
        usage=Usage.of([message for message in runs[-1].messages if isinstance(message, AIMessage)]),
        seconds=round(seconds, 3),
    )


def _run_turn(agent: Agent, prompt: str, *, reject: bool) -> Run:
    run = agent.run(prompt, thread=THREAD)
    while run.pending:
        approval = run.pending[0]
        if approval.unknown:  # the stand-in crashed or timed out
            run = agent.settle(approval.id, "not_happened")
        else:
            run = agent.reject(approval.id) if reject else agent.approve(approval.id)
    return run


def _job_call(call: Call) -> JobCall:
    started = call.status == "error" or any(approval.unknown for approval in call.approvals)
    result, write = call.result or "", call.risk != "read"
    return JobCall(
        call.tool, call.args, result, write, "done" if call.status == "done" else "failed" if started else "not run"
    )
