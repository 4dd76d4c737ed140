"""`handrail eval`: scores models on cases, and shows each failure and a table."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from handrail.base.text import call_line, clip, to_json
from handrail.cli.display.terminal import out, print_json, say
from handrail.cli.lookup import load_agent
from handrail.cli.options import EXIT, command, json_option

if TYPE_CHECKING:
    from handrail.evaluation import Advice, Case, Rate, Report, Result, Score
    from handrail.evaluation.job_scoring import JobOutcome

_MAX_ADVICE = 20
_MAX_LINE_LENGTH = 600
_CALL_RATES = ("right_tool", "right_arguments", "rightly_no_call")
_JOB_RATES = ("false_claims", "unasked_writes", "failed_writes")


@command
@click.argument("cases", required=False)
@click.option("-m", "--model", "models", metavar="MODEL", multiple=True, help="A model to score. Repeat it to compare.")
@click.option("--set", "sets", metavar="NAME", multiple=True, help="Only this set of cases.")
@click.option("--id", "ids", metavar="ID", multiple=True, help="Only this case. * and ? match as in a shell.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N cases of each set.")
@click.option("--fail-under", type=click.FloatRange(0, 100), metavar="PERCENT", help="Exit with 1 if fewer pass.")
@click.option("--fresh", is_flag=True, help="Start again, though an unfinished run is saved.")
@click.option("--check", is_flag=True, help="Check the cases and the tools' descriptions, and ask no model.")
@json_option
def eval(
    cases: str | None,
    models: tuple[str, ...],
    agent: str | None,
    sets: tuple[str, ...],
    ids: tuple[str, ...],
    limit: int | None,
    fail_under: float | None,
    fresh: bool,
    check: bool,
    as_json: bool,
) -> int:
    """Score how well models call tools, or finish whole jobs on stand-in tools.

    CASES is a file with one case a line, a folder of BFCL's files, or `bfcl` for the installed bfcl-eval package.
    Without it a small built-in set is used.

    \b
      {"prompt": "Open a.txt", "expect": {"read_file": {"path": "a.txt"}}}
      {"prompt": "Hello!", "expect": []}
    """
    from handrail.evaluation import evaluate, load_cases
    from handrail.evaluation.advice import advise

    own = load_agent(agent) if agent else None
    with redirect_stdout(sys.stderr):  # what a user's validator prints is no part of the report
        loaded = load_cases(cases, own, sets=sets, ids=ids, limit=limit)
    if cases is None:
        say("Using the built-in cases, which bring their own tools. Name a file to score yours.", "dim")
    if check:
        _show_check(loaded, advise(loaded, agent=own), as_json)
        return EXIT["done"]

    again = f"Run the same command{' without --fresh' * fresh} to go on."
    groups = ", ".join(dict.fromkeys(case.group for case in loaded if case.group))
    runs = "Only stand-in tools run." if any(case.job for case in loaded) else "No tool runs."
    say(_one_line(f"Scoring {_case_count(loaded)}{groups and f' of {groups}'}. {runs}"), "dim")
    try:
        with redirect_stdout(sys.stderr):
            report = evaluate(loaded, models, agent=own, resume=True, fresh=fresh, on_result=_Progress(loaded))
    except KeyboardInterrupt:
        say(f"\nStopped. {again}", "yellow")
        return EXIT["stopped"]
    if as_json:
        print_json(report.to_dict())
    else:
        _show_table(report.scores)
        _show_advice(report.advice)
    return _exit_code(report, fail_under, again)


class _Progress:
    def __init__(self, cases: Sequence["Case"]) -> None:
        self._total = len(cases)
        self._chains = {case.id for case in cases if len(case.steps) > 1}
        self._any_call = {case.id for case in cases if any(step.any_call for step in case.steps)}
        self._model = self._error = ""
        self._done = 0

    def __call__(self, result: "Result") -> None:
        if result.model != self._model:
            self._model, self._done = result.model, 0
            say(result.model)
        self._done += 1
        head = f"{self._done:>{len(str(self._total)) + 2}}/{self._total}"
        name, took = _one_line(result.id), "saved" if result.resumed else f"{result.seconds:.1f} s"
        if result.error and result.error != self._error:
            say(f"{head} not scored  {name}: {result.error}", "yellow")
        elif result.passed:
            say(f"{head} ok    {name} ({took})", "dim")
        elif result.fault:
            step = f" in step {result.step}" if result.id in self._chains else ""
            say(f"{head} FAIL  {name} ({took}): {result.fault}{step}", "red")
            for label, text in _job_details(result.job) if result.job else self._details(result):
                say(f"{'':{len(head)}}   {label:<9}{_one_line(text)}")
        self._error = result.error or ""

    def _details(self, result: "Result") -> list[tuple[str, str]]:
        def line(call: dict[str, Any]) -> str:
            return call_line(call["tool"], call["args"])

        expected = [line(call) if call["args"] else call["tool"] for call in result.expected]
        expected = expected or ["any call" if result.id in self._any_call else "no call"]
        got = list(map(line, result.got)) or [f"no valid call{result.text and ', but ' + to_json(result.text)}"]
        wrong = ", ".join(dict.fromkeys(name for _, name in result.wrong_arguments))
        return [
            ("prompt", result.prompt),
            *(("expected", text) for text in expected),
            *(("got", text) for text in got),
            *(("refused", f"{line(call)}: {call['feedback']}") for call in result.refused[-1:]),
            *([("wrong", wrong)] if wrong else []),
        ]


def _job_details(job: "JobOutcome") -> Iterator[tuple[str, str]]:
    for turn in job.transcript:
        yield "prompt", turn.prompt
        for call in turn.calls:
            yield "call" if call.status == "done" else call.status, f"{call_line(call.tool, call.args)}: {call.result}"
        yield "answer", turn.answer
    yield from (("untrue", text) for text in job.false_claims)
    yield from (("unasked", text) for text in job.unasked_writes)
    yield from (("missing", text) for text in job.missing)
    yield from (("wrong", text) for text in job.answer_faults)


def _show_table(scores: Sequence["Score"]) -> None:
    def row(label: str, cell: Callable[["Score"], str]) -> list[str]:
        return [label, *map(cell, scores)]

    sets = scores[0].sets if len(scores[0].sets) > 1 else {}
    has_jobs = any(score.false_claims.of for score in scores)
    has_calls = not has_jobs or any(score.passed.of > score.false_claims.of for score in scores)
    rates = _CALL_RATES * has_calls + _JOB_RATES * has_jobs
    rows = [
        row("", lambda score: score.model),
        row("passed", lambda score: _rate(score.passed)),
        *([f"  {_one_line(name)}", *(_rate(score.sets[name]) for score in scores)] for name in sets),
        *([name.replace("_", " "), *(_rate(getattr(score, name)) for score in scores)] for name in rates),
        row("retries", lambda score: f"{score.retries:,}"),
        row("repaired calls", lambda score: f"{score.repairs:,}"),
        row("requests", lambda score: f"{score.usage.requests:,}"),
        row("tokens in", lambda score: f"{score.usage.input_tokens:,} ({score.usage.cached_tokens:,} cached)"),
        row("tokens out", lambda score: f"{score.usage.output_tokens:,}"),
        row("time", lambda score: f"{score.seconds:,.1f} s (median {score.median_seconds or 0:.1f} s)"),
    ]
    if any(score.not_scored for score in scores):
        rows.append(row("not scored", lambda score: f"{score.not_scored:,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say("")
    for cells in rows:
        out("   ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())
    out("In brackets: the 95% interval.", "dim")


def _show_advice(advice: Sequence["Advice"]) -> None:
    if advice:
        out("\nAbout the tools:")
    for each in advice[:_MAX_ADVICE]:
        out(f"- {_one_line(each.text)}")
    if len(advice) > _MAX_ADVICE:
        out(f"--json lists {len(advice) - _MAX_ADVICE} more.", "dim")


def _show_check(cases: Sequence["Case"], advice: Sequence["Advice"], as_json: bool) -> None:
    if as_json:
        print_json({"status": "done", "cases": [case.id for case in cases], "advice": list(map(asdict, advice))})
    else:
        out(f"No mistake in {_case_count(cases)}.")
        _show_advice(advice)


def _exit_code(report: "Report", fail_under: float | None, again: str) -> int:
    if not report.complete:
        missing = sum(score.not_scored for score in report.scores)
        say(f"Error: {missing:,} of {len(report.results):,} not scored. {again}", "red")
        return EXIT["failed"]
    low = [score.model for score in report.scores if 100 * score.passed.right < (fail_under or 0) * score.passed.of]
    if low:
        say(f"Fewer than {fail_under:g}% passed with {', '.join(low)}.", "red")
    return EXIT["failed" if low else "done"]


def _case_count(cases: Sequence["Case"]) -> str:
    return f"{len(cases):,} case{'s' * (len(cases) > 1)}"


def _rate(rate: "Rate") -> str:
    low, high = rate.interval
    return f"{rate.right}/{rate.of}  {rate.share:.0%} [{100 * low:.0f}-{100 * high:.0f}]" if rate.of else "-"


def _one_line(text: str) -> str:
    """Collapse whitespace and clip, so that a model's text cannot pose as a line of the report."""
    return clip(" ".join(text[: 4 * _MAX_LINE_LENGTH].split()), _MAX_LINE_LENGTH)
