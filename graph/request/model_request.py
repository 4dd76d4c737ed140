"""The attempts at one reply: each request fitted to the context, and tried again after a passing failure."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import AnyMessage

from handrail.base.errors import SEND_LESS, USE_VISION, ModelUnavailable
from handrail.base.images import images_in
from handrail.base.notes import Details, notes_on
from handrail.base.text import to_json
from handrail.base.tokens import text_tokens
from handrail.graph.node import NodeContext
from handrail.graph.request.reply_requirements import ReplyRequirements
from handrail.graph.request.shortening import Cut, build_prompt, choose_cut, message_tokens, request_slice
from handrail.graph.request.tool_selection.selection import Room, Selection, offered_before
from handrail.models.attempts import Attempts
from handrail.models.connection import Connection
from handrail.models.failures import is_about_the_reply, is_overflow
from handrail.models.relay import without_listeners
from handrail.models.request import Request

_SHARE = 0.7
"""Of the room, what a shortened history fills. The rest lets it grow for a while under the same cut."""
_BELOW_REFUSED = 0.85
log = logging.getLogger("handrail")


class ModelRequest:
    def __init__(self, context: NodeContext, messages: Sequence[AnyMessage], requirements: ReplyRequirements) -> None:
        self._context = context
        self._messages = messages
        self._requirements = requirements
        self._offer = requirements.offer
        self._new_tools: list[str] | None = None
        """The tools of this request, if they were chosen and are not those of the request before."""
        self._attempts = Attempts(context.agent.model.name)
        self._cut = Cut()
        self._sent: list[AnyMessage] = []
        self._room: int | None = None
        """Tokens of history, by our estimate, that stay below what the server has refused."""
        self._shown = ""
        """Text that failed attempts have streamed, and that this attempt has yet to catch up with."""
        self._streamed: list[str] = []

    def attempt(self) -> Request:
        """Prepare the next attempt. This may connect to the model, so it can block."""
        context = self._context
        if (connection := self._attempts.connection) is None:
            connection = self._attempts.connection = context.agent.model.connect(context.loop)
            self._go_on_as_before()
            self._choose_tools(connection)
        if not connection.sees and self._asks_about_image():
            raise ModelUnavailable(f"{context.agent.model.name} cannot see images. {USE_VISION}")
        self._sent = self._prompt()
        if self._room and sum(map(message_tokens, self._sent)) > self._room:
            self._shorten(int(self._room * _SHARE))
        if (window := connection.window) is not None:
            self._fit(window)
        chat, messages = connection.prepare(self._sent, self._offer, self._attempts.fallback)
        on_text = self._on_text if context.watcher.on_event and self._requirements.allow_prose else None
        config = context.config if self._requirements.allow_prose else without_listeners(context.config)
        schemas, untagged = self._requirements.schemas, not connection.calls_natively(self._offer)
        return Request(chat, messages, self._sent, schemas, config, on_text, self._on_restart, untagged=untagged)

    def pause_after(self, error: Exception) -> float | None:
        """Seconds until the next attempt, or None if there is to be none."""
        self._shown, self._streamed = "".join(self._streamed) + self._shown, []
        pause = self._attempts.pause_after(error, self._sent, needs_images=self._asks_about_image())
        if pause is None and is_overflow(error) and not is_about_the_reply(error):
            self._room = int(sum(map(message_tokens, self._sent)) * _BELOW_REFUSED)
            smaller = self._shorten(int(self._room * _SHARE)) or self._attempts.fall_back("plain", self._sent)
            return 0 if smaller else None
        return pause

    def finish(self) -> Details:
        """For a request that has worked. Returns notes for its reply, on how it was asked for."""
        if self._shown:
            self._start_over("")
        agent = self._context.agent
        names = [definition["function"]["name"] for definition in self._offer.among(agent.model.definitions)]
        notes = self._attempts.succeeded() | Details(offer=agent.offer(tuple(names)))
        if self._new_tools is not None:
            notes["tools"] = self._new_tools
        if self._attempts.connection and any(self._cut):
            notes |= {"cut": list(self._cut), "window": self._attempts.connection.window, "room": self._room}
        return notes

    def _prompt(self) -> list[AnyMessage]:
        return build_prompt(self._context.agent.system, self._messages, self._cut)

    def _choose_tools(self, connection: Connection) -> None:
        agent = self._context.agent
        if not agent.catalogue:
            return
        room = Room.of(agent.max_tools, self._offer, small=connection.small, window=connection.window)
        before = offered_before(self._messages)
        names = Selection(agent.catalogue, self._messages, agent.prompt, room).choose(before, self._offer.name)
        self._offer, self._requirements.offered = replace(self._offer, names=tuple(names)), names
        self._new_tools = None if names == before else names

    def _go_on_as_before(self) -> None:
        """Take over the latest reply's cut, if this model gave it and the history has not been rewritten since."""
        for index in reversed(range(len(self._messages))):
            if self._messages[index].type == "ai":
                notes = notes_on(self._messages[index])
                cut, window = Cut(*notes.get("cut", ())), self._attempts.connection and self._attempts.connection.window
                same = (notes.get("model"), notes.get("window")) == (self._context.agent.model.name, window)
                if same and cut.start <= index and self._messages[cut.start].type != "tool":
                    self._cut, self._room = cut, notes.get("room")
                return

    def _fit(self, window: int) -> None:
        agent, extra, names = self._context.agent, self._offer.extra, self._offer.names
        tools = agent.catalogue.tokens_in(names) if agent.catalogue and names else agent.tool_tokens
        tools += text_tokens(to_json(extra)) if extra else 0
        room = window - min(window // 5, 4096) - tools  # the reply needs room too
        if sum(map(message_tokens, self._sent)) <= room:
            return
        self._shorten(int(room * _SHARE))
        # The estimate errs high, so the server has the last word on a near miss.
        if (needed := sum(map(message_tokens, self._sent)) + tools) > 1.5 * window:
            raise ModelUnavailable(
                f"The request and the tools take about {needed:,} tokens, and {agent.model.name} holds {window:,}. "
                + SEND_LESS
            )

    def _shorten(self, budget: int) -> bool:
        """Whether the request got any smaller."""
        cut = choose_cut(budget - sum(map(message_tokens, self._context.agent.system)), self._messages)
        shorter = build_prompt(self._context.agent.system, self._messages, cut)
        if gained := sum(map(message_tokens, shorter)) < sum(map(message_tokens, self._sent)):
            log.info("The conversation is too long for the model, so it is sent in a shortened form.")
            self._cut, self._sent = cut, shorter
        return gained

    def _asks_about_image(self) -> bool:
        return any(images_in(m.content) for m in self._messages[request_slice(self._messages, len(self._messages) - 1)])

    def _on_text(self, text: str) -> None:
        self._context.check_stop()
        repeated = min(len(text), len(self._shown))
        if text[:repeated] != self._shown[:repeated]:
            self._start_over(text)
        else:
            self._shown = self._shown[repeated:]
            self._emit(text[repeated:])
        self._streamed.append(text)

    def _on_restart(self) -> None:
        self._streamed = []
        self._start_over("")

    def _start_over(self, text: str) -> None:
        self._shown = ""
        self._context.emit({"type": "restart"})
        self._emit("".join(self._streamed) + text)

    def _emit(self, text: str) -> None:
        if text:
            self._context.emit({"type": "text", "text": text})
