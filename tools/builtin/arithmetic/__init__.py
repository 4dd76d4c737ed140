"""`calculate`."""
