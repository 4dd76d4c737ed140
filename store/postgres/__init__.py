"""The PostgreSQL engine. Its modules need psycopg, an optional dependency."""
