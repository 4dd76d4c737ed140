"""The tools `describe_database`, `query_database` and `change_database`, for SQLite and PostgreSQL."""
