"""Who a server says is calling. Input and state are the client's to write, so neither is trusted with a name."""

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from handrail.store.approvals import Approval

CALLER = "__handrail_caller"
"""The key of `configurable` that holds a `Caller`."""
REVIEW = "handrail:review"
"""The permission to see and decide the approvals of other users."""
ROLE = "handrail:role:"
"""The start of a permission that puts its holder into a role."""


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
    return found if isinstance(found, Caller) else Caller(name_of(account_in(config)))


def server_run(config: RunnableConfig) -> str | None:
    """The id that a server gave this run. It gives the same one when it repeats the run after a crash."""
    run = config.get("configurable", {}).get("run_id") or config.get("metadata", {}).get("run_id")
    return str(run) if run else None


def account_in(config: RunnableConfig) -> Any:
    """The server's user object. The server overwrites whatever a client sends under this key."""
    return config.get("configurable", {}).get("langgraph_auth_user")


def name_of(account: Any) -> str | None:
    """The name in a server's user object, if that user has signed in."""
    signed_in = getattr(account, "is_authenticated", False) is True
    return str(account.identity) if signed_in and account.identity else None


def token_roles(account: Any) -> list[str] | None:
    """The roles of a user who has signed in, or else None."""
    permissions = getattr(account, "permissions", None) or ()
    return [each.removeprefix(ROLE) for each in permissions if each.startswith(ROLE)] if name_of(account) else None


def may_review(account: Any) -> bool:
    return REVIEW in (getattr(account, "permissions", None) or ())
