"""Who a server says is calling. Input and state are the client's to write, so neither is trusted with a name."""

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from handrail.graph.state import State
from handrail.store.approvals import Approval

CALLER = "__handrail_caller"
REVIEW = "handrail:review"
"""The permission to see and decide the approvals of other users."""


@dataclass(frozen=True)
class Caller:
    """A client's JSON cannot make one of these."""

    name: str | None = None
    """The authenticated name. None where the server authenticates nobody."""
    owner: str | None = None
    """Whom the thread belongs to. It differs from `name` for a reviewer."""
    began: float | None = None
    """When the server got the request, if that is known."""

    def may_decide(self, question: Approval, thread: str) -> bool:
        """A client can write any approval's id into its state, and choose the id of another program's thread."""
        return question.thread == thread and self.owner in (None, question.user)


def caller_of(config: RunnableConfig) -> Caller:
    found = config.get("configurable", {}).get(CALLER)
    return found if isinstance(found, Caller) else Caller()


def name_of(account: Any) -> str | None:
    """The name in a server's user object."""
    signed_in = getattr(account, "is_authenticated", False) is True
    return str(account.identity) if signed_in and account.identity else None


def may_review(account: Any) -> bool:
    return REVIEW in (getattr(account, "permissions", None) or ())


def as_owner(state: State, config: RunnableConfig) -> State:
    """The state with the thread's authenticated user in place of any that a client wrote there."""
    if (owner := caller_of(config).owner) is None:
        return state
    owned: State = {**state, "user": owner}
    if turn := state.get("turn"):
        owned["turn"] = {**turn, "user": owner}
    return owned
