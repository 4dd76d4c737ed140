"""Maps a dataclass to the rows of a table."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from handrail.store.database import Database

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

NO_LIMIT = 2**62
_BATCH_SIZE = 200


class Table[Row: "DataclassInstance"]:
    """Each field is a column. Those in `as_json` are kept as JSON."""

    def __init__(self, database: Database, name: str, row: type[Row], as_json: Collection[str]) -> None:
        self._database = database
        self._name = name
        self._row = row
        self._as_json = frozenset(as_json)
        self._flags = {field.name for field in fields(row) if field.type is bool}
        self._fields = [field.name for field in fields(row)]
        self._columns = ", ".join(f'"{name}"' for name in self._fields)

    def insert(self, row: Row, on_conflict: str = "") -> bool:
        sql = f"INSERT INTO {self._name} ({self._columns}) VALUES ({placeholders(self._fields)}) {on_conflict}"
        return bool(self._database.change(sql, [self._encode(n, getattr(row, n)) for n in self._fields]))

    def select(self, where: str, *values: Any) -> list[Row]:
        rows = self._database.query(f"SELECT {self._columns} FROM {self._name} WHERE {where}", values)
        with self._database.decoding():
            return list(map(self._decode, rows))

    def first(self, where: str, *values: Any) -> Row | None:
        return next(iter(self.select(f"{where} LIMIT 1", *values)), None)

    def update(self, changes: Mapping[str, Any], where: str, *values: Any) -> int:
        assignments = ", ".join(f'"{name}" = ?' for name in changes)
        encoded = [self._encode(name, value) for name, value in changes.items()]
        return self._database.change(f"UPDATE {self._name} SET {assignments} WHERE {where}", [*encoded, *values])

    def delete(self, where: str, *values: Any) -> int:
        return self._database.change(f"DELETE FROM {self._name} WHERE {where}", values)

    def _encode(self, name: str, value: Any) -> Any:
        if name in self._flags:
            return int(value)
        return json.dumps(value) if name in self._as_json and value is not None else value

    def _decode(self, row: Sequence[Any]) -> Row:
        values = dict(zip(self._fields, row, strict=True))
        for name in self._flags:
            values[name] = bool(values[name])
        for name in self._as_json:
            if values[name] is not None:
                values[name] = json.loads(values[name])
        return self._row(**values)


def placeholders(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def batches(values: Sequence[str]) -> list[Sequence[str]]:
    """Split the values of an IN clause, since a statement takes a limited number of parameters."""
    return [values[start : start + _BATCH_SIZE] for start in range(0, len(values), _BATCH_SIZE)]


def filters(**wanted: str | None) -> tuple[str, list[Any]]:
    """Return a WHERE condition and its values, for the columns that are not None."""
    given = {column: value for column, value in wanted.items() if value is not None}
    return " AND ".join(f'"{column}" = ?' for column in given) or "1 = 1", list(given.values())
