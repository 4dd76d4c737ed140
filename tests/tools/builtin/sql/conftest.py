import sqlite3
from contextlib import closing

import pytest

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, city TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers(id), eur NUMERIC(8, 2));
INSERT INTO customers VALUES (1, 'Ada', 'Köln'), (2, 'Bo', NULL);
INSERT INTO orders VALUES (1, 1, 10.25), (2, 1, 20.25), (3, 2, 5.75);
"""


class Database:
    def __init__(self, url):
        self.url = url

    def run(self, statement):
        """Behind the tools' back."""
        if self.url.startswith("postgresql"):
            from support.postgres import sql

            return sql(self.url, statement)
        with closing(sqlite3.connect(self.url.removeprefix("sqlite:///"), isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            if ";" in statement:
                return connection.executescript(statement).fetchall()
            return connection.execute(statement).fetchall()

    @property
    def untouched(self):
        return self.run("SELECT id, customer FROM orders ORDER BY id") == [(1, 1), (2, 1), (3, 2)]


def _shop(url, monkeypatch):
    monkeypatch.setenv("HANDRAIL_DATABASE_URL", url)
    (database := Database(url)).run(SHOP)
    return database


@pytest.fixture
def lite(tmp_path, monkeypatch):
    return _shop(f"sqlite:///{tmp_path / 'shop.db'}", monkeypatch)


@pytest.fixture
def pg(postgres_url, monkeypatch):
    return _shop(postgres_url, monkeypatch)


@pytest.fixture(params=["lite", pytest.param("pg", marks=pytest.mark.slow)])
def db(request):
    return request.getfixturevalue(request.param)
