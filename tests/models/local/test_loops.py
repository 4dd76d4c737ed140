"""The embedded model, when it repeats itself until its request is dropped."""

import pytest

from handrail import Agent
from handrail.models.local import ChatLocal
from support.agents import Driver


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_loop_is_dropped_and_the_next_prompt_says_so(folder, logged, asynchronous):
    run = Driver(Agent(ChatLocal(model=str(folder), max_tokens=10**9)), None, asynchronous).run("LOOP")
    assert (run.status, run.text) == ("done", "Hello.")
    assert len(logged("load")) == 1
