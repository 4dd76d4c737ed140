from handrail.store import chat_history


def test_deleting_a_thread_from_python_removes_what_was_typed_in_it(agent):
    a = agent("Hello.")
    a.run("private", thread="t")
    chat_history.remember("t", "private")
    chat_history.remember("other", "kept")
    a.delete("t")
    assert chat_history.recall() == ["kept"]
