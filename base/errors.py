"""The exceptions that Handrail raises, and the one that tools raise."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class HandrailError(Exception):
    """The base of the errors that Handrail raises. Each message names the fix."""


class SetupError(HandrailError):
    """An agent, a tool or a setting cannot work as declared."""


class UsageError(HandrailError):
    """An argument is invalid."""


class NotFound(HandrailError):
    """There is no such thread or approval."""


class InvalidDecision(HandrailError):
    """A decision or its edit is invalid. The approval stays open."""


class AlreadyDecided(HandrailError):
    """Another decision came first."""


class ApprovalExpired(AlreadyDecided):
    """The approval has expired. This is an `AlreadyDecided`."""


class ThreadBusy(HandrailError):
    """The thread is running elsewhere, or has to be resumed first."""


class ThreadWaiting(HandrailError):
    """A new message came for a thread that has open `approvals`."""

    def __init__(self, message: str, approvals: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.approvals = list(approvals)


class WrongUser(HandrailError):
    """The thread belongs to another user."""


class StoreError(HandrailError):
    """The store cannot be opened, read or written."""


class ModelUnavailable(HandrailError):
    """The model cannot be reached or loaded. A run reports it as status `failed`."""


class ModelRefused(HandrailError):
    """The model declined to answer, or its provider's content filter stepped in. The message is the reason."""


class UnreadableCall(Exception):
    """The provider says that the model wrote a call which it could not parse. The model is told."""


class ToolError(Exception):
    """Raise this in a tool to tell the model why a call failed. It promises that nothing was changed."""


SEND_LESS = "Send less in a new thread, or use a model with a larger context."
REPHRASE = "Rephrase the request in a new thread, or use another model."
USE_VISION = "Use a model that can see images."
CHANGE_REQUEST = "The same request would fail again, so change the model or its settings."


def resume_can_help(error: str) -> bool:
    """Whether a failed run may succeed if its request is repeated. The errors that rule it out end in fixed advice."""
    return not error.endswith((SEND_LESS, REPHRASE, USE_VISION, CHANGE_REQUEST))


def for_person(message: str) -> str:
    """Reword an error that was written for the model, and speaks of the user, for the user to read."""
    message = re.sub(r" If you have none, ask the user\.| Use list_files to see the names\.|Value error, ", "", message)
    return re.sub(r"(?:The user must|Tell the user to) (\w)", lambda match: match[1].upper(), message)


def choices(wrong: str, valid: Iterable[str], limit: int = 20) -> str:
    """List the valid names for an error message, those most like the wrong one first."""
    names = list(valid)
    ordered = list(dict.fromkeys([*get_close_matches(wrong[:100], names, n=limit, cutoff=0.5), *names]))
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return (", ".join(ordered[:limit]) or "none") + more
