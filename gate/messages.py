"""The `ToolMessage` that tells the model what became of a call."""

from collections.abc import Callable, Mapping, Sequence
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from handrail.base.images import with_images
from handrail.base.notes import Details, Origin, notes_on, stamp
from handrail.base.secrets import hide_known
from handrail.base.text import to_json, well_formed
from handrail.gate.outcome import Outcome
from handrail.prompts import render
from handrail.store.calls import CallRecord, CallStatus


def fit_for_model(text: str, max_length: int | None) -> str:
    """Mask the secrets in a tool's text, and cut it to length."""
    text = hide_known(text)
    if max_length and len(text) > max_length:
        text = f"{text[:max_length]}\n{render('results/cut', shown=max_length, total=len(text))}"
    return well_formed(text)


def result_message(
    id: str | None,
    tool: str | None,
    call: CallRecord | None,
    outcome: Outcome | None = None,
    in_doubt: Sequence[CallRecord] = (),
) -> ToolMessage:
    """Describe the call with this id in the messages, from its record and from its `outcome` if that is at hand.

    `in_doubt` are writes of its sub-agents whose outcome is unknown.
    """
    text = outcome.text if outcome else call.result if call else None
    status: CallStatus
    origin: Origin = "tool" if call and call.started and text is not None else "handrail"
    details = Details()
    if call and text is not None:
        edited = render("results/edited", args=to_json(call.args)) + "\n" if call.started and call.edited else ""
        details = _trust_notes(call, text, len(edited))
        if outcome and outcome.private:
            details["private"] = True
        text, status = edited + text, call.status
    elif call and call.status == "expired":
        text, status = render("results/expired"), "expired"
    elif call and (call.doubtful or call.status == "unknown"):
        text, status = render("results/unknown", tool=tool), "unknown"
    else:
        text, status = render("results/not_run" if call else "results/unrecorded"), "skipped"
    text = "\n".join([text, *(render("results/unknown", tool=write.tool) for write in in_doubt)])
    return ToolMessage(
        with_images(text, outcome.attachments if outcome else ()),
        id=uuid4().hex,
        tool_call_id=id or "",
        name=tool,
        artifact=outcome and outcome.artifact,
        status="success" if status in ("done", "answered") else "error",
        response_metadata=stamp(origin, **details | Details(status=status)),
    )


def status_of(message: ToolMessage) -> str:
    return notes_on(message).get("status", "done")


def with_results(
    messages: Sequence[AnyMessage], recorded: Callable[[AIMessage, list[str]], Mapping[str, CallRecord]]
) -> list[AnyMessage]:
    """Return the history with exactly one result directly after each call.

    The record closes open calls. It also replaces a result that a client wrote, such as the "Successfully handled"
    that Agent Chat UI adds when its user types past an approval. `recorded` looks up some of a reply's calls by id.
    """
    results: dict[tuple[int, str | None], ToolMessage] = {}
    made_at: dict[str | None, int] = {}  # a history from elsewhere may use an id more than once
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage):
            made_at.update((call["id"], index) for call in (*message.tool_calls, *message.invalid_tool_calls))
        elif isinstance(message, ToolMessage) and message.tool_call_id in made_at:
            key = made_at[message.tool_call_id], message.tool_call_id
            if key not in results or (notes_on(message) and not notes_on(results[key])):
                results[key] = message

    history: list[AnyMessage] = []
    for index, message in enumerate(messages):
        if not isinstance(message, ToolMessage):
            history.append(message)
        if isinstance(message, AIMessage):
            names = {str(c["id"]): c["name"] for c in (*message.tool_calls, *message.invalid_tool_calls)}
            given = {id: results[index, id] for id in names if (index, id) in results}
            doubted = [id for id in names if id not in given or not notes_on(given[id])]
            records = recorded(message, doubted) if doubted else {}
            for id, name in names.items():
                record = records.get(id)
                stands = id in given and (record is None or record.lost_its_result)
                history.append(given[id] if stands else result_message(id, name, record))
    return history


def _trust_notes(call: CallRecord, text: str, offset: int) -> Details:
    """Note that a result is untrusted, or else which stretch of it can vouch for a value."""
    if call.status == "answered":
        return Details(vouches=[offset + len(render("results/answered", text="")), offset + len(text)])
    if call.status not in ("done", "error", "invalid") or call.trust == "neutral" or text == render("results/nothing"):
        return Details()
    if call.trust == "untrusted":
        return Details(untrusted=True)
    kept, cut, _ = text.rpartition("\n" + render("results/cut", shown="\0", total="").partition("\0")[0])
    # The cut may have gone through a value, and its first half is another value.
    end = max(kept.rfind(" "), kept.rfind("\n"), kept.rfind('",') + 1) if cut else len(text)
    return Details(vouches=[offset, offset + end]) if call.status == "done" else Details()
