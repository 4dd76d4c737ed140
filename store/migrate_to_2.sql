-- From format 1 to 2. It runs in one transaction, so a kill leaves format 1 whole.

CREATE TABLE handrail_spending (
    agent TEXT NOT NULL,
    tool TEXT NOT NULL,
    number BIGINT NOT NULL,
    call TEXT NOT NULL,
    amount BIGINT NOT NULL,
    spent DOUBLE PRECISION NOT NULL,
    earlier TEXT NOT NULL,
    refunded INTEGER NOT NULL,
    PRIMARY KEY (agent, tool, number)
);
CREATE INDEX handrail_spending_by_time ON handrail_spending (agent, tool, spent, number);
CREATE INDEX handrail_spending_refunded ON handrail_spending (agent, tool, spent) WHERE refunded = 1;
CREATE INDEX handrail_spending_by_call ON handrail_spending (call);

CREATE TABLE handrail_archive (
    agent TEXT NOT NULL,
    thread TEXT NOT NULL,
    sequence DOUBLE PRECISION NOT NULL,
    entry TEXT NOT NULL
);
CREATE INDEX handrail_archive_by_thread ON handrail_archive (thread);

ALTER TABLE handrail_calls ADD COLUMN sequence DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE handrail_calls ADD COLUMN shape TEXT NOT NULL DEFAULT '';
ALTER TABLE handrail_calls ADD COLUMN source TEXT NOT NULL DEFAULT '';
ALTER TABLE handrail_calls ADD COLUMN answers TEXT;
ALTER TABLE handrail_calls ADD COLUMN output TEXT;
ALTER TABLE handrail_calls ADD COLUMN role TEXT;
ALTER TABLE handrail_calls ADD COLUMN needed INTEGER NOT NULL DEFAULT 1;
ALTER TABLE handrail_calls ADD COLUMN parent TEXT;
ALTER TABLE handrail_calls ADD COLUMN task TEXT;
-- Format 1 packed the shape, 12 characters and a space, in front of the basis. The basis 'refused' marked the only
-- invalid calls whose result came from their tool.
UPDATE handrail_calls SET
    sequence = created,
    trust = CASE WHEN status = 'invalid' AND basis <> 'refused' THEN 'neutral' ELSE trust END,
    shape = CASE WHEN basis = 'refused' THEN '' ELSE substr(basis, 1, 12) END,
    -- In SQLite, substr() ends a text at a NUL, and replace() would spoil a basis that is stored as bytes.
    basis = CASE WHEN basis || '' = basis THEN replace(basis, substr(basis, 1, 13), '')
        ELSE substr(basis, 14) END;
CREATE INDEX handrail_calls_in_order ON handrail_calls (sequence);

ALTER TABLE handrail_approvals ADD COLUMN sequence DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE handrail_approvals ADD COLUMN needs_answer INTEGER NOT NULL DEFAULT 0;
ALTER TABLE handrail_approvals ADD COLUMN role TEXT;
ALTER TABLE handrail_approvals ADD COLUMN needed INTEGER NOT NULL DEFAULT 1;
ALTER TABLE handrail_approvals ADD COLUMN approved_by TEXT NOT NULL DEFAULT '{}';
UPDATE handrail_approvals SET sequence = asked;
DROP INDEX handrail_approvals_open;
DROP INDEX handrail_approvals_by_agent;
DROP INDEX handrail_approvals_by_user;
CREATE INDEX handrail_approvals_in_order ON handrail_approvals (sequence);
CREATE INDEX handrail_approvals_open ON handrail_approvals (sequence, id) WHERE status = 'open';
CREATE INDEX handrail_approvals_by_agent ON handrail_approvals (agent, sequence, id) WHERE status = 'open';
CREATE INDEX handrail_approvals_by_user ON handrail_approvals (agent, "user", sequence, id) WHERE status = 'open'
