"""Chooses the engine for a store's location."""

import re
import weakref

from handrail.base.errors import SetupError
from handrail.store.database import Database
from handrail.store.sqlite import SQLite

_POSTGRES = re.compile(r"\s*postgres(ql)?(\+\w+)?://", re.IGNORECASE)  # SQLAlchemy's URLs name a driver
_servers: weakref.WeakValueDictionary[str, Database] = weakref.WeakValueDictionary()
"""The agents of a process share one pool for each URL."""


def open_database(location: str) -> Database:
    if "://" not in location:
        return SQLite(location)
    if not _POSTGRES.match(location):
        raise SetupError("A store is the path of a SQLite file, :memory:, or a URL that starts with postgresql://.")
    try:
        from handrail.store.postgres.engine import Postgres
    except ImportError:
        raise SetupError("A PostgreSQL store needs its driver. Install Handrail with the extra `postgres`.") from None
    return _servers.get(location) or _servers.setdefault(location, Postgres(location))
