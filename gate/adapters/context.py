"""Reads from a user's graph what the gate needs: the thread, its user, the turn, and what the model has read."""

import asyncio
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig

from handrail.base.errors import WrongUser
from handrail.base.langgraph_internals import checkpoint_id, checkpointer_of, configured, runtime_of
from handrail.base.memo import Memo
from handrail.base.notes import notes_on, stamp
from handrail.base.text import clip, to_json, well_formed
from handrail.gate.callers import account_in, may_review, name_of
from handrail.gate.config import GateConfig
from handrail.gate.context import GateContext, Position
from handrail.gate.execution import calling_context
from handrail.store.threads import Thread
from handrail.tools.definition.context import Context

_relabelled: Memo[tuple[object, AnyMessage]] = Memo()


class HostContext(GateContext):
    def record_ids(self, reply: AIMessage) -> list[str]:
        """Providers repeat and omit the ids of calls, so the reply and the place in it count too.

        So does the gate's name, since two gates may be sent one reply.
        """
        names = (f"{reply.id or to_json(call)} {index} {call['id']}" for index, call in enumerate(reply.tool_calls))
        return [hashlib.sha256(well_formed(f"{self.gate.name} {name}").encode()).hexdigest()[:16] for name in names]


def messages_of(state: Any, key: str = "messages") -> list[AnyMessage]:
    """Take the messages from a state in any of the forms that `ToolNode` takes."""
    given = state if isinstance(state, list) else _field(state, key)
    messages: list[Any] = convert_to_messages(given or ())
    return messages


def latest_reply(messages: Sequence[AnyMessage]) -> int | None:
    return next((index for index in reversed(range(len(messages))) if messages[index].type == "ai"), None)


def host_context(
    gate: GateConfig,
    config: RunnableConfig,
    state: Any,
    history: Sequence[AnyMessage],
    reply: AIMessage | None,
    loop: asyncio.AbstractEventLoop | None,
) -> GateContext:
    """Describe the run in which the model has read `history` and then given `reply`."""
    parent = calling_context.get()
    delegated = parent is not None or "lc_tool_call_id" in config.get("metadata", {})
    request = next((index for index in reversed(range(len(history))) if _is_request(history[index])), None)
    turn = parent.turn if parent else _id_of(history[request], request) if request is not None else None
    thread = str(configured(config, "thread_id") or turn or (reply and reply.id))
    # Without a checkpointer, the store cannot say what the replies of earlier turns had read.
    own_from = 0 if checkpointer_of(config) else request or 0
    read = [_as_read(message, delegated, own=index >= own_from) for index, message in enumerate(history)]
    _, checkpoint, namespace = Position.of(config)
    step = f"{namespace}|{checkpoint_id(config, namespace)}"
    user = parent.user if parent else _owner(gate, config, state, thread, history)
    context = runtime_of(config).context
    return HostContext(
        gate=gate,
        tool_context=Context(user, {} if context is None else context, thread, deps=gate.require_deps()),
        loop=loop,
        config=config,
        state=state,
        position=Position(step, checkpoint, namespace),  # `create_agent` gives each call of a step its own task
        hosted=True,
        root="",  # a summary can replace the first message, so nothing but its thread names a conversation
        conversation=None,
        turn=turn or gate.store.calls.latest_turn(thread) or thread,
        history=[*parent.history, *read] if parent else read,
        reply=reply,
        shows_whole_turn=request is not None,
        delegated=delegated,
    )


def _field(state: Any, name: str) -> Any:
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def _is_request(message: AnyMessage) -> bool:
    """LangChain marks the messages that it writes in the user's role, such as a summary, with `lc_source`."""
    written = message.additional_kwargs.get("lc_source") or notes_on(message).get("origin") == "handrail"
    return message.type == "human" and not written


def _id_of(message: AnyMessage, index: int) -> str:
    return message.id or hashlib.sha256(well_formed(f"{index} {message.text}").encode()).hexdigest()[:16]


def _as_read(message: AnyMessage, delegated: bool, *, own: bool) -> AnyMessage:
    """Label a message for the rule on untrusted text, which takes any reply without an origin for an outsider's."""
    changes: dict[str, Any]
    if message.type == "human" and delegated:  # a model or a tool wrote the task, not the user
        changes = {"name": "the calling tool"}
    elif message.type == "ai" and own and "origin" not in notes_on(message) and _is_generated(message):
        changes = {"response_metadata": stamp("model")}
    else:
        return message
    known = _relabelled.get(message)
    if not known or known[0] is not message.content:
        known = _relabelled.put(message, (message.content, message.model_copy(update=changes)))
    return known[1]


def _is_generated(reply: AnyMessage) -> bool:
    """Whether a chat model made this message, as opposed to a client that has put it together from text."""
    return bool(reply.response_metadata or getattr(reply, "usage_metadata", None)) or str(reply.id).startswith("lc_run")


def _owner(
    gate: GateConfig, config: RunnableConfig, state: Any, thread: str, history: Sequence[AnyMessage]
) -> str | None:
    """Put the thread on record, and return its user. Raises `WrongUser` if this run names another."""
    account = account_in(config)
    named = name_of(account) or configured(config, "user") or _field(state, "user")
    user = named if isinstance(named, str) else None
    title = well_formed(clip(next((message.text for message in history if message.type == "human"), ""), 200))
    owner = gate.store.hosted_threads.enter(Thread(thread, gate.name, user, title, None, "hosted", 0)).user
    if user not in (None, owner) and not may_review(account):
        raise WrongUser(f"Thread {thread} belongs to another user. Start a new thread.")
    return owner
