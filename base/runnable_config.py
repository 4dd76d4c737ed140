"""Keeps LangChain from handing the current run's config to what is invoked within it."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core.runnables.config import var_child_runnable_config


@contextmanager
def without_inherited_config() -> Iterator[None]:
    """A runnable that is invoked in this block gets only the config that it is passed."""
    token = var_child_runnable_config.set(None)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
