from types import SimpleNamespace

import pytest

from handrail.models.providers import slow_replies


@pytest.mark.parametrize(("own_work", "is_slow"), [(0.1, True), (4.5, False)])
def test_a_server_is_not_slow_because_this_process_was_busy(monkeypatch, own_work, is_slow):
    clocks = SimpleNamespace(monotonic=iter([0, 5]).__next__, process_time=iter([0, own_work]).__next__)
    monkeypatch.setattr(slow_replies, "time", clocks)
    with (replies := slow_replies.SlowReplies()).watching("a key"):
        pass
    assert replies.seen == is_slow
