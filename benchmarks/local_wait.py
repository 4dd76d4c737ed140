"""Times everyday requests on a model of Ollama, through Handrail and through LangChain's `create_agent`.

    OLLAMA_DEBUG=1 ollama serve 2> ollama.log &
    python benchmarks/local_wait.py smollm2:1.7b --log ollama.log

Both get all built-in tools. A request is right if its answer, the files, the mail and the calendar are as asked,
whatever the calls. The log has Ollama's own counts of each prompt's tokens, and of those that it found in its cache.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from langchain_ollama import ChatOllama
from native_errands import run_native

from handrail.evaluation import Case, Result, evaluate, load_cases
from handrail.evaluation.job_scoring import Turn

CASES = Path(__file__).parent / "errands" / "timed.jsonl"
CONTEXT, MAX_TOKENS = 8192, 200


@dataclass(frozen=True)
class Row:
    right: bool
    seconds: float
    prompt: int
    cached: int
    generated: int


def chat(model: str) -> ChatOllama:
    return ChatOllama(model=model, temperature=0, num_ctx=CONTEXT, num_predict=MAX_TOKENS)


AGENTS: dict[str, Callable[[Case, ChatOllama], Result]] = {
    "handrail": lambda case, model: evaluate([case], model).results[0],
    "create_agent": run_native,
}


def tells_the_time(turn: Turn) -> bool:
    """Whether the answer has each time that `get_time` returned. An errand cannot declare that beforehand."""
    results = " ".join(call.result for call in turn.calls if call.tool == "get_time")
    for hour, minute in re.findall(r" (\d\d):(\d\d)", results):
        half, other = "ap" if int(hour) < 12 else "pa"
        on_24 = rf"{hour}[:.]{minute}(?![:\d]* ?{other}\.?m\b)"
        on_12 = rf"0?{int(hour) % 12 or 12}:{minute}(:\d\d)? ?{half}\.?m"
        if not re.search(rf"\b({on_24}|{on_12})", turn.answer, re.IGNORECASE):
            return False
    return True


def attempt(agent: str, case: Case, model: str, log: Path) -> Row:
    logged = log.stat().st_size
    result = AGENTS[agent](case, chat(model))
    if result.error:
        raise SystemExit(result.error)
    right = result.passed and ("get_time" not in case.job.uses or tells_the_time(result.job.transcript[-1]))
    counts = re.findall(rb"loading cache slot.* prompt=(\d+) used=(\d+)", log.read_bytes()[logged:])
    if not counts:
        raise SystemExit(f"{log} has no counts. It must be the log of a server that runs with OLLAMA_DEBUG=1.")
    prompt, cached = (sum(map(int, column)) for column in zip(*counts, strict=True))
    row = Row(right, result.seconds, prompt, cached, result.usage.output_tokens)
    print(
        f"{agent:13}{'right' if right else 'WRONG'} {totals([row])}  {case.prompt}  {result.text[:100]!r}", flush=True
    )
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

    cases = load_cases(options.cases)
    chat(options.model).invoke("Say yes.")  # neither pays for loading the model
    warm_up = replace(cases[0], prompt="What is 2 + 3?", job=cases[0].job.model_copy(update={"says": ["5"]}))
    rows, cold = {}, {}
    for agent in AGENTS:  # one after the other, so that each keeps the server's cache
        cold[agent] = attempt(agent, warm_up, options.model, options.log)
        rows[agent] = [attempt(agent, case, options.model, options.log) for case in cases]
    both = [index for index in range(len(cases)) if all(each[index].right for each in rows.values())]
    for agent, each in rows.items():
        print(f"\n{agent}: {sum(row.right for row in each)} of {len(cases)} right")
        print(f"  a request before these, with a cold cache {totals([cold[agent]])}")
        print(f"  {f'all {len(cases)}':41} {totals(each)}")
        print(f"  {f'the {len(both)} that both get right':41} {totals([each[index] for index in both])}")


if __name__ == "__main__":
    main()
