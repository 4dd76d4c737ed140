"""The attempts at one reply: each request fitted to the context, and tried again after a passing failure."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AnyMessage

from handrail.base.errors import SEND_LESS, USE_VISION, ModelUnavailable
from handrail.base.images import images_in
from handrail.base.notes import Details, notes_on
from handrail.base.secrets import describe
from handrail.base.text import clip, to_json
from handrail.graph.node import NodeContext
from handrail.graph.request.reply_requirements import ReplyRequirements
from handrail.graph.request.shortening import Cut, cut_to, prompt_of, request_at, size_of, tokens_in
from handrail.graph.request.tool_selection.selection import Room, Selection, offered_before
from handrail.models.connection import Connection
from handrail.models.failures import backoff, is_about_the_reply, is_overflow, refused_features, replay_fallback
from handrail.models.portable import is_neutral
from handrail.models.providers.provider_fields import names_in
from handrail.models.relay import without_listeners
from handrail.models.replay import Fallback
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
        self._connection: Connection | None = None
        self._cut = Cut()
        self._fallback: Fallback | None = None
        self._sent: list[AnyMessage] = []
        self._room: int | None = None
        """Tokens of history, by our estimate, that stay below what the server has refused."""
        self._failures = self._unfinished = 0
        self._began = time.monotonic()
        self._shown = ""
        """Text that failed attempts have streamed, and that this attempt has yet to catch up with."""
        self._streamed: list[str] = []

    def attempt(self) -> Request:
        """Prepare the next attempt. This may connect to the model, so it can block."""
        context = self._context
        if self._connection is None:
            self._connection = context.agent.model.connect(context.loop)
            self._go_on_as_before()
            self._choose_tools(self._connection)
        if not self._connection.sees and self._asks_about_image():
            raise ModelUnavailable(f"{context.agent.model.name} cannot see images. {USE_VISION}")
        self._sent = self._prompt()
        if self._room and sum(map(size_of, self._sent)) > self._room:
            self._shorten(int(self._room * _SHARE))
        if (window := self._connection.window) is not None:
            self._fit(window)
        chat, messages = self._connection.prepare(self._sent, self._offer, self._fallback)
        on_text = self._on_text if context.watcher.on_event and self._requirements.allow_prose else None
        config = context.config if self._requirements.allow_prose else without_listeners(context.config)
        schemas, untagged = self._requirements.schemas, not self._connection.calls_natively(self._offer)
        return Request(chat, messages, self._sent, schemas, config, on_text, self._on_restart, untagged=untagged)

    def pause_after(self, error: Exception) -> float | None:
        """Seconds until the next attempt, or None if there is to be none."""
        self._shown, self._streamed = "".join(self._streamed) + self._shown, []
        if is_about_the_reply(error):
            return None
        features = refused_features(error, names_in(self._sent))
        self._unfinished += isinstance(error, IncompleteStreamError)
        if self._unfinished > 1:  # some servers never say that a stream is over
            features.append("streams")
        if self._asks_about_image():  # without it, the model would make one up
            features = [feature for feature in features if feature != "images"]
        if self._connection and not is_overflow(error) and (other := self._connection.without_feature(features)):
            self._connection = other
            return 0
        if (fallback := replay_fallback(error)) and self._fall_back(fallback):
            return 0
        pause = backoff(error, self._failures, time.monotonic() - self._began)
        if pause is None and is_overflow(error):
            self._room = int(sum(map(size_of, self._sent)) * _BELOW_REFUSED)
            return 0 if self._shorten(int(self._room * _SHARE)) or self._fall_back("plain") else None
        self._failures += 1
        if pause is not None:
            log.info(
                "%s: %s. Trying again in %.0f s.", self._context.agent.model.name, clip(describe(error), 120), pause
            )
        return pause

    def finish(self) -> Details:
        """For a request that has worked. Returns notes for its reply, on how it was asked for."""
        if self._shown:
            self._start_over("")
        agent = self._context.agent
        names = [definition["function"]["name"] for definition in self._offer.among(agent.model.definitions)]
        notes: Details = {"model": agent.model.name, "offer": agent.offer(tuple(names))}
        if self._new_tools is not None:
            notes["tools"] = self._new_tools
        if self._fallback:
            notes["earlier_replies"] = self._fallback
        if self._connection:
            self._connection.confirm()
        if self._connection and any(self._cut):
            notes |= {"cut": list(self._cut), "window": self._connection.window, "room": self._room}
        return notes

    def _prompt(self) -> list[AnyMessage]:
        return prompt_of(self._context.agent.system, self._messages, self._cut)

    def _fall_back(self, fallback: Fallback) -> bool:
        """Send the earlier replies in a simpler form. Returns whether that changes the request."""
        replies = [message for message in self._sent if message.type == "ai"]
        if (
            self._fallback in (fallback, "prose")
            or not replies
            or (fallback == "plain" and all(map(is_neutral, replies)))
        ):
            return False
        log.debug("%s is sent its earlier replies without their reasoning.", self._context.agent.model.name)
        self._fallback = fallback
        return True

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
                cut, window = Cut(*notes.get("cut", ())), self._connection and self._connection.window
                same = (notes.get("model"), notes.get("window")) == (self._context.agent.model.name, window)
                if same and cut.start <= index and self._messages[cut.start].type != "tool":
                    self._cut, self._room = cut, notes.get("room")
                return

    def _fit(self, window: int) -> None:
        agent, extra, names = self._context.agent, self._offer.extra, self._offer.names
        tools = agent.catalogue.tokens_in(names) if agent.catalogue and names else agent.size_of_tools
        tools += tokens_in(to_json(extra)) if extra else 0
        room = window - min(window // 5, 4096) - tools  # the reply needs room too
        if sum(map(size_of, self._sent)) <= room:
            return
        self._shorten(int(room * _SHARE))
        # The estimate errs high, so the server has the last word on a near miss.
        if (needed := sum(map(size_of, self._sent)) + tools) > 1.5 * window:
            raise ModelUnavailable(
                f"The request and the tools take about {needed:,} tokens, and {agent.model.name} holds {window:,}. "
                + SEND_LESS
            )

    def _shorten(self, budget: int) -> bool:
        """Whether the request got any smaller."""
        cut = cut_to(budget - sum(map(size_of, self._context.agent.system)), self._messages)
        shorter = prompt_of(self._context.agent.system, self._messages, cut)
        if gained := sum(map(size_of, shorter)) < sum(map(size_of, self._sent)):
            log.info("The conversation is too long for the model, so it is sent in a shortened form.")
            self._cut, self._sent = cut, shorter
        return gained

    def _asks_about_image(self) -> bool:
        return any(images_in(m.content) for m in self._messages[request_at(self._messages, len(self._messages) - 1)])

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
