"""The tools `describe_database`, `query_database` and `change_database`, for SQLite and PostgreSQL.

The database itself holds a query to reading, which is why no other kind is supported. SQLite is opened read-only,
with an authorizer that refuses ATTACH, VACUUM INTO, extensions and pragmas that set something. On PostgreSQL one
statement runs in a read-only transaction that is rolled back. A superuser's query runs as `pg_read_all_data`
(PostgreSQL 14 or later), and fails on a table with row security, since it would silently miss rows.

A read-only transaction does not stop functions such as `pg_terminate_backend`. So a query may not name a VOLATILE
function, one that runs SQL given as text, or a catalogue that may hold passwords, `pg_stats` included. `random()`,
`clock_timestamp()` and the size functions pass. Declare your own function STABLE if queries may call it.

A change is one transaction, with SQLite's foreign keys enforced. BEGIN and COMMIT are dropped around the whole and
refused elsewhere, and statements such as VACUUM fail. The preview marks a missing WHERE and a superuser. It counts
the rows of each UPDATE, DELETE, DROP TABLE or TRUNCATE among the first five statements, and names the triggers and
the tables that a cascade can reach, whose rows it does not count. The call asks again if those, the database or a
named table's columns have changed, or if a count has passed a power of two. So an approval never covers twice the
rows that it showed.

A result has up to 100 rows, 8,000 characters, and 1,000 characters a value. A query has 20 seconds, a change 120,
and a lock 5. SQL may have a million characters. SQLite runs in its own process with 512 MiB and values of 128 MiB.
"""
