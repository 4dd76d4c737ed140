"""The exceptions that Handrail raises, and the one that tools raise."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails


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


class HintedError(ToolError):
    """A tool's error whose message a person may read too. Only the model is given the `hint`."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class NeedsUser(HintedError):
    """Only the user can put it right, as with a wrong setting. The message tells them how."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "You cannot fix this yourself, so tell the user.")


class FinalAdvice(StrEnum):
    """Advice after a model's failure, where the same request would fail again."""

    SEND_LESS = "Send less in a new thread, or use a model with a larger context."
    REPHRASE = "Rephrase the request in a new thread, or use another model."
    USE_VISION = "Use a model that can see images."
    CHANGE_REQUEST = "The same request would fail again, so change the model or its settings."


class RequestUnfit(ModelUnavailable):
    """The model cannot take this request, so resuming the thread does not help."""

    def __init__(self, problem: str, advice: FinalAdvice) -> None:
        super().__init__(problem, advice)

    def __str__(self) -> str:
        return " ".join(self.args)


def hint_of(error: BaseException) -> str:
    """Return what the model is told besides the message of this error, or of the one that it was raised from."""
    return next((each.hint for each in (error, error.__cause__) if isinstance(each, HintedError)), "")


def for_model(error: ToolError) -> str:
    return f"{error} {hint}" if (hint := hint_of(error)) else str(error)


def problem_in(details: "ErrorDetails") -> str:
    """Return one of pydantic's problems. A validator's own message comes without the prefix that pydantic adds."""
    raised = details.get("ctx", {}).get("error")
    return str(raised) if isinstance(raised, ValueError) else details["msg"]


def choices(wrong: str, valid: Iterable[str], limit: int = 20) -> str:
    """List the valid names for an error message, those most like the wrong one first."""
    names = list(valid)
    ordered = list(dict.fromkeys([*get_close_matches(wrong[:100], names, n=limit, cutoff=0.5), *names]))
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return (", ".join(ordered[:limit]) or "none") + more
