import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.models.steering.conversation import Call
from handrail.models.steering.rows import passed_over

PEOPLE = [{"id": 1, "name": "Ann Lee"}, {"id": 2, "name": "Ann Roe"}, {"id": 3, "name": "Bo Lee"}]


def writes(*values):
    return [Call("write", {"to": value}) for value in values]


@pytest.mark.parametrize(
    ("request_", "named", "fitting"),
    [
        ("Call Ann.", [1], [1, 2]),
        ("Ruf alle an, die LEE heißen.", [3], [1, 3]),
        ("Call Ann.", ["Ann Roe"], [1, 2]),
        ("Call Ann Lee.", [1], []),
        ("Call both Anns, Ann and Ann.", [1, 2], []),
        ("Call the oldest.", [1], []),
        ("Call Ann.", [9], []),
    ],
)
def test_all_rows_that_fit_as_well_as_a_named_one_are_listed_if_any_is_passed_over(request_, named, fitting):
    assert [row["id"] for row in passed_over(json.dumps(PEOPLE), request_, writes(*named))] == fitting


def test_the_keys_of_an_object_name_its_rows():
    doors = {"front": {"lock": "open"}, "back": {"lock": "shut"}, "side": {"lock": "open"}}
    rows = passed_over(json.dumps(doors), "Shut what is open", writes("front"))
    assert rows == [["front", {"lock": "open"}], ["side", {"lock": "open"}]]


@given(st.text() | st.recursive(st.none() | st.text(), st.lists).map(json.dumps) | st.just("[" * 10**5))
def test_a_result_without_rows_has_none_to_pass_over(result):
    assert passed_over(result, result, writes(result)) == []
