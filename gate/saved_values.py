"""Stores values of a user's graph with a call: the answers to its `interrupt()`s, its artifact and its `Command`s."""

import base64
import json
from contextlib import suppress
from typing import Any

from handrail.base.as_json import jsonable
from handrail.base.langgraph_internals import checkpointer_of
from handrail.gate.context import GateContext
from handrail.store.calls import SavedValue


def pack(value: Any, context: GateContext) -> SavedValue:
    """As JSON where that loses nothing, and otherwise as the graph's own checkpointer would save it."""
    with suppress(TypeError, ValueError):
        if json.loads(json.dumps(value)) == value:
            return {"data": value}
    if context.hosted and (saver := checkpointer_of(context.config)):
        kind, data = saver.serde.dumps_typed(value)
        return {"data": base64.b64encode(data).decode(), "serialized_as": kind}
    return {"data": jsonable(value)}


def unpack(saved: SavedValue, context: GateContext) -> Any:
    if "serialized_as" in saved and context.hosted and (saver := checkpointer_of(context.config)):
        return saver.serde.loads_typed((saved["serialized_as"], base64.b64decode(saved["data"])))
    return saved["data"]
