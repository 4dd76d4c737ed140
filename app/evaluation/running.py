"""Scores each model on each case, and resumes an interrupted run."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from handrail.agent import Agent
from handrail.base.settings import MEMORY
from handrail.evaluation.advice import advise
from handrail.evaluation.case import Case
from handrail.evaluation.case_running import blank_result, run_case
from handrail.evaluation.job_running import run_job
from handrail.evaluation.loading import Source, load_cases
from handrail.evaluation.results import Report, Result, Score
from handrail.evaluation.saved_results import SavedResults, result_keys
from handrail.models import providers
from handrail.models.request import Chat

MAX_OUTAGES = 3
"""After this many errors in a row, a model's remaining cases are left for a later run."""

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
    agents = _agents_by_label(agent, models)
    saved = SavedResults() if resume else None
    keys = {label: result_keys(loaded, each, label) if saved else [""] * len(loaded) for label, each in agents.items()}
    every_key = [key for listed in keys.values() for key in listed]
    if saved and fresh:
        saved.delete(every_key)
    elif saved and (found := sum(saved.find(key) is not None for key in every_key)):
        message = "Resuming an unfinished run: %d of %d results are saved. --fresh starts again."
        logging.getLogger("handrail").warning(message, found, len(every_key))

    scores, results = [], []
    for label, candidate in agents.items():
        by_index = {}
        for index, result in _results(loaded, keys[label], candidate, label, saved):
            by_index[index] = result
            if on_result:
                on_result(result)
        ordered = [by_index[index] for index in range(len(loaded))]
        scores.append(Score.of(label, ordered))
        results += ordered
    report = Report(scores, advise(loaded, results, agent), results)
    if saved and report.complete:
        saved.delete(every_key)
    return report


def _results(
    cases: Sequence[Case], keys: Sequence[str], agent: Agent, label: str, saved: SavedResults | None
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
        if len(outages) == MAX_OUTAGES:
            yield index, replace(blank_result(cases[index], label), error=outages[-1])
            continue
        case = cases[index]
        result = run_job(case, case.job, agent, label) if case.job else run_case(case, agent, label)
        outages = [*outages, result.error] if result.error else []
        if saved:
            saved.save(keys[index], result)
        yield index, result


def _agents_by_label(agent: Agent | None, models: Model | Sequence[Model]) -> dict[str, Agent]:
    """Return a copy of the agent for each model, by a unique label."""
    listed = list(models) if isinstance(models, Sequence) and not isinstance(models, str) else [models]
    agent = agent or Agent(listed[0] if listed else None, store=MEMORY)
    agents: dict[str, Agent] = {}
    counts: Counter[str] = Counter()
    for model in listed or [agent._runner.agent.model.model or providers.default_model()]:
        candidate = agent.replace(model=providers.anchored(model) if isinstance(model, str) else model)
        name = model if isinstance(model, str) else candidate._runner.agent.model.name
        counts[name] += 1
        agents[name if counts[name] == 1 else f"{name} #{counts[name]}"] = candidate
    return agents
