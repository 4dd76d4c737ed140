"""Scores each model on each case, and goes on where an interrupted run stopped."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from handrail.agent import Agent
from handrail.base.settings import MEMORY
from handrail.evaluation.advice import advise
from handrail.evaluation.case import Case
from handrail.evaluation.job_running import run_job
from handrail.evaluation.results import Report, Result, Score
from handrail.evaluation.saved import Saved, keys_of
from handrail.evaluation.sources import Source, load_cases
from handrail.evaluation.trial import run_case, untried
from handrail.models import providers
from handrail.models.request import Chat

MOST_OUTAGES = 3
"""Cases in a row that a model cannot be asked, before its other cases are left for a later run."""

Model = str | Chat


def evaluate(
    cases: Source = None,
    models: Model | Sequence[Model] = (),
    *,
    agent: Agent | None = None,
    resume: bool = False,
    fresh: bool = False,
    on_result: Callable[[Result], object] | None = None,
) -> Report:
    """Score models on cases. Only the stand-in tools of jobs run, and no store is touched.

    Args:
        cases: What `load_cases` takes or returns. Default: the built-in set.
        models: One or several, as `Agent` takes them. Default: the agent's.
        agent: Gives its tools, prompt and budgets. Default: the built-in tools.
        resume: Saves each result until the run has finished, and uses those of a run that did not.
        fresh: With `resume`, starts again all the same.
        on_result: Gets each result as it comes.
    """
    loaded = load_cases(cases, agent)
    agents = _contestants(agent, models)
    saved = Saved() if resume else None
    keys = {label: keys_of(loaded, each, label) if saved else [""] * len(loaded) for label, each in agents.items()}
    every_key = [key for listed in keys.values() for key in listed]
    if saved and fresh:
        saved.forget(every_key)
    elif saved and (found := sum(saved.find(key) is not None for key in every_key)):
        message = "Resuming an unfinished run: %d of %d results are saved. --fresh starts again."
        logging.getLogger("handrail").warning(message, found, len(every_key))

    scores, results = [], []
    for label, contestant in agents.items():
        by_index = {}
        for index, result in _results(loaded, keys[label], contestant, label, saved):
            by_index[index] = result
            if on_result:
                on_result(result)
        ordered = [by_index[index] for index in range(len(loaded))]
        scores.append(Score.of(label, ordered))
        results += ordered
    report = Report(scores, advise(loaded, results, agent), results)
    if saved and report.complete:
        saved.forget(every_key)
    return report


def _results(
    cases: Sequence[Case], keys: Sequence[str], agent: Agent, label: str, saved: Saved | None
) -> Iterator[tuple[int, Result]]:
    todo = []
    for index, (case, key) in enumerate(zip(cases, keys, strict=True)):
        if saved and (result := saved.find(key)):
            yield index, replace(result, id=case.id, set=case.group)
        else:
            todo.append(index)
    # Cases that a server refused come last, or the same few could hold up every later run.
    todo.sort(key=lambda index: bool(saved and saved.was_tried(keys[index])))
    outages: list[str] = []
    for index in todo:
        if len(outages) == MOST_OUTAGES:
            yield index, replace(untried(cases[index], label), error=outages[-1])
            continue
        case = cases[index]
        result = run_job(case, case.job, agent, label) if case.job else run_case(case, agent, label)
        outages = [*outages, result.error] if result.error else []
        if saved:
            saved.keep(keys[index], result)
        yield index, result


def _contestants(agent: Agent | None, models: Model | Sequence[Model]) -> dict[str, Agent]:
    """The agent with each model, under a label that tells it from the others."""
    listed = list(models) if isinstance(models, Sequence) and not isinstance(models, str) else [models]
    agent = agent or Agent(listed[0] if listed else None, store=MEMORY)
    agents: dict[str, Agent] = {}
    counts: Counter[str] = Counter()
    for model in listed or [agent._runner.kit.model.model or providers.default_model()]:
        contestant = agent.replace(model=providers.anchored(model) if isinstance(model, str) else model)
        name = model if isinstance(model, str) else contestant._runner.kit.model.name
        counts[name] += 1
        label = name if counts[name] == 1 else f"{name} #{counts[name]}"
        agents[label] = contestant
    return agents
