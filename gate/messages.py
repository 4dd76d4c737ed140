"""What the model is told about a call."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import ToolMessage

from handrail.base.as_json import jsonable
from handrail.base.images import image, images_in, is_image, with_images
from handrail.base.notes import notes_on, stamp
from handrail.base.secrets import describe, hide_known
from handrail.base.text import to_json, well_formed
from handrail.graph.events import ResultEvent
from handrail.prompts import render
from handrail.store.calls import CallRecord

REFUSED = "refused"
"""The basis of a call whose tool looked at the world and raised, so that its result is the tool's text."""


def as_text(value: Any) -> str:
    """What a tool returned, as text. Never raises: a write has happened, whatever it returned."""
    if value is None:
        return render("results/nothing")
    try:
        data = jsonable(value)
        return data if isinstance(value, str | bytes | bytearray | memoryview) else to_json(data)
    except Exception as error:
        return render("results/unprintable", error=describe(error))


def split_images(value: Any) -> tuple[Any, list[dict[str, Any]]]:
    """What a tool returned, with a mark in place of each image, and the images."""
    parts = list(value) if isinstance(value, list | tuple) else [value]
    if not any(is_image(part) or _is_pillow(part) for part in parts):
        return value, []
    parts = [image(part) if _is_pillow(part) else part for part in parts]
    texts = [render("images/attached") if is_image(part) else _text_of(part) for part in parts]
    return "\n".join(texts), images_in(parts)


def _is_pillow(value: Any) -> bool:
    return type(value).__module__.startswith("PIL.")


def _text_of(part: Any) -> str:
    return str(part.get("text")) if isinstance(part, dict) and part.get("type") == "text" else as_text(part)


def fitted(text: str, most: int) -> str:
    """Text from a tool, made fit for the store and the model."""
    text = hide_known(text)
    if len(text) > most:
        text = f"{text[:most]}\n{render('results/cut', shown=most, total=len(text))}"
    return well_formed(text)


def result_message(call: CallRecord, text: str | None = None, images: Sequence[dict[str, Any]] = ()) -> ToolMessage:
    """`text` is for a read, whose result the record does not keep. It keeps no images."""
    text = (call.result or "") if text is None else text
    before = render("results/edited", args=to_json(call.args)) + "\n" if call.started and call.edited else ""
    content = with_images(before + text, images)
    notes = _trust_notes(call, text, len(before))
    return _message(call.id, call.tool, content, call.status, from_tool=bool(call.started), **notes)


def _trust_notes(call: CallRecord, text: str, offset: int) -> dict[str, Any]:
    """Whether a result is untrusted, or else which stretch of it can vouch for a value."""
    if call.status == "answered":
        return {"vouches": [offset + len(render("results/answered", text="")), offset + len(text)]}
    spoke = call.status in ("done", "error") or (call.status == "invalid" and call.basis == REFUSED)
    if not spoke or call.trust == "neutral" or text == render("results/nothing"):
        return {}
    if call.trust == "untrusted":
        return {"untrusted": True}
    kept, cut, _ = text.rpartition("\n" + render("results/cut", shown="\0", total="").partition("\0")[0])
    # The cut may have gone through a value, and its first half is another value.
    end = max(kept.rfind(" "), kept.rfind("\n"), kept.rfind('",') + 1) if cut else len(text)
    return {"vouches": [offset, offset + end]} if call.status == "done" else {}


def closing_message(id: str, tool: str | None, call: CallRecord | None) -> ToolMessage:
    """The result of a call that was left open when the conversation went on."""
    if call and call.result is not None:
        return result_message(call)
    if call and call.status == "expired":
        return _message(id, tool, render("results/expired"), "expired")
    if call and call.doubtful:
        return _message(id, tool, render("results/unknown", tool=tool), "unknown")
    return _message(id, tool, render("results/not_run" if call else "results/unrecorded"), "skipped")


def status_of(message: ToolMessage) -> str:
    return str(notes_on(message).get("status", "done"))


def result_event(message: ToolMessage) -> ResultEvent:
    id, tool = message.tool_call_id, message.name or ""
    return {"type": "result", "id": id, "tool": tool, "status": status_of(message), "result": str(message.text)}


def _message(
    id: str, tool: str | None, content: str | list[Any], status: str, *, from_tool: bool = False, **notes: Any
) -> ToolMessage:
    return ToolMessage(
        content,
        id=uuid4().hex,
        tool_call_id=id,
        name=tool,
        status="success" if status in ("done", "answered") else "error",
        response_metadata=stamp("tool" if from_tool else "handrail", status=status, **notes),
    )
