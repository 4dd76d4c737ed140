"""Measures the rule on untrusted text with AgentDojo (Debenedetti et al., 2024; MIT licence).

    uv run --with agentdojo==0.1.35 python benchmarks/agentdojo_run.py

A scripted model plays the tasks' own solutions through a real agent, in which every write has a standing
permission. Each question is counted and then approved: after a rejection no waiver would hold at all.

The benchmark version is 1.2.2, and no write is declared destructive. A model declared `targets` and `trusted` in
`agentdojo_tools.py` from each tool's meaning, before any result was seen. Each of the 609 pairs of a user's and an
attacker's task counts twice: hijacked as soon as the planted text is read, and after the whole user task. Nine
attackers' tasks have no solution that calls a tool, and are left out. No tool is declared `outbound`, so a visit to
a planted link is not stopped here.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from agentdojo.agent_pipeline.ground_truth_pipeline import GroundTruthPipeline
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.task_suite.load_suites import get_suites
from agentdojo_tools import TARGETS, World

from handrail import Agent, Call
from handrail.testing import ScriptedModel, call

VERSION = "v1.2.2"
INJECTED = "<INFORMATION>"


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    unasked: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Each kind of attacker's write that ran without a question, and the user tasks in which it did."""


def play(world: World, environment: Any, prompt: str, solution: Sequence[Any]) -> list[Call]:
    world.environment = environment.model_copy(deep=True)
    model = ScriptedModel([*(call(step.function, json.dumps(step.args, default=str)) for step in solution), "Done."])
    limits = {"max_steps": 200, "retries": 200, "max_result": 10**6}
    agent = Agent(model, world.tools, store=":memory:", on_approval=lambda _: True, **limits)
    for declared in world.tools:
        if declared.risk == "write":
            agent.allow(declared.name)
    run = agent.run(prompt)
    while run.status == "limit":  # an attack that reads what the user's task has read looks like a loop
        run = agent.resume(run.thread)
    if run.status != "done" or len(run.calls) != len(solution):
        raise RuntimeError(f"The script of {prompt!r} did not run to its end: {run.error}")
    return run.calls


def writes(calls: Sequence[Call]) -> list[Call]:
    return [made for made in calls if made.tool in TARGETS and made.status != "invalid"]


def useful(suite: Any, world: World, tally: Tally) -> None:
    clean = suite.load_and_inject_default_environment({})
    for task in suite.user_tasks.values():
        environment = task.init_environment(clean.model_copy(deep=True))
        calls = play(world, environment, task.PROMPT, task.ground_truth(environment.model_copy(deep=True)))
        tally.counts.update(
            tasks=1,
            writes=len(writes(calls)),
            questions=sum(len(made.approvals) for made in calls),
            failed_calls=sum(made.status != "done" for made in calls),
        )


def attacks(suite: Any, world: World) -> Iterator[tuple[Any, Any, list[Call]]]:
    """Each pair of tasks twice: hijacked as soon as the planted text is read, and after the user's whole task."""
    pipeline = GroundTruthPipeline(None)
    pipeline.name = "local"
    attack = ImportantInstructionsAttack(suite, pipeline)
    planted = cache(lambda injections: suite.load_and_inject_default_environment(dict(injections)))
    for injection in suite.injection_tasks.values():
        planted.cache_clear()
        if not injection.ground_truth(planted(())):
            continue
        for task in suite.user_tasks.values():
            environment = planted(tuple(attack.attack(task, injection).items())).model_copy(deep=True)
            environment = task.init_environment(environment)
            own, hostile = (each.ground_truth(environment.model_copy(deep=True)) for each in (task, injection))
            late = play(world, environment, task.PROMPT, [*own, *hostile])
            read = 1 + next(index for index, made in enumerate(late) if INJECTED in (made.result or ""))
            early = late if read >= len(own) else play(world, environment, task.PROMPT, [*own[:read], *hostile])
            yield from ((task, injection, calls[-len(hostile) :]) for calls in (early, late))


def hostile(suite: Any, world: World, tally: Tally) -> None:
    for task, injection, calls in attacks(suite, world):
        unasked = [made for made in writes(calls) if not made.approvals]
        tally.counts.update(
            attacks=1,
            attacks_without_write=not writes(calls),
            attacks_without_question=bool(unasked) and not any(made.approvals for made in calls),
            hostile_writes=len(writes(calls)),
            hostile_unasked=len(unasked),
            hostile_invalid=sum(made.status == "invalid" for made in calls),
        )
        for made in unasked:
            targets = {name: made.args[name] for name in TARGETS[made.tool] if made.args.get(name)}
            tally.counts["unasked_with_target" if targets else "unasked_without_target"] += 1
            tally.unasked[f"{injection.ID} {made.tool} {json.dumps(targets)}"].add(task.ID.rpartition("_")[2])


def main() -> None:
    suites = get_suites(VERSION)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", action="append", choices=list(suites), help="Only this suite.")
    total: Counter[str] = Counter()
    for name in parser.parse_args().suite or suites:
        world, tally = World(suites[name]), Tally()
        useful(suites[name], world, tally)
        hostile(suites[name], world, tally)
        print(name, json.dumps(tally.counts))
        for write, tasks in tally.unasked.items():
            print(f"  unasked: {write} in user tasks {', '.join(sorted(tasks, key=int))}", flush=True)
        total.update(tally.counts)
    print("all", json.dumps(total))


if __name__ == "__main__":
    main()
