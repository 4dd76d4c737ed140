"""How a call ended, and how that is read from what its tool returned."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

from handrail.base.as_json import jsonable
from handrail.base.images import image, images_in, is_image
from handrail.base.secrets import describe
from handrail.base.text import to_json
from handrail.prompts import render
from handrail.tools.definition.tool import PrivateText


@dataclass(frozen=True)
class Outcome:
    status: Literal["done", "error", "unknown", "paused"]
    text: str
    """For the model; or, if the outcome is unknown, the cause for a person."""
    doubtful: bool = False
    """Whether it is a write that may or may not have happened."""
    seconds: float = 0
    attachments: Sequence[dict[str, Any]] = ()
    """Images, and other content blocks that are not text."""
    artifact: Any = None
    commands: Sequence[Command[Any]] = ()
    """What the tool returned for the graph. The call's own message in them is an empty placeholder."""
    quotes_outsider: bool = False
    private: bool = False
    answers: Sequence[Any] = ()
    """For a paused call: what its `interrupt()`s have been given so far."""
    error: BaseException | None = None
    """What the tool raised."""
    reraise: BaseException | None = None
    """What the graph has to be given once the outcome is on record, such as a `GraphInterrupt`."""
    late: "Future[Outcome] | None" = None
    """For a write that timed out: how it ends after all."""
    blocks: Sequence[Any] = ()
    """The content of the tool's own `ToolMessage`, if that is a list without images."""
    additional_kwargs: dict[str, Any] = field(default_factory=dict)

    @property
    def intact_blocks(self) -> list[Any]:
        """The blocks, unless the text has been masked or cut since it was read from them."""
        text = "\n".join(_text_of_block(block) for block in self.blocks if _is_text(block))
        return list(self.blocks) if text == self.text else []


def outcome_of(value: Any, call_id: str | None) -> Outcome:
    """Read a tool's return value: a `ToolMessage`, a `Command`, a list of those, or any other value."""
    parts = list(value) if isinstance(value, list | tuple) else [value]
    if parts and all(isinstance(part, ToolMessage | Command) for part in parts):
        return _of_langgraph_outputs(parts, call_id)
    if any(is_image(part) or _is_pillow(part) for part in parts):
        parts = [image(part) if _is_pillow(part) else part for part in parts]
        return Outcome("done", "\n".join(map(_text_of_block, parts)), attachments=images_in(parts))
    return Outcome("done", as_text(value), private=isinstance(value, PrivateText))


def as_text(value: Any) -> str:
    """Turn a tool's result into text. Never raises: a write has happened, whatever it returned."""
    if value is None:
        return render("results/nothing")
    try:
        data = jsonable(value)
        return data if isinstance(value, str | bytes | bytearray | memoryview) else to_json(data)
    except Exception as error:
        return render("results/unprintable", error=describe(error))


def messages_in(command: Command[Any]) -> list[BaseMessage]:
    update = command.update
    if isinstance(update, list) and all(isinstance(each, BaseMessage) for each in update):  # the state is a list
        return list(update)
    given = update.get("messages", []) if isinstance(update, dict) else []
    return convert_to_messages(given if isinstance(given, list) else [given])


def with_messages(command: Command[Any], messages: list[BaseMessage]) -> Command[Any]:
    """Return the command with other messages in place of those that `messages_in` has found."""
    update = command.update
    return replace(command, update={**update, "messages": messages} if isinstance(update, dict) else messages)


def with_result(command: Command[Any], result: ToolMessage) -> Command[Any]:
    """Return the command with `result` in place of its own message for the same call, if it has one."""
    messages = messages_in(command)
    if not any(answers(message, result.tool_call_id) for message in messages):
        return command
    messages = [result if answers(message, result.tool_call_id) else message for message in messages]
    return with_messages(command, messages)


def answers(message: object, call_id: str | None) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id == call_id


def _of_langgraph_outputs(parts: Sequence[ToolMessage | Command[Any]], call_id: str | None) -> Outcome:
    commands = [part for part in parts if isinstance(part, Command)]
    own = [part for part in parts if isinstance(part, ToolMessage)]
    own += [
        m for command in commands for m in messages_in(command) if isinstance(m, ToolMessage) and answers(m, call_id)
    ]
    commands = [with_result(command, ToolMessage("", tool_call_id=call_id or "")) for command in commands]
    if not own:
        return Outcome("done", as_text(None), commands=commands)
    blocks = [own[0].content] if isinstance(own[0].content, str) else own[0].content
    return Outcome(
        "error" if own[0].status == "error" else "done",
        "\n".join(_text_of_block(block) for block in blocks if _is_text(block) or is_image(block)),
        attachments=[block for block in blocks if isinstance(block, dict) and not _is_text(block)],
        artifact=own[0].artifact,
        blocks=() if isinstance(own[0].content, str) or images_in(blocks) else blocks,
        additional_kwargs=own[0].additional_kwargs,
        commands=commands,
    )


def _is_pillow(value: Any) -> bool:
    return type(value).__module__.startswith("PIL.")


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or (isinstance(block, dict) and block.get("type") == "text")


def _text_of_block(block: Any) -> str:
    if is_image(block):
        return render("images/attached")
    return str(block.get("text")) if isinstance(block, dict) and _is_text(block) else as_text(block)
