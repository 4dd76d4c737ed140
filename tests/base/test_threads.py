import contextvars
import threading

from handrail.base import threads
from handrail.base.threads import in_thread


def test_a_thread_is_used_again_and_keeps_nothing_of_the_context_before(monkeypatch):
    monkeypatch.setattr(threads, "_idle", [])
    variable = contextvars.ContextVar("variable", default="clean")
    first = in_thread(lambda: (variable.set("left over"), threading.get_ident())[1]).result(5)
    assert in_thread(lambda: (variable.get(), threading.get_ident())).result(5) == ("clean", first)


def test_work_that_hangs_keeps_no_other_work_waiting():
    everyone = threading.Barrier(50)
    assert {future.result(10) for future in [in_thread(everyone.wait, 10) for _ in range(50)]} == set(range(50))


def test_an_idle_thread_ends_and_no_work_is_lost_to_one_that_is_ending(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0)
    assert [in_thread(str, number).result(5) for number in range(100)] == list(map(str, range(100)))
    thread = in_thread(threading.current_thread).result(5)
    thread.join(5)
    assert not thread.is_alive()
