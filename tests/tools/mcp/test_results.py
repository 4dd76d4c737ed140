import pytest

from handrail import ToolError
from handrail.tools.mcp.results import read_result


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("content", "data", "read"),
    [
        ([], None, None),
        ([text("a"), text("b")], None, "a\nb"),
        ([], {"n": 1}, '{"n": 1}'),
        ([text('{\n "n": 1\n}')], {"n": 1}, '{\n "n": 1\n}'),
        ([text("a\nü")], {"result": "a\nü"}, "a\nü"),
        ([text("Found one.")], {"id": "A-7"}, 'Found one.\n{"id": "A-7"}'),
        ([text("Order 1042")], {"result": [1042, 0]}, 'Order 1042\n{"result": [1042, 0]}'),
        ([text("n is -2.5")], {"n": 2.5}, 'n is -2.5\n{"n": 2.5}'),
        ([text("Found 1")], {"ann": 1}, 'Found 1\n{"ann": 1}'),
        ([text('{"n": 1}'), text('{"n": 2}')], {"result": [{"n": 1}, {"n": 2}]}, '{"n": 1}\n{"n": 2}'),
        ([{"type": "resource", "resource": {"uri": "file:///a", "text": "Hi"}}], None, "file:///a:\nHi"),
        ([{"type": "resource", "resource": {"uri": "a", "mimeType": "text/csv", "blob": "SGk="}}], None, "a:\nHi"),
        ([{"type": "resource_link", "uri": "file:///a", "name": "a"}], None, "[Link: a file:///a]"),
        ([{"type": "audio", "mimeType": "audio/wav", "data": "SGk="}], None, "Left out: audio/wav"),
        ([{"type": "image", "mimeType": "image/png", "data": "SGk="}], None, "Left out: image/png"),
    ],
)
def test_each_kind_of_content_becomes_text(content, data, read):
    if read and read.startswith("Left out"):
        read = f"[{read}, which cannot be shown.]"
    assert read_result({"content": content, "structuredContent": data}, write=False) == read


def test_a_failed_read_tells_the_model_why():
    with pytest.raises(ToolError, match="No such zone"):
        read_result({"content": [text("No such zone")], "isError": True}, write=False)
