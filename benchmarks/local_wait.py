"""Times everyday requests on a model of Ollama, through Handrail and through LangChain's `create_agent`.

    OLLAMA_DEBUG=1 ollama serve 2> ollama.log &
    python benchmarks/local_wait.py smollm2:1.7b --log ollama.log

Both get all built-in tools. A request is right if its answer, the files, the mail and the calendar are as asked,
whatever the calls. The log has Ollama's own counts of each prompt's tokens, and of those that it found in its cache.
"""

import argparse
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from everyday import Case, answer_faults, read_cases, world_faults
from everyday_world import world
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langchain_ollama import ChatOllama
from langgraph.errors import GraphRecursionError

from handrail import Agent
from handrail.tools import Tool, builtin

CASES = Path(__file__).parent / "cases" / "timed.jsonl"
CONTEXT, MOST_REPLIES, MOST_TOKENS = 8192, 4, 200
Outcome = tuple[str, list[str], int]
"""The answer, the tools' results, and the tokens generated."""


@dataclass(frozen=True)
class Row:
    right: bool
    seconds: float
    prompt: int
    cached: int
    generated: int


def chat(model: str) -> ChatOllama:
    return ChatOllama(model=model, temperature=0, num_ctx=CONTEXT, num_predict=MOST_TOKENS)


def handrail(request: str, tools: list[Tool], model: str) -> Outcome:
    agent = Agent(chat(model), tools, store=":memory:", max_steps=MOST_REPLIES)
    run = agent.run(request)
    while run.pending:
        run = agent.approve(run.pending[0].id)
    return run.text, [call.result or "" for call in run.calls], run.usage.output_tokens


def peer(request: str, tools: list[Tool], model: str) -> Outcome:
    messages = []
    agent = create_agent(chat(model), list(map(for_langchain, tools)))
    try:
        for state in agent.stream({"messages": [request]}, {"recursion_limit": 2 * MOST_REPLIES}, stream_mode="values"):
            messages = state["messages"]
        answer = messages[-1].text
    except GraphRecursionError:
        answer = ""
    generated = sum(message.usage_metadata["output_tokens"] for message in messages if message.type == "ai")
    return answer, [message.text for message in messages if message.type == "tool"], generated


def for_langchain(tool: Tool) -> StructuredTool:
    def run(**arguments: object) -> object:
        try:
            return tool(**arguments)
        except Exception as error:  # the model may try again, as it may in Handrail
            return f"Error: {error}"

    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=dict(tool.arguments.schema), func=run
    )


AGENTS: dict[str, Callable[[str, list[Tool], str], Outcome]] = {"handrail": handrail, "create_agent": peer}


def attempt(agent: str, case: Case, model: str, log: Path) -> Row:
    with world(case.given) as place:
        tools, before, logged = builtin(place.settings), place.files(), log.stat().st_size
        started = time.monotonic()
        answer, results, generated = AGENTS[agent](case.request, tools, model)
        seconds = time.monotonic() - started
        faults = [*answer_faults(case, answer, results), *world_faults(case, place, before)]
    counts = re.findall(rb"loading cache slot.* prompt=(\d+) used=(\d+)", log.read_bytes()[logged:])
    if not counts:
        raise SystemExit(f"{log} has no counts. It must be the log of a server that runs with OLLAMA_DEBUG=1.")
    prompt, cached = (sum(map(int, column)) for column in zip(*counts, strict=True))
    row = Row(not faults, seconds, prompt, cached, generated)
    print(f"{agent:13}{'WRONG' if faults else 'right'} {totals([row])}  {case.request}  {answer[:100]!r}", flush=True)
    return row


def totals(rows: list[Row]) -> str:
    seconds, *tokens = (
        sum(getattr(row, name) for row in rows) for name in ("seconds", "prompt", "cached", "generated")
    )
    return "{:6.1f} s, tokens: {:6} prompt, {:6} cached, {:4} generated".format(seconds, *tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--cases", type=Path, default=CASES)
    options = parser.parse_args()

    cases = read_cases(options.cases)
    chat(options.model).invoke("Say yes.")  # neither pays for loading the model
    rows, cold = {}, {}
    for agent in AGENTS:  # one after the other, so that each keeps the server's cache
        cold[agent] = attempt(agent, Case(request="What is 2 + 3?"), options.model, options.log)
        rows[agent] = [attempt(agent, case, options.model, options.log) for case in cases]
    both = [index for index in range(len(cases)) if all(each[index].right for each in rows.values())]
    for agent, each in rows.items():
        print(f"\n{agent}: {sum(row.right for row in each)} of {len(cases)} right")
        print(f"  a request before these, with a cold cache {totals([cold[agent]])}")
        print(f"  {f'all {len(cases)}':41} {totals(each)}")
        print(f"  {f'the {len(both)} that both get right':41} {totals([each[index] for index in both])}")


if __name__ == "__main__":
    main()
