"""Decides what follows a failed request: another one in a simpler form, the same one after a pause, or none."""

import logging
import time
from collections.abc import Sequence

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AnyMessage

from handrail.base.notes import Details
from handrail.base.secrets import describe
from handrail.base.text import clip
from handrail.models.connection import Connection
from handrail.models.failures import backoff, is_about_the_reply, is_overflow, refused_features, replay_fallback
from handrail.models.portable import is_neutral
from handrail.models.providers.provider_fields import names_in
from handrail.models.replay import Fallback

log = logging.getLogger("handrail")


class Attempts:
    """The attempts at one reply. The next uses `connection` and `fallback` as they then are."""

    def __init__(self, model: str) -> None:
        self.connection: Connection | None = None
        self.fallback: Fallback | None = None
        self._model = model
        self._failures = self._unfinished = 0
        self._began = time.monotonic()

    def pause_after(self, error: Exception, sent: Sequence[AnyMessage], *, needs_images: bool) -> float | None:
        """Return the seconds until the next attempt, or None if there is to be none."""
        if is_about_the_reply(error):
            return None
        features = refused_features(error, names_in(sent))
        self._unfinished += isinstance(error, IncompleteStreamError)
        if self._unfinished > 1:  # some servers never say that a stream is over
            features.append("streams")
        if needs_images:  # without the image, the model would make one up
            features = [feature for feature in features if feature != "images"]
        if self.connection and not is_overflow(error) and (other := self.connection.without_feature(features)):
            self.connection = other
            return 0
        if (fallback := replay_fallback(error)) and self.fall_back(fallback, sent):
            return 0
        if (pause := backoff(error, self._failures, time.monotonic() - self._began)) is not None:
            self._failures += 1
            log.info("%s: %s. Trying again in %.0f s.", self._model, clip(describe(error), 120), pause)
        return pause

    def fall_back(self, fallback: Fallback, sent: Sequence[AnyMessage]) -> bool:
        """Send the earlier replies in a simpler form from now on. Returns whether that changes the request."""
        replies = [message for message in sent if message.type == "ai"]
        unchanged = not replies or (fallback == "plain" and all(map(is_neutral, replies)))
        if unchanged or self.fallback in (fallback, "prose"):
            return False
        log.debug("%s is sent its earlier replies without their reasoning.", self._model)
        self.fallback = fallback
        return True

    def billing_notes(self) -> Details:
        self_hosted = self.connection and self.connection.self_hosted
        return Details(model=self._model, self_hosted=True) if self_hosted else Details(model=self._model)

    def succeeded(self) -> Details:
        """Remember what the server does without, and return notes for the reply on how it was asked for."""
        if self.connection:
            self.connection.confirm()
        notes = self.billing_notes()
        return notes | Details(earlier_replies=self.fallback) if self.fallback else notes
