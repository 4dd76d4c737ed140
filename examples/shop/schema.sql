CREATE TABLE customers (
    id TEXT PRIMARY KEY,
    email TEXT NOT NULL
);

CREATE TABLE orders (
    id TEXT PRIMARY KEY COLLATE NOCASE,
    customer TEXT NOT NULL REFERENCES customers,
    item TEXT NOT NULL,
    status TEXT NOT NULL,
    paid_cents INTEGER NOT NULL CHECK (paid_cents >= 0)
);
CREATE INDEX orders_of_customer ON orders (customer);

-- The primary key allows one refund an order, and the trigger none above what was paid.
CREATE TABLE refunds (
    order_id TEXT PRIMARY KEY REFERENCES orders,
    cents INTEGER NOT NULL CHECK (cents > 0),
    reason TEXT NOT NULL,
    idempotency_key TEXT UNIQUE,
    made TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE TRIGGER at_most_what_was_paid BEFORE INSERT ON refunds
WHEN NEW.cents > (SELECT paid_cents FROM orders WHERE id = NEW.order_id)
BEGIN
    SELECT RAISE(ABORT, 'a refund above what was paid');
END;

-- Sample data.
INSERT INTO customers VALUES ('ann', 'ann@example.com'), ('bob', 'bob@example.com');
INSERT INTO orders VALUES
    ('A-1042', 'ann', 'Teapot', 'delivered', 3490),
    ('A-1043', 'ann', 'Six cups', 'shipped', 2400),
    ('A-1044', 'ann', 'Green tea', 'awaiting payment', 0),
    ('B-2001', 'bob', 'Kettle', 'delivered', 5900);
