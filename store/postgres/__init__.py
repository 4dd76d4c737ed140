"""The PostgreSQL engine. Its modules need psycopg, an optional dependency.

Every table and index starts with `handrail_`. Collation and the default isolation level make no difference. NUL and
lone surrogates, which PostgreSQL refuses, are stored as U+FDD0 and four hex digits.

A process has one pool for each URL, and holds no connection while a model or a tool works. A transaction takes one
advisory lock for its thread, and loses it after stalling for 10 seconds. Every commit waits for the disk, even where
`synchronous_commit` is off. Expiry and heartbeats go by the server's clock.

After a lost connection, work waits for up to 30 seconds, and an open transaction runs again. If a statement then
answers differently, nothing is changed. A commit without an answer is looked up in `handrail_commits`, and a write
starts only after a confirmed claim. For 10 seconds after an outage, no process counts as dead.
"""
