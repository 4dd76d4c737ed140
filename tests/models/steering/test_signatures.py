from typing import Annotated, Literal

from pydantic import BaseModel, Field

from handrail import tool
from handrail.models.steering.signatures import signature


class Stop(BaseModel):
    city: str


def test_a_signature_keeps_all_that_the_schema_says_on_one_line():
    @tool(risk="read")
    def plan(stops: list[Stop], days: Annotated[int, Field(le=9)], by: Literal["bus", "rad"] = "bus") -> str:
        """Plan a trip.

        Args:
            days: How long
                it takes.
        """

    assert signature(plan.definition["function"]) == (
        'plan(stops: [{city: string}], days: integer {"maximum": 9} /* How long it takes. */, '
        'by?: "bus"|"rad" = "bus") - Plan a trip.'
    )
