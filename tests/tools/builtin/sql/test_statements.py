import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.tools import ToolError
from handrail.tools.builtin.sql.statements import parse_transaction, split

dialects = st.sampled_from(["sqlite", "postgresql"])
awkward = st.lists(st.sampled_from([*"';\"`$-(\\\n e", "/*", "*/", "--", "$$", "COMMIT"]), max_size=8).map("".join)


@given(st.lists(awkward, min_size=1, max_size=4), dialects)
def test_no_text_in_quotes_ends_a_statement(texts, dialect):
    statements = ["SELECT '{}' AS \"a{}\"".format(t.replace("'", "''"), t.replace('"', '""')) for t in texts]
    assert [each.text for each in split("; -- it's; next\n".join(statements), dialect)] == statements


def test_a_savepoint_stays_inside_the_transaction():
    sql = "START TRANSACTION; SAVEPOINT a; ROLLBACK TO SAVEPOINT a; END"
    assert [each.verb for each in parse_transaction(sql, "postgresql")] == ["savepoint", "rollback"]


@pytest.mark.parametrize("sql", ["", " ; -- nothing", "SELECT '\0'", "COMMIT", "SELECT 1; ROLLBACK"])
def test_what_is_no_change_is_refused(sql):
    with pytest.raises(ToolError):
        parse_transaction(sql, "sqlite")
