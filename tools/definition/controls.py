"""What a tool can declare about who may approve it, and how much of it may run unasked."""

from dataclasses import dataclass, field
from decimal import Decimal

from handrail.base.durations import Duration, seconds_in
from handrail.base.errors import SetupError

MAX_CAP = 10**12


@dataclass(frozen=True)
class Approvers:
    """A call needs approval from `count` different people in this role, other than the run's own user."""

    role: str
    count: int = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.role, str) and self.role.strip() and self.role.isprintable()):
            raise SetupError(f'Approvers takes the name of a role, as in Approvers("finance"), not {self.role!r:.60}.')
        if type(self.count) is not int or not 1 <= self.count <= 100:
            raise SetupError(f"The count of Approvers is a whole number from 1 to 100, not {self.count!r:.60}.")


@dataclass(frozen=True)
class Cap:
    """The most that a tool may do unasked in any period of length `per`, over all threads and processes.

    Amounts are exact to a millionth.

    Args:
        argument: The argument whose values are added up. None counts calls.
        total: At most 10**12.
        per: Seconds, a timedelta, or text such as "1d".
    """

    argument: str | None
    total: float | Decimal
    per: Duration
    seconds: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.argument, str | None):
            raise SetupError('A Cap begins with the name of an argument, or None: Cap("eur", 500, per="1d").')
        is_number = isinstance(self.total, int | float | Decimal) and not isinstance(self.total, bool)
        if not is_number or not 0 <= float(self.total) <= MAX_CAP:
            raise SetupError(f"The total of a Cap is a number from 0 to {MAX_CAP:,}, not {self.total!r:.60}.")
        object.__setattr__(self, "seconds", seconds_in(self.per, "The period of a Cap"))
