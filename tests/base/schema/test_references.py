import pytest

from handrail.base.schema.references import target_of

SCHEMA = {"$defs": {"Place": 1, "a/b~c": 2, "Page[str]": 3}, "anyOf": [4, 5]}


@pytest.mark.parametrize(
    ("reference", "target"),
    [
        ("#", SCHEMA),
        ("#/$defs/Place", 1),
        ("#/$defs/a~1b~0c", 2),
        ("#/$defs/Page%5Bstr%5D", 3),
        ("#/anyOf/1", 5),
        *((nowhere, None) for nowhere in ("", "#Place", "#/anyOf/2", "#/$defs/Place/x", "other.json#/$defs/Place")),
    ],
)
def test_a_reference_is_a_json_pointer_into_the_same_schema(reference, target):
    assert target_of(reference, SCHEMA) == target
