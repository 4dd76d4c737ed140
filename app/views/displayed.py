"""The hooks by which a notebook shows a `Run`. The views themselves load on first use."""

from typing import TYPE_CHECKING, Any, Self, cast

if TYPE_CHECKING:
    from handrail.run import Run


class Displayed:
    # A slot is no field, so the agent stays out of `to_dict`, `asdict` and comparisons.
    __slots__ = ("_agent",)

    def _from(self, agent: object) -> Self:
        """Remember the agent through which a card decides."""
        if cast("Run", self).pending:
            object.__setattr__(self, "_agent", agent)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle is plain data."""
        return vars(self)

    def _repr_html_(self) -> str:
        from handrail.views.markup import static_html

        return static_html(cast("Run", self))

    def _ipython_display_(self) -> None:
        from handrail.views.notebook import show

        show(cast("Run", self), getattr(self, "_agent", None))
