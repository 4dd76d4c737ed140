"""Builds the request for one reply: fits it to the context window, and retries it after a transient error."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from langchain_core.messages import AIMessage, AnyMessage

from handrail.base.errors import FinalAdvice, RequestUnfit
from handrail.base.images import images_in
from handrail.base.notes import Details, notes_on
from handrail.base.text import to_json
from handrail.base.tokens import text_tokens
from handrail.graph.node import NodeContext
from handrail.graph.request.reply_requirements import ReplyRequirements
from handrail.graph.request.shortening import Cut, build_prompt, choose_cut, request_slice, total_tokens
from handrail.graph.request.system_prompt import SystemPrompt
from handrail.graph.request.tool_selection.selection import Selection, ToolBudget, offered_before
from handrail.models.attempts import Attempts
from handrail.models.charges import emptied
from handrail.models.connection import Connection
from handrail.models.failures import is_about_the_reply, is_overflow
from handrail.models.relay import without_listeners
from handrail.models.request import Request

_FILL_RATIO = 0.7
"""The share of the token limit that a shortened history fills. The rest lets it grow under the same cut."""
_OVERFLOW_MARGIN = 0.85
log = logging.getLogger("handrail")


class ModelRequest:
    def __init__(
        self,
        context: NodeContext,
        system: SystemPrompt,
        messages: Sequence[AnyMessage],
        requirements: ReplyRequirements,
    ) -> None:
        self._context = context
        self._system = system
        self._messages = messages
        self._requirements = requirements
        self._offer = requirements.offer
        self._new_tools: list[str] | None = None
        """The selected tools, if they differ from those of the previous request."""
        self._attempts = Attempts(context.agent.model.name)
        self._cut = Cut()
        self._sent: list[AnyMessage] = []
        self._token_limit: int | None = None
        """The estimated tokens of history that fit, learned from the server's overflow error."""
        self._already_shown = ""
        """Text that failed attempts have streamed and this attempt has not repeated yet."""
        self._streamed: list[str] = []
        self._prepared: Request | None = None
        self._latest: Request | None = None

    def prepare_if_quick(self) -> None:
        """Prepare the first attempt ahead, unless that can block. It saves an async run one trip to a thread."""
        agent = self._context.agent
        if agent.model.is_connected(self._context.loop) and not agent.catalogue:
            with suppress(Exception):  # `attempt` raises it again, where it is handled
                self._prepared = self.attempt()

    def take_prepared(self) -> Request | None:
        prepared, self._prepared = self._prepared, None
        return prepared

    def attempt(self) -> Request:
        """Prepare the next attempt. This may connect to the model, so it can block."""
        context = self._context
        if (connection := self._attempts.connection) is None:
            connection = self._attempts.connection = context.agent.model.connect(context.loop)
            self._restore_cut()
            self._choose_tools(connection)
        if not connection.sees and self._asks_about_image():
            raise RequestUnfit(f"{context.agent.model.name} cannot see images.", FinalAdvice.USE_VISION)
        self._sent = build_prompt(self._system.messages, self._messages, self._cut)
        if self._token_limit and total_tokens(self._sent) > self._token_limit:
            self._shorten(int(self._token_limit * _FILL_RATIO))
        if (window := connection.window) is not None:
            self._fit_window(window)
        chat, messages = connection.prepare(self._sent, self._offer, self._attempts.fallback)
        on_text = self._on_text if context.watcher.on_event and self._requirements.allow_prose else None
        config = context.config if self._requirements.allow_prose else without_listeners(context.config)
        schemas, untagged = self._requirements.schemas, not connection.calls_natively(self._offer)
        self._latest = Request(
            chat,
            messages,
            self._sent,
            schemas,
            config,
            on_text,
            self._on_restart,
            untagged=untagged,
            on_reasoning=self._on_reasoning if context.watcher.on_event else None,
        )
        return self._latest

    def discarded(self) -> AIMessage | None:
        """Return the usage of the latest attempt as an empty reply, if it failed only after its reply had come."""
        received = self._latest.received if self._latest else None
        return emptied(received, **self._attempts.billing_notes()) if received else None

    def pause_after(self, error: Exception) -> float | None:
        """Adapt the request to an error. Return the seconds to wait before the next attempt, or None to give up."""
        self._already_shown, self._streamed = "".join(self._streamed) + self._already_shown, []
        pause = self._attempts.pause_after(error, self._sent, needs_images=self._asks_about_image())
        if pause is None and is_overflow(error) and not is_about_the_reply(error):
            self._token_limit = int(total_tokens(self._sent) * _OVERFLOW_MARGIN)
            budget = int(self._token_limit * _FILL_RATIO)
            smaller = self._shorten(budget) or self._attempts.fall_back("plain", self._sent)
            return 0 if smaller else None
        return pause

    def finish(self) -> Details:
        """Finish a successful request, and return the notes that record how it was made."""
        if self._already_shown:
            self._restart_stream("")
        agent = self._context.agent
        names = [definition["function"]["name"] for definition in self._offer.among(agent.model.definitions)]
        notes = self._attempts.succeeded() | Details(offer=self._system.offer(tuple(names)))
        if self._new_tools is not None:
            notes["tools"] = self._new_tools
        if self._attempts.connection and any(self._cut):
            notes |= {"cut": list(self._cut), "window": self._attempts.connection.window, "room": self._token_limit}
        return notes

    def _choose_tools(self, connection: Connection) -> None:
        agent = self._context.agent
        if not agent.catalogue:
            return
        budget = ToolBudget.of(agent.max_tools, self._offer, small=connection.small, window=connection.window)
        before = offered_before(self._messages)
        names = Selection(agent.catalogue, self._messages, self._system.text, budget).choose(before, self._offer.name)
        self._offer, self._requirements.offered = replace(self._offer, names=tuple(names)), names
        self._new_tools = None if names == before else names

    def _restore_cut(self) -> None:
        """Reuse the latest reply's cut, if it came from this model and the history is unchanged."""
        for index in reversed(range(len(self._messages))):
            if self._messages[index].type == "ai":
                notes = notes_on(self._messages[index])
                cut, window = Cut(*notes.get("cut", ())), self._attempts.connection and self._attempts.connection.window
                same = (notes.get("model"), notes.get("window")) == (self._context.agent.model.name, window)
                if same and cut.start <= index and self._messages[cut.start].type != "tool":
                    self._cut, self._token_limit = cut, notes.get("room")
                return

    def _fit_window(self, window: int) -> None:
        agent, extra, names = self._context.agent, self._offer.extra, self._offer.names
        tools = agent.catalogue.tokens_in(names) if agent.catalogue and names else agent.tool_tokens
        tools += text_tokens(to_json(extra)) if extra else 0
        room = window - min(window // 5, 4096) - tools  # the reply needs room too
        if total_tokens(self._sent) <= room:
            return
        self._shorten(int(room * _FILL_RATIO))
        # The estimate errs high, so a near miss is still sent for the server to judge.
        if (needed := total_tokens(self._sent) + tools) > 1.5 * window:
            raise RequestUnfit(
                f"The request and the tools take about {needed:,} tokens, and {agent.model.name} holds {window:,}.",
                FinalAdvice.SEND_LESS,
            )

    def _shorten(self, budget: int) -> bool:
        """Cut the history to `budget` tokens. Return whether the request got any smaller."""
        cut = choose_cut(budget - total_tokens(self._system.messages), self._messages)
        shorter = build_prompt(self._system.messages, self._messages, cut)
        if is_shorter := total_tokens(shorter) < total_tokens(self._sent):
            log.info("The conversation is too long for the model, so it is sent in a shortened form.")
            self._cut, self._sent = cut, shorter
        return is_shorter

    def _asks_about_image(self) -> bool:
        return any(images_in(m.content) for m in self._messages[request_slice(self._messages, len(self._messages) - 1)])

    def _on_text(self, text: str) -> None:
        self._context.check_stop()
        repeated = min(len(text), len(self._already_shown))
        if text[:repeated] != self._already_shown[:repeated]:
            self._restart_stream(text)
        else:
            self._already_shown = self._already_shown[repeated:]
            self._emit_text(text[repeated:])
        self._streamed.append(text)

    def _on_reasoning(self, piece: str) -> None:
        self._context.check_stop()
        self._context.emit("reasoning", reasoning=piece)

    def _on_restart(self) -> None:
        self._streamed = []
        self._restart_stream("")

    def _restart_stream(self, text: str) -> None:
        self._already_shown = ""
        self._context.emit("restart")
        self._emit_text("".join(self._streamed) + text)

    def _emit_text(self, text: str) -> None:
        if text:
            self._context.emit("text", text=text)
