import pytest

from cluster.fire import Plan, failures, fire

pytestmark = pytest.mark.cluster


def test_under_fire_no_mail_goes_twice_or_without_a_yes_and_no_thread_is_lost():
    report = fire(Plan(threads=48, at_once=12, kill_every=8, most_kills=3, patience=400, prompt_clicks=True))
    assert failures(report) == {}
    assert report["threads ended"] == 48
    assert report["sent"] >= 24
    assert report["faults"].keys() >= {"workers killed", "postgres restarts", "redis restarts"}
