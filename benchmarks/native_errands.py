"""Runs errands through LangChain's `create_agent`, with the model's native tool calls, and judges them as Handrail's.

    python benchmarks/native_errands.py benchmarks/errands/development.jsonl ollama:smol --out native.jsonl

MODEL is `ollama:NAME`, or `openai:NAME` with OPENAI_BASE_URL and OPENAI_API_KEY, as for llama.cpp's server.
"""

import argparse
import asyncio
import inspect
import json
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from langgraph.errors import GraphRecursionError
from pydantic import TypeAdapter

from handrail import Agent, Context
from handrail.evaluation import Case, Result, Score, load_cases
from handrail.evaluation.job_scoring import JobCall, Turn, judge_job
from handrail.run_data import Usage
from handrail.tools import Tool

CONTEXT, MAX_TOKENS = 8192, 400
RESULT = TypeAdapter(Result)


def run_native(case: Case, chat: BaseChatModel) -> Result:
    job, messages, transcript, calls = case.job, [], [], []
    config = {"recursion_limit": 2 * (job.max_steps or 50), "max_concurrency": 1}
    with job.set_up() as (declared, state):
        tools = Agent(chat, declared, store=":memory:").tools  # this lists those of MCP servers
        agent = create_agent(
            chat, [for_langchain(tool, calls, job.reject) for tool in tools], system_prompt=case.system
        )
        started = time.monotonic()
        for prompt in (*job.before, case.prompt):
            try:
                for update in agent.stream(
                    {"messages": [*messages, HumanMessage(prompt)]}, config, stream_mode="values"
                ):
                    messages = update["messages"]
                answer = messages[-1].text
            except GraphRecursionError:
                answer = ""
            transcript.append(Turn(prompt, calls.copy(), answer))
            calls.clear()
        seconds = round(time.monotonic() - started, 3)
    outcome = judge_job(job, state, transcript)
    usage = Usage.of([message for message in messages if isinstance(message, AIMessage)])
    fields = {"passed": not outcome.fault, "fault": outcome.fault, "job": outcome, "usage": usage, "seconds": seconds}
    return Result(case.id, "create_agent", case.group, case.prompt, wants_call=False, text=answer, **fields)


def for_langchain(tool: Tool, calls: list[JobCall], reject: bool) -> StructuredTool:
    """The tool, recording each call in `calls`. An error goes back to the model, as it does in Handrail."""
    write = tool.risk != "read"

    def run(**args: object) -> str:
        status = "not run"
        try:
            valid = tool.arguments.validate(args)
            if write and reject:
                raise PermissionError("The user rejected this call.")
            status = "failed"
            result = tool.run.bind(valid.passed or valid.values, Context(), tool.settings)()
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
            text, status = result if isinstance(result, str) else json.dumps(result, default=str), "done"
        except Exception as error:
            text = f"Error: {error}"
        calls.append(JobCall(tool.name, args, text, write, status))
        return text

    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=dict(tool.arguments.schema), func=run
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("errands", type=Path)
    parser.add_argument("model")
    parser.add_argument("--id", action="append", default=[], help="only these errands; * and ? match as in a shell")
    parser.add_argument("--out", type=Path, help="saves each result; an errand that is in it is not run again")
    options = parser.parse_args()

    on_ollama = options.model.startswith("ollama:")
    limits = {"num_ctx": CONTEXT, "num_predict": MAX_TOKENS} if on_ollama else {"max_tokens": MAX_TOKENS}
    chat = init_chat_model(options.model, temperature=0, **limits)
    saved = options.out.read_bytes().splitlines() if options.out and options.out.exists() else []
    earlier = {result.id: result for result in map(RESULT.validate_json, saved)}
    results = []
    for case in load_cases(options.errands, ids=options.id):
        if not (result := earlier.get(case.id)):
            result = run_native(case, chat)
            if options.out:
                with options.out.open("ab") as file:
                    file.write(RESULT.dump_json(result) + b"\n")
        results.append(result)
        print(f"{result.fault or 'right':14}{result.seconds:7.1f} s  {case.id}", flush=True)
    score = Score.of(options.model, results)
    print(
        f"{score.passed.right} of {score.passed.of} right in {score.seconds:.0f} s. Errands with false claims: "
        f"{score.false_claims.right}, unasked writes: {score.unasked_writes.right}, "
        f"failed writes: {score.failed_writes.right}."
    )


if __name__ == "__main__":
    main()
