"""The steps of a steered model, as it writes them."""

import json


def calls(*made):
    """Each call is a name and its arguments."""
    step = {"thought": "So.", "calls": [{"name": name, "arguments": arguments} for name, arguments in made]}
    return json.dumps(step, ensure_ascii=False)


def replies(text):
    return json.dumps({"thought": "So.", "calls": [], "reply_kind": "answer", "reply_in": "English", "reply": text})


def held(kind):
    """A reply that the grammar ends after its kind."""
    return json.dumps({"thought": "So.", "calls": [], "reply_kind": kind})


def reviews(fits=True, calls_needed=1):
    """The model's comparison of its first write with the request."""
    return json.dumps({"wanted": "a table", "offered": "a book", "fits": fits, "calls_needed": calls_needed})
