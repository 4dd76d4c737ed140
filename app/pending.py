"""The list that `pending()` returns."""

from collections.abc import Iterable
from typing import Any

from handrail.store.approvals import Approval


class Pending(list[Approval]):
    """A list of open approvals, which a notebook shows as cards."""

    def __init__(self, approvals: Iterable[Approval] = (), inbox: Any = None) -> None:
        """The cards decide through `inbox`, an `Agent` or a `Gate`."""
        super().__init__(approvals)
        self._inbox = inbox

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain list, without the inbox."""
        return list, (list(self),)

    def _ipython_display_(self) -> None:
        from handrail.views.notebook import show_approvals

        show_approvals(self, self._inbox, "agent" if hasattr(self._inbox, "run") else "gate")
