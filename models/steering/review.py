"""A second look at a model's first write, since a small model calls whatever tool it has, and only once."""

from collections.abc import Mapping, Sequence
from typing import Any

from handrail.base.schema.walk import Schema
from handrail.base.text import clip
from handrail.models.steering.conversation import Call
from handrail.models.steering.engine import Turn
from handrail.models.steering.record import Correction
from handrail.models.steering.schemas import calls_schema
from handrail.models.steering.tools import Tools
from handrail.prompts import render

MAX_QUOTED = 1500


def turns(request: str, write: Call, tools: Tools) -> list[Turn]:
    """Each example has turns of its own, or a model takes one for the question."""
    about = clip(tools.about.get(write.name, ""), MAX_QUOTED)
    question = render("steering/review", request=clip(request, MAX_QUOTED), tool=write.name, about=about)
    parts = [*render("steering/review_examples").split("\n\n"), question]
    return [Turn("assistant" if index % 2 else "user", part) for index, part in enumerate(parts)]


def correction(
    answer: Mapping[str, Any], writes: Sequence[Call], offered: Mapping[str, Schema], reads: str
) -> Correction | None:
    """Object if calls are missing, or if the tool does not fit. Only a request for one call can fit poorly."""
    write, count = writes[0], answer.get("calls_needed", 0)
    if count > len(writes):
        more = calls_schema(offered, "calls_needed", count)
        return Correction(write.error(render("steering/more_calls", **answer)), more)
    if count != 1 or answer["fits"]:
        return None
    text = render("steering/poor_fit", tool=write.name, **answer)
    return Correction(write.error(f"{text}\n{render('steering/look_instead', tools=reads)}" if reads else text))
