from handrail.base.settings import Settings
from handrail.tools.builtin.sql.connect import needs_database, open_database
from handrail.tools.builtin.sql.statements import parse_query
from handrail.tools.definition.decorator import tool


@tool(risk="read", needs=needs_database)
def query_database(sql: str, *, settings: Settings) -> str:
    """Look up, count or sum records in the database: who, which, how many.

    Args:
        sql: A SELECT that works out the answer, with the tables and columns from describe_database.
    """
    with open_database(settings, sql) as database:
        return str(database.query(parse_query(sql, database.dialect)))
