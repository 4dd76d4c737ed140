"""A connected model. It caches its tool bindings, and leaves out of requests the features that its server lacks."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

from langchain_core.messages import AnyMessage, BaseMessage

from handrail.base.images import images_in
from handrail.base.text import to_json
from handrail.models import portable, prompted
from handrail.models.features import Feature
from handrail.models.offer import Definition, Offer
from handrail.models.providers import provider_fields
from handrail.models.replay import Fallback, history_for
from handrail.models.request import Chat

_MAX_BINDINGS = 256


class Connection:
    def __init__(
        self,
        model: Any,
        name: str,
        definitions: Sequence[Definition],
        read_only: frozenset[str],
        window: int | None,
        lacks: set[Feature],
    ) -> None:
        """`lacks` collects the features that the server refuses, as `refused_features` names them."""
        self._given = model
        self._variants: dict[frozenset[Feature], Any] = {}
        self._name = name
        self._definitions = definitions
        self._read_only = read_only
        self._lacks = self._confirmed = lacks
        self._profile = getattr(model, "profile", None) or {}
        self._bound: dict[object, Chat] = {}
        self._is_steered: bool = getattr(model, "is_steered", False)
        self.small: bool = getattr(model, "is_small", False)
        self.self_hosted: bool = getattr(model, "self_hosted", False)
        self.window: int | None = window or self._profile.get("max_input_tokens")

    @property
    def sees(self) -> bool:
        return "images" not in self._lacks and self._profile.get("image_inputs") is not False

    def calls_natively(self, offer: Offer) -> bool:
        """Whether the provider's own field can be relied on for calls, so that untagged text is never one.

        That holds for a steered model, and for one that only its maker serves. Other open weights depend on the
        server's template and parser.
        """
        if self._is_steered:
            return True
        is_hosted = self._profile.get("open_weights") is False
        return is_hosted and bool(self._profile.get("tool_calling")) and not self._in_prose(offer)

    def prepare(
        self, history: Sequence[AnyMessage], offer: Offer, fallback: Fallback | None = None
    ) -> tuple[Chat, list[BaseMessage]]:
        """Return the bound model and the messages for one request. `fallback` simplifies the earlier replies."""
        chat = self._chat(offer)
        messages = list(history)
        if any(images_in(message.content) for message in messages if type(message.content) is not str):
            if not self.sees:
                messages = portable.without_images(messages)
            elif self._in_prose(offer) or not getattr(self._model, "takes_images_in_results", False):
                messages = portable.with_images_after_results(messages)
        messages = history_for(
            self._name, messages, fallback or ("plain" if "provider fields" in self._lacks else None)
        )
        if self._in_prose(offer):
            messages = prompted.in_prose(messages, replace(offer, narrow=True).among(self._definitions))
        if "loose order" in self._lacks:
            messages = portable.in_strict_order(messages)
        if "replies without reasoning" in self._lacks:
            messages = [provider_fields.with_default(message, "reasoning_content", "") for message in messages]
        return chat, list(messages)

    def without_feature(self, features: Sequence[Feature]) -> Self | None:
        """Return a copy that does without the first of these features that is in use, or None if none is."""
        if feature := next(filter(self._uses, features), None):
            logging.getLogger("handrail").debug("%s seems to refuse %s, so that is left out.", self._name, feature)
            other = copy(self)
            other._lacks = self._lacks | {feature}
            return other
        return None

    def confirm(self) -> None:
        """After a request has worked, remember the features that it left out. Not images: one may just be faulty."""
        self._confirmed.update(self._lacks - {"images"})

    @property
    def _model(self) -> Any:
        """The model, on another of its provider's APIs if the server has refused the first."""
        if not self._lacks or not hasattr(self._given, "without"):
            return self._given
        if (lacks := frozenset(self._lacks)) not in self._variants:
            self._variants[lacks] = self._given.without(lacks)
        return self._variants[lacks]

    def _uses(self, feature: Feature) -> bool:
        if feature in self._lacks:
            return False
        if feature == "responses":  # never given up where the user chose it
            return "tools with reasoning" in self._lacks or getattr(self._given, "uses_responses_for_tools", False)
        return feature != "tools with reasoning" or hasattr(self._given, "without")

    def _in_prose(self, offer: Offer) -> bool:
        is_forced = offer.choice == "required" and offer.narrow
        return "tools" in self._lacks or (is_forced and getattr(self._model, "ignores_required", False))

    def _chat(self, offer: Offer) -> Chat:
        extra, lacks = offer.extra and to_json(offer.extra), frozenset(self._lacks)
        key = (offer.choice, offer.name, offer.names, offer.narrow, extra, lacks, self._in_prose(offer))
        if (chat := self._bound.get(key)) is None:
            if len(self._bound) >= _MAX_BINDINGS:
                self._bound.clear()
            chat = self._bound[key] = self._bind(offer)
        return chat

    def _bind(self, offer: Offer) -> Chat:
        chat: Chat = self._without_tools(offer) if self._in_prose(offer) else self._with_tools(offer)
        if "streams" in self._lacks:
            chat = chat.bind(stream=False)
        elif "stream usage" in self._lacks and getattr(self._model, "stream_usage", None):
            chat = chat.bind(stream_usage=False)
        return chat

    def _without_tools(self, offer: Offer) -> Any:
        """Bind a grammar if a call is required. Otherwise bind nothing, since the model may answer in prose."""
        if offer.choice != "required" or "grammar" in self._lacks or not hasattr(self._model, "bind_schema"):
            return self._model
        allowed = replace(offer, narrow=True).among(self._definitions)
        return self._model.bind_schema(prompted.call_schema_with_definitions(allowed))

    def _with_tools(self, offer: Offer) -> Any:
        # LangChain's models share no way to say "none", and to some it is a tool's name.
        is_our_class = type(self._model).__module__.startswith("handrail.")
        sends_choice = "tool choice" not in self._lacks and (is_our_class or offer.choice != "none")
        if not (offered := (offer if sends_choice else replace(offer, narrow=True)).among(self._definitions)):
            return self._model
        options: dict[str, Any] = {"tool_choice": offer.tool_choice} if sends_choice and offer.tool_choice else {}
        if "strict" in self._lacks and is_our_class:
            options["strict"] = False
        if self._is_steered:
            options["read_only"] = self._read_only
        try:
            return self._model.bind_tools(offered, **options)
        except (NotImplementedError, TypeError, ValueError) as error:
            if "tool_choice" not in options and not isinstance(error, NotImplementedError):
                raise
            self._lacks.add("tool choice" if "tool_choice" in options else "tools")
            return self._model if "tools" in self._lacks else self._with_tools(offer)
