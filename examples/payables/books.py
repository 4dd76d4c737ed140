"""The company's database: its vendors, and what it has paid them."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

FOLDER = Path(os.environ.get("PAYABLES_FOLDER") or Path(__file__).parent)
_SCHEMA = """
CREATE TABLE IF NOT EXISTS vendors (id TEXT PRIMARY KEY, name TEXT NOT NULL, iban TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS payments (
    vendor_id TEXT NOT NULL REFERENCES vendors,
    invoice TEXT NOT NULL,
    eur TEXT NOT NULL,
    approved_by TEXT NOT NULL,
    PRIMARY KEY (vendor_id, invoice)
);
INSERT OR IGNORE INTO vendors VALUES
    ('V-1001', 'Example Paper Mill', 'DE00 0000 0000 0000 1001'),
    ('V-1002', 'Example Machine Works', 'DE00 0000 0000 0000 1002');
"""


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(FOLDER / "books.db")) as connection, connection:
        connection.executescript(_SCHEMA)
        yield connection
