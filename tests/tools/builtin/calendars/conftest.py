from datetime import UTC, datetime
from importlib import import_module

import pytest

from support.calendars import ics, radicale_server


@pytest.fixture(autouse=True)
def now(isolated, monkeypatch):
    """Wednesday 2027-03-24 10:05 in Berlin, four days before its summer time starts. A test may move `now[0]`."""
    moment = [datetime(2027, 3, 24, 9, 5, tzinfo=UTC)]
    monkeypatch.setenv("HANDRAIL_TIMEZONE", "Europe/Berlin")
    monkeypatch.setattr(import_module("handrail.tools.builtin.calendars.times"), "now", lambda: moment[0])
    return moment


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDRAIL_CALENDAR", str(tmp_path / "me.ics"))
    return tmp_path / "me.ics"


@pytest.fixture
def radicale(tmp_path):
    with radicale_server(tmp_path) as running:
        yield running


@pytest.fixture(params=["file", pytest.param("radicale", marks=pytest.mark.slow)])
def fill(request, monkeypatch):
    """Sets what the calendar holds. A test that uses it runs on a file and on a server."""
    where = request.getfixturevalue(request.param)
    if request.param == "file":
        return lambda *components: where.write_bytes(ics(*components).encode())
    return lambda *components: monkeypatch.setenv("HANDRAIL_CALENDAR", where.calendar("work", *components))
