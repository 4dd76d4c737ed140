"""Everyday work reads no more of a large store than of a small one. It counts steps and rows, not time."""

import json

import pytest

from support.crowd import Crowd


def filled(location, count):
    crowd = Crowd(location)
    crowd.copy("done", count)
    crowd.copy("waiting", count)
    return crowd


def test_sqlite_takes_no_more_steps():
    def steps(count):
        crowd, taken = filled(":memory:", count), {}
        for name, work in crowd.work().items():
            ticks = []
            crowd.store.database._connection.set_progress_handler(lambda ticks=ticks: ticks.append(1), 20)
            work()
            taken[name] = len(ticks)
        return taken

    small, large = steps(60), steps(1200)
    assert [name for name in small if large[name] > 1.5 * small[name] + 5] == []


@pytest.mark.slow
def test_postgres_reads_no_more_pages(postgres_url, monkeypatch):
    from handrail.store.postgres import engine

    crowd, pages = filled(postgres_url, 10_000), {}
    crowd.store.database.change("ANALYZE")
    execute = engine._execute

    def explaining(connection, sql, values):
        if not sql.startswith("INSERT"):
            with connection.transaction(force_rollback=True):
                plan = execute(connection, f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}", values)[0][0][0][0]["Plan"]
            small = any(f'"handrail_{name}"' in json.dumps(plan) for name in ("leases", "served", "format", "offers"))
            read = plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]
            pages[sql] = 0 if small else read - 5 * plan["Actual Rows"]
        return execute(connection, sql, values)

    monkeypatch.setattr(engine, "_execute", explaining)
    for work in crowd.work().values():
        work()
    assert (len(pages) > 20, {sql: count for sql, count in pages.items() if count > 100}) == (True, {})
