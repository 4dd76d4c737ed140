-- Format 2. Every statement here, and every query, is valid in both SQLite and PostgreSQL.
-- Structured values are JSON text, and times are seconds since 1970.

CREATE TABLE handrail_format (version INTEGER NOT NULL);

CREATE TABLE handrail_threads (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    "user" TEXT,
    title TEXT NOT NULL,
    setup TEXT,
    status TEXT NOT NULL,
    updated DOUBLE PRECISION NOT NULL
);
CREATE INDEX handrail_threads_by_time ON handrail_threads (updated, id);
CREATE INDEX handrail_threads_by_agent ON handrail_threads (agent, updated, id);
CREATE INDEX handrail_threads_by_user ON handrail_threads (agent, "user", updated, id) WHERE "user" IS NOT NULL;

-- The same for the threads of a server, which keeps their messages itself.
CREATE TABLE handrail_served (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    "user" TEXT,
    title TEXT NOT NULL,
    setup TEXT,
    status TEXT NOT NULL,
    updated DOUBLE PRECISION NOT NULL
);
CREATE INDEX handrail_served_by_time ON handrail_served (updated, id);
CREATE INDEX handrail_served_by_agent ON handrail_served (agent, updated, id);
CREATE INDEX handrail_served_by_user ON handrail_served (agent, "user", updated, id) WHERE "user" IS NOT NULL;

CREATE TABLE handrail_messages (
    thread TEXT NOT NULL,
    number INTEGER NOT NULL,
    origin TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (thread, number)
);

-- The latest checkpoint of each thread. It refers to messages by their numbers.
CREATE TABLE handrail_checkpoints (
    thread TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    body TEXT NOT NULL,
    metadata TEXT NOT NULL
);

-- The system prompt and tools of a request, once for all the requests that share them.
CREATE TABLE handrail_offers (id TEXT PRIMARY KEY, body TEXT NOT NULL);

CREATE TABLE handrail_calls (
    thread TEXT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    turn TEXT NOT NULL,
    root TEXT NOT NULL,
    checkpoint TEXT NOT NULL,
    namespace TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    position INTEGER NOT NULL,
    tool TEXT NOT NULL,
    args TEXT NOT NULL,
    given TEXT,
    proposed TEXT NOT NULL,
    signature TEXT NOT NULL,
    repairs TEXT NOT NULL,
    risk TEXT NOT NULL,
    basis TEXT NOT NULL,
    status TEXT NOT NULL,
    approval TEXT,
    edited INTEGER NOT NULL,
    doubtful INTEGER NOT NULL,
    started DOUBLE PRECISION,
    seconds DOUBLE PRECISION,
    result TEXT,
    trust TEXT NOT NULL,
    waiver TEXT,
    "user" TEXT,
    told_in TEXT,
    hosted INTEGER NOT NULL DEFAULT 0,
    sequence DOUBLE PRECISION NOT NULL DEFAULT 0,
    shape TEXT NOT NULL DEFAULT '',
    source TEXT NOT NULL DEFAULT '',
    answers TEXT,
    output TEXT,
    role TEXT,
    needed INTEGER NOT NULL DEFAULT 1,
    parent TEXT,
    task TEXT,
    PRIMARY KEY (thread, id)
);
CREATE INDEX handrail_calls_in_order ON handrail_calls (sequence);
CREATE INDEX handrail_calls_by_status ON handrail_calls (thread, status, turn);
CREATE INDEX handrail_calls_owing ON handrail_calls (thread) WHERE status IN ('approved', 'running');
CREATE INDEX handrail_calls_by_tool ON handrail_calls (thread, tool, started) WHERE started IS NOT NULL;
CREATE INDEX handrail_calls_by_signature ON handrail_calls (thread, signature, started) WHERE started IS NOT NULL;
CREATE INDEX handrail_calls_by_proposal ON handrail_calls (thread, proposed, started) WHERE started IS NOT NULL;

-- A reply with a write or a question, from its calls' arrival in this store until the thread's next reply.
CREATE TABLE handrail_replies (thread TEXT NOT NULL, task TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (thread, task));

CREATE TABLE handrail_approvals (
    id TEXT PRIMARY KEY,
    thread TEXT NOT NULL,
    call TEXT NOT NULL,
    agent TEXT NOT NULL,
    "user" TEXT,
    tool TEXT NOT NULL,
    args TEXT NOT NULL,
    preview TEXT NOT NULL,
    reason TEXT NOT NULL,
    always TEXT,
    asked DOUBLE PRECISION NOT NULL,
    asked_in TEXT,
    "unknown" INTEGER NOT NULL,
    expires DOUBLE PRECISION,
    hosted INTEGER NOT NULL DEFAULT 0,
    status TEXT NOT NULL,
    "final" TEXT,
    message TEXT,
    "by" TEXT,
    decided DOUBLE PRECISION,
    decided_in TEXT,
    sequence DOUBLE PRECISION NOT NULL DEFAULT 0,
    needs_answer INTEGER NOT NULL DEFAULT 0,
    role TEXT,
    needed INTEGER NOT NULL DEFAULT 1,
    approved_by TEXT NOT NULL DEFAULT '{}'
);
CREATE INDEX handrail_approvals_in_order ON handrail_approvals (sequence);
CREATE INDEX handrail_approvals_open ON handrail_approvals (sequence, id) WHERE status = 'open';
CREATE INDEX handrail_approvals_by_agent ON handrail_approvals (agent, sequence, id) WHERE status = 'open';
CREATE INDEX handrail_approvals_by_user ON handrail_approvals (agent, "user", sequence, id) WHERE status = 'open';
CREATE INDEX handrail_approvals_by_thread ON handrail_approvals (thread, status);

-- Standing permissions. NULL stands for every user, or every thread. A run without a user has the user ''.
CREATE TABLE handrail_permissions (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    "user" TEXT,
    thread TEXT,
    tool TEXT NOT NULL,
    targets TEXT NOT NULL,
    "by" TEXT,
    granted DOUBLE PRECISION NOT NULL,
    source TEXT NOT NULL,
    approval TEXT,
    shape TEXT
);
CREATE INDEX handrail_permissions_by_tool ON handrail_permissions (agent, tool, "user", thread);
CREATE INDEX handrail_permissions_by_thread ON handrail_permissions (thread, agent) WHERE thread IS NOT NULL;

-- What a capped tool has done unasked, in millionths. `call` is a hash.
-- `earlier` is the sum of the amounts in all of the tool's rows before. It is text, since it can outgrow 64 bits.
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

-- The record's entries under an approver rule, from threads that were deleted.
CREATE TABLE handrail_archive (
    agent TEXT NOT NULL,
    thread TEXT NOT NULL,
    sequence DOUBLE PRECISION NOT NULL,
    entry TEXT NOT NULL
);
CREATE INDEX handrail_archive_by_thread ON handrail_archive (thread);

-- That a conversation has held untrusted text, or that its record was deleted.
CREATE TABLE handrail_marks (
    thread TEXT NOT NULL,
    root TEXT NOT NULL,
    kind TEXT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (thread, kind, root)
);

-- The stores of agents that the command line has run, so that it finds their approvals from any folder.
CREATE TABLE handrail_links (location TEXT PRIMARY KEY);

-- Who is running a thread (call ''), or one write of it.
CREATE TABLE handrail_leases (
    thread TEXT NOT NULL,
    call TEXT NOT NULL,
    token TEXT NOT NULL UNIQUE,
    host TEXT NOT NULL,
    pid INTEGER NOT NULL,
    born DOUBLE PRECISION NOT NULL,
    seen DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (thread, call)
)
