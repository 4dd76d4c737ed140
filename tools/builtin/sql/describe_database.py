from handrail.base.settings import Settings
from handrail.tools.builtin.sql.connect import needs_database, open_database
from handrail.tools.builtin.sql.schema import description
from handrail.tools.definition.decorator import tool


@tool(risk="read", needs=needs_database)
def describe_database(table: str = "", *, settings: Settings) -> str:
    """List the database's tables and their columns."""
    with open_database(settings) as database:
        return f"{database.title} database.\n{description(database.inspect([]).tables, table)}"
