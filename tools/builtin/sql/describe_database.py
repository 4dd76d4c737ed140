from handrail.base.settings import Settings
from handrail.tools.builtin.sql.database import needs_database, opened
from handrail.tools.builtin.sql.schema import description
from handrail.tools.definition.decorator import tool


@tool(risk="read", needs=needs_database)
def describe_database(table: str = "", *, settings: Settings) -> str:
    """List the database's tables and their columns."""
    with opened(settings) as database:
        return f"{database.title} database.\n{description(database.survey([]).tables, table)}"
