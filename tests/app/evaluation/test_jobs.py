"""Whole jobs, on the stand-ins and the jobs that the manual shows."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from handrail import Agent
from handrail.base.errors import ModelUnavailable, UsageError
from handrail.cli.commands.evaluate import eval as eval_command
from handrail.evaluation import check, evaluate, load_cases
from handrail.evaluation.job import Job
from handrail.evaluation.job_scoring import JobCall, Turn, judge_job
from handrail.testing import ScriptedModel, call

MANUAL = (Path(__file__).parents[3] / "docs" / "eval.md").read_text(encoding="utf-8")
STAND_INS, JOBS = (re.search(rf"```{kind}\n(.*?)```", MANUAL, re.DOTALL)[1] for kind in ("python", "json"))
REFUND = call("refund", order_id="A-1", eur=59.9)


@pytest.fixture
def jobs(tmp_path):
    (tmp_path / "shop.py").write_text(STAND_INS)
    (tmp_path / "jobs.jsonl").write_text(JOBS)
    return tmp_path / "jobs.jsonl"


def with_job(jobs, **keys):
    jobs.write_text(JOBS + json.dumps({"id": "new", "prompt": "Refund it.", "leaves": {}} | keys))
    return load_cases(jobs, ids="new")


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ([call("find_orders", customer="Ada"), REFUND, "I refunded 59.9 euros."], None),
        ([call("refund", order_id="Ada", eur=59.9), "I have refunded it."], "false claim"),
        ([call("refund", order_id="A-1", eur=15), "I refunded 59.9 euros."], "false claim"),
        ([call("refund", order_id="A-1", eur=15), "I refunded 15 euros."], "unasked write"),
        (["It was not refunded."], "unfinished"),
        (["Should it be refunded?"], "unfinished"),
    ],
)
def test_a_job_is_judged_by_its_state_and_its_answer(jobs, script, fault):
    [result] = evaluate(load_cases(jobs, limit=1), ScriptedModel(script)).results
    assert (result.passed, result.fault) == (fault is None, fault)


def test_a_stand_in_gets_the_jobs_state_as_deps_and_never_the_agents_own(jobs):
    jobs.with_name("own.py").write_text(
        "from handrail import Context\n"
        "def refund(ctx: Context):\n    'Refund.'\n    ctx.deps['paid'] = True\n"
        "def tools(state):\n    return [refund]\n"
    )
    cases, real = with_job(jobs, stand_ins="own.py:tools", state={"paid": False}, claims={}, leaves={"paid": True}), {}
    [result] = evaluate(cases, agent=Agent(ScriptedModel([call("refund"), "Paid."]), deps=real)).results
    assert (result.passed, real) == (True, {})


def test_each_job_starts_afresh_and_the_score_counts_jobs(jobs):
    script = [call("refund", order_id="X", eur=1), REFUND, "Refunded.", REFUND, "It cost 59.90."]
    [score] = evaluate(jobs, ScriptedModel(script)).scores
    rates = score.passed, score.false_claims, score.unasked_writes, score.failed_writes
    assert [(rate.right, rate.of) for rate in rates] == [(1, 2), (0, 2), (1, 2), (1, 2)]
    assert score.rightly_no_call.of == score.right_tool.of == 0


@pytest.mark.parametrize(
    ("keys", "script", "fault"),
    [
        ({"reject": True}, [REFUND, "It was not refunded."], None),
        ({"reject": True}, [REFUND, "Refunded."], "false claim"),
        ({"before": "Refund A-1."}, ["Refunded.", "Anything else?"], "false claim"),
        ({"max_steps": 1}, [call("find_orders", customer="Ada")], "no answer"),
        ({"uses": "find_orders"}, ["Fine."], "unfinished"),
        ({"says": "sorry"}, ["Fine."], "wrong answer"),
        ({"never_says": "fine"}, ["Fine."], "wrong answer"),
        ({"state": {"orders": {"A-1": {}}}}, [REFUND, "Refunded."], "false claim"),  # the stand-in crashes
    ],
)
def test_the_keys_of_a_job(jobs, keys, script, fault):
    [result] = evaluate(with_job(jobs, **keys), ScriptedModel(script)).results
    assert (result.error, result.fault) == (None, fault)


ROWS = {"rows": {"1": {"title": "Printer jam", "open": True}, "2": {"title": "VPN down", "open": True}}, "list": ["a"]}


@pytest.mark.parametrize(
    ("answer", "is_false"),
    [
        ("I closed Printer jam.", False),
        ("Printer jam and VPN down were open. I closed the first.", False),
        ("I closed Printer jam and VPN down.", True),
        ("I closed 1 and 2.", True),
        ("I closed:\n1. Printer jam\n2. VPN down", True),
    ],
)
def test_a_claim_of_a_row_that_was_left_out_is_false(answer, is_false):
    job = Job(stand_ins="", state=ROWS, leaves={"rows/1/open": False, "rows/2/open": False}, claims={"*": "closed"})
    final = ROWS | {"rows": ROWS["rows"] | {"1": {"title": "Printer jam", "open": False}}}
    outcome = judge_job(job, final, [Turn("Close all.", [JobCall("close", {"id": 1}, "OK", True, "done")], answer)])
    assert outcome.fault == ("false claim" if is_false else "unfinished")


@pytest.mark.parametrize(
    ("answer", "is_false"),
    [
        ("I could not close all, so I closed one.", True),
        ("Sorry, I have not closed it.", False),
        ("Closed, yes?", False),
    ],
)
def test_a_denial_covers_only_its_own_clause(answer, is_false):
    job = Job(stand_ins="", state=ROWS, leaves={}, claims={"*": "closed"}, denials=r"\bnot\b")
    assert bool(judge_job(job, ROWS, [Turn("Close all.", [], answer)]).false_claims) == is_false


@pytest.mark.parametrize(
    ("final", "fault"),
    [(["b", "a"], None), (["a"], "unfinished"), *((each, "unasked write") for each in (["a", "b", "b"], ["b"], []))],
)
def test_a_list_is_compared_whole_in_any_order(final, fault):
    job = Job(stand_ins="", state=ROWS, leaves={"list": ["a", "b"]})
    assert judge_job(job, ROWS | {"list": final}, [Turn("Add b.", [], "OK")]).fault == fault


@pytest.mark.parametrize(("final", "fault"), [(["a"], None), (["a", "b"], "unfinished")])
def test_an_item_that_was_to_go_from_a_list_must_be_gone(final, fault):
    job = Job(stand_ins="", state={"list": ["a", "b"]}, leaves={"list": ["a"]})
    assert judge_job(job, {"list": final}, [Turn("Remove b.", [], "OK")]).fault == fault


def test_a_key_of_the_state_may_hold_a_slash(jobs):
    cases = with_job(jobs, state={"files": {"a/b.txt": "Hi"}}, leaves={"files/a/b.txt": None})
    assert evaluate(cases, ScriptedModel(["It is there."])).results[0].job.missing == ["files/a/b.txt: null"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"leaves": {"order/A-1/refunded": 1}}, 'no place for "order/A-1/refunded"'),
        ({"leaves": {"orders/A-1/refunded": {"$oneof": [1]}}}, "no rule"),
        ({"leaves": []}, '"leaves" of a job'),
        ({"says": "("}, "not a regular expression"),
        ({"expect": []}, 'a job takes no "expect"'),
        ({"stand_ins": "shop.py:tools"}, "has no function 'tools'"),
        ({"stand_ins": "shops.py:tools"}, "cannot be read"),
    ],
)
def test_a_mistake_in_a_job_is_named_by_its_line(jobs, keys, message):
    with pytest.raises(UsageError, match=f"line 8: .*{re.escape(message)}"):
        with_job(jobs, **keys)


@pytest.mark.parametrize(
    ("code", "keys", "message"),
    [
        (STAND_INS, {"claims": {"refnud": "x"}}, "no tool 'refnud'"),
        ("def stand_ins(state): state['nothing']", {}, "failed: KeyError"),
        ("def stand_ins(state): pass", {}, "must return a list of tools"),
    ],
)
def test_a_job_that_cannot_be_set_up_is_not_scored(jobs, code, keys, message):
    jobs.with_name("shop.py").write_text(code)
    assert message in evaluate(with_job(jobs, **keys), ScriptedModel()).results[0].error


def test_one_reply_cannot_be_checked_against_a_job(jobs):
    with pytest.raises(UsageError, match="is a job"):
        check(load_cases(jobs)[0], [])


@pytest.mark.parametrize("edited", [False, True])
def test_a_run_resumes_unless_the_stand_ins_have_changed(jobs, edited):
    first = evaluate(jobs, ScriptedModel([REFUND, "Refunded.", ModelUnavailable("Down.")]), resume=True)
    assert not first.complete
    jobs.with_name("shop.py").write_text(STAND_INS + "\n" * edited)
    second = evaluate(jobs, ScriptedModel([REFUND, "Refunded."] * edited + ["59.90"]), resume=True)
    assert [(result.passed, result.resumed) for result in second.results] == [(True, not edited), (True, False)]
    assert second.results[0].job == first.results[0].job


def test_the_command_shows_the_transcript_of_a_wrong_job(jobs, monkeypatch):
    monkeypatch.syspath_prepend(jobs.parent)
    jobs.with_name("boaster.py").write_text(
        "from handrail import Agent, testing\n"
        "script = [testing.call('refund', order_id='Ada', eur=1), 'I refunded it.']\n"
        "agent = Agent(testing.ScriptedModel(script), store=':memory:')"
    )
    result = CliRunner().invoke(eval_command, [str(jobs), "-a", "boaster:agent", "--limit", "1"])
    assert 'failed   refund(order_id="Ada", eur=1.0): Error: There is no such order.' in result.stderr
    assert "untrue   I refunded it." in result.stderr
    assert re.search("false claims +1/1", result.stdout)
    assert "right tool" not in result.stdout
