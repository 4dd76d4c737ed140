"""Grammars, in llguidance's dialect of Lark, that hold the model to a tool's schema."""

import json

from handrail.models.steering.engine import Bound, Held
from handrail.models.steering.schemas import BOUNDS, enforceable

# The spacing that the model was trained with, and no other, so that no token goes on indentation.
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}

# A grammar that came to an end would end the request, which the worker has to avoid.
_ENDLESS = r"/(.|\n)*/"
_PLAIN = {"answer": None, "anything": f"start: {_ENDLESS}", "from letter": rf"start: /[^\x00-\x7f]/ {_ENDLESS}"}


def of(bound: Bound) -> str | None:
    if isinstance(bound, Held):
        limits = BOUNDS | {"pattern"} if bound.grip == "limits" else frozenset()
        schema = {} if bound.grip == "object" else enforceable(bound.schema, limits)
        root = json.dumps(schema | {"type": "object", "x-guidance": _SPACING})
        return f'start: " " arguments ("}}," | "}}]") {_ENDLESS}\narguments: %json {root}'
    return _PLAIN[bound]
