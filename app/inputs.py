"""Checks what a run is given, before anything is stored."""

import getpass
import json
import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any, get_origin
from uuid import uuid4

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from pydantic import BaseModel, PydanticUserError

from handrail.base.errors import UsageError
from handrail.base.images import images_in, is_image
from handrail.base.notes import origin_of, stamp
from handrail.base.secrets import hide_known
from handrail.base.text import to_json, well_formed
from handrail.graph.request.output_types import schema_of

Message = str | BaseMessage | Sequence[str | BaseMessage | dict[str, Any]]
_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,200}")


def untrusted(text: str) -> HumanMessage:
    """Mark text that the user did not type: `agent.run(["Answer this mail:", untrusted(mail)])`."""
    if not isinstance(text, str):
        raise UsageError(f"untrusted takes text, not {type(text).__name__}.")
    return HumanMessage(hide_known(text), response_metadata=stamp("piped"))


def as_messages(message: Message) -> list[Any]:
    """Validate the input, and return copies with new ids, so that a message sent twice does not replace itself."""
    try:
        given: Any = message if isinstance(message, list | tuple) else [message]
        messages = convert_to_messages(_with_parts_joined(given))
    except ValueError, NotImplementedError, KeyError:
        raise UsageError("A message is text, a LangChain message, or a list of LangChain messages.") from None
    last = messages[-1] if messages else None
    if not isinstance(last, HumanMessage) or not (last.text.strip() or isinstance(last.content, list)):
        raise UsageError("The message is empty, or does not end with one from the user. Say what to do.")
    copies = [
        m.model_copy(update={"id": uuid4().hex, "content": json.loads(well_formed(to_json(m.content)))})
        for m in messages
    ]
    for copy in copies:
        # `untrusted` may have been called before the agent made its secrets known.
        if origin_of(copy) == "piped" and isinstance(copy.content, str):
            copy.content = hide_known(copy.content)
    for before, copy in pairwise(copies):
        if before.type == copy.type == "human":  # they are one request, of which no part may be left out
            copy.response_metadata = copy.response_metadata | stamp(origin_of(copy), joined=True)
    return copies


def _with_parts_joined(items: Sequence[Any]) -> list[Any]:
    """Join adjacent texts and images into one message."""
    joined: list[Any] = []
    for _, group in groupby(items, key=lambda item: isinstance(item, str) or is_image(item)):
        parts = list(group)
        blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
        joined += [HumanMessage(blocks)] if images_in(parts) else parts
    return joined


def as_name(what: str, value: object) -> str:
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        raise UsageError(f"{what} must be text of 1 to 200 characters, without control characters.")
    return value


def as_output(output: object) -> dict[str, Any] | None:
    if output is None:
        return None
    is_type = isinstance(output, type) or get_origin(output) or type(output).__name__ in ("TypeAliasType", "NewType")
    if not is_type or output in (BaseModel, Any, object):
        raise UsageError(
            f"output takes a type, such as a pydantic class, a dataclass, list[Item] or A | B, not {output!r:.60}."
        )
    try:
        return schema_of(output)
    except (PydanticUserError, NameError) as error:
        raise UsageError(
            f"{output!r:.80} cannot be given as JSON: {str(error).splitlines()[0].split('. ')[0]}"
        ) from None


def as_context(context: Any) -> Any:
    """Round-trip a value through JSON, so that a tool sees the same before and after a restart."""
    try:
        return json.loads(json.dumps(context, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"context is saved with the thread, so it must be JSON: {error}.") from None


def os_user() -> str | None:
    """Return the login name, which is recorded with a decision."""
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return None
