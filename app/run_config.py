"""Turns the `deps` and `config` of one call into the config that its graph is invoked with."""

from collections.abc import Mapping
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from handrail.base.errors import UsageError, choices
from handrail.graph.node import DEPS
from handrail.requests import RunOptions

_KEYS = ("callbacks", "tags", "metadata", "run_name", "run_id", "configurable")
_CHECKPOINT_KEYS = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


def run_config(options: RunOptions[Any]) -> RunnableConfig:
    """Check the options, and return a config that the runner may change."""
    for name in options.keys() - {"deps", "config"}:
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    given = {} if options.get("config") is None else options["config"]
    if not isinstance(given, Mapping) or not isinstance(values := given.get("configurable") or {}, Mapping):
        raise UsageError('config takes a LangChain config, as in {"callbacks": [handler], "tags": ["shop"]}.')
    # A node or a tool may pass on the config that it was given. That graph's own entries are left out.
    if not any(str(key).startswith("__") for key in values):
        for key in given.keys() - set(_KEYS):
            raise UsageError(f"config has no key {key!r} here. Choose from: {choices(str(key), _KEYS)}.")
        for key in values.keys() & set(_CHECKPOINT_KEYS):
            raise UsageError(f"config cannot set {key}. Name the thread with thread=.")
    own = {key: value for key, value in values.items() if key not in _CHECKPOINT_KEYS and str(key)[:2] != "__"}
    config = {key: value for key, value in given.items() if key in _KEYS}
    return cast(RunnableConfig, config | {"configurable": own | {DEPS: options.get("deps")}})
