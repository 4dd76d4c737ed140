"""The shop's database. Every way to an order takes the customer, so none leads to somebody else's."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from handrail import ToolError

HERE = Path(__file__).parent
FOLDER = Path(os.environ.get("SHOP_FOLDER") or HERE).absolute()
_ORDERS = """
    SELECT orders.id, item, status, email, paid_cents, coalesce(cents, 0), idempotency_key
    FROM orders JOIN customers ON customers.id = customer LEFT JOIN refunds ON order_id = orders.id
    WHERE customer = ?
"""


@dataclass(frozen=True)
class Order:
    id: str
    item: str
    status: str
    email: str
    paid_cents: int
    refunded_cents: int
    refund_key: str | None

    def __str__(self) -> str:
        refunded = f", {euros(self.refunded_cents)} refunded" if self.refunded_cents else ""
        return f"{self.id}: {self.item}, {self.status}, {euros(self.paid_cents)} paid{refunded}"

    def check_refund(self, cents: int) -> None:
        if self.refunded_cents:
            raise ToolError(f"{self.id} has had its refund of {euros(self.refunded_cents)}. There is no second one.")
        if cents > self.paid_cents:
            raise ToolError(f"Only {euros(self.paid_cents)} was paid for {self.id}. A refund cannot be more.")


def euros(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02} EUR"


def latest(customer: str | None, most: int) -> list[Order]:
    with _transaction() as database:
        rows = database.execute(f"{_ORDERS} ORDER BY orders.rowid DESC LIMIT ?", [customer, most])
        return [Order(*row) for row in rows]


def find(customer: str | None, order_id: str) -> Order:
    with _transaction() as database:
        return _find(database, customer, order_id)


def refund(customer: str | None, order_id: str, cents: int, reason: str, key: str | None) -> Order:
    """Checks and books in one transaction. A second attempt under the same key succeeds, and books nothing."""
    with _transaction() as database:
        order = _find(database, customer, order_id)
        if key is None or order.refund_key != key:
            order.check_refund(cents)
            sql = "INSERT INTO refunds (order_id, cents, reason, idempotency_key) VALUES (?, ?, ?, ?)"
            database.execute(sql, [order.id, cents, reason, key])
        return order


def _find(database: sqlite3.Connection, customer: str | None, order_id: str) -> Order:
    row = database.execute(f"{_ORDERS} AND orders.id = ?", [customer, order_id.strip().lstrip("#")]).fetchone()
    if not row:  # the same words for another's order as for none, so that nobody learns which ids exist
        raise ToolError(f"This customer has no order {order_id}. list_orders shows theirs.")
    return Order(*row)


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    """On a connection of its own, since each call of a tool runs on another thread."""
    if not (path := FOLDER / "shop.db").exists():
        _create(path)
    with closing(sqlite3.connect(path, timeout=20)) as database, database:
        database.execute("PRAGMA foreign_keys = ON")
        database.execute("BEGIN IMMEDIATE")
        yield database


def _create(path: Path) -> None:
    """It appears whole or not at all, and the first of two makers wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        with closing(sqlite3.connect(draft := Path(folder, path.name))) as database:
            database.executescript((HERE / "schema.sql").read_text("utf-8"))
        with suppress(FileExistsError):
            path.hardlink_to(draft)
