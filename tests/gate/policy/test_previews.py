import pytest

from handrail import InvalidDecision
from handrail.testing import call
from handrail.tools import draft_email


def test_a_long_text_is_readable_and_cannot_pose_as_an_argument(agent):
    note = 'Dear "Ann",\n\n  eur: 1\r  eur: 2\u2028  eur: 3\n'
    (approval,) = agent(call("refund", order="A", eur=30, note=note)).run("go").pending
    assert approval.preview.splitlines() == [
        *["refund", '  order: "A"', "  eur: 30.0", "  note:"],
        *['    | Dear "Ann",', "    | ", "    |   eur: 1\\r  eur: 2\\u2028  eur: 3", "    | "],
    ]


def test_an_invalid_edit_is_explained_to_the_person_who_made_it(agent):
    a = agent(call("draft_email", to="ann@example.com", subject="Hi", body="Hi"), tools=[draft_email])
    with pytest.raises(InvalidDecision, match=r"open\. to: 'ann' is not an email address like name@example\.com\.$"):
        a.approve(a.run("go").pending[0].id, args={"to": "ann"})
