import os
from pathlib import Path

from click.shell_completion import BashComplete

from handrail.cli import cli, lookup
from handrail.testing import call
from support.agents import scripted


def offered(line):
    lookup.main_store.cache_clear()
    *words, typed = line.split(" ")
    try:
        return [item.value for item in BashComplete(cli, {}, "handrail", "").get_completions(words, typed)]
    finally:
        lookup.main_store.cache_clear()


def test_ids_threads_and_tools_come_from_the_store(shop):
    agent = scripted([call("refund", order="A", eur=1), "Hi."], shop.tools).agent
    (approval,) = agent.run("Refund", thread="t-1").pending
    agent.run("Hello", thread="t $(date)")
    grant = agent.allow("refund")
    assert (offered("approve "), offered("reject zz"), offered("revoke ")) == ([approval.id], [], [grant.id])
    assert offered("resume t") == offered("chat -t ") == offered("log ") == ["t-1"]
    assert offered("allow ref") + offered("run --allow se") == ["refund", "send_email"]
    assert offered("settle x n") == ["not-happened"]


def test_tab_makes_no_store_and_is_silent_about_bad_settings(monkeypatch):
    assert (offered("approve -a nowhere:agent "), Path(os.environ["HANDRAIL_STORE"]).exists()) == ([], False)
    monkeypatch.setenv("HANDRAIL_CONFIG", "missing.toml")
    assert offered("resume ") == []
