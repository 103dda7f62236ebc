CREATE TABLE writes (
    place INTEGER PRIMARY KEY AUTOINCREMENT,  -- the order of delivery
    id TEXT NOT NULL UNIQUE,
    idempotency_key TEXT UNIQUE,
    kind TEXT NOT NULL,
    lane TEXT NOT NULL,  -- its user id; '' for an edit whose owner is unknown
    user_id TEXT,
    agent_id TEXT,
    session_id TEXT,
    memory_id TEXT,
    target TEXT,  -- the memory that an edit is about, as JSON
    received_at REAL NOT NULL,
    state TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    attempt_id TEXT,
    replay INTEGER NOT NULL DEFAULT 0,
    reason TEXT,
    ended_at REAL,
    behind INTEGER  -- set while an import waits behind the lane's other writes: its turn among the imports
);
CREATE INDEX writes_waiting ON writes (lane, behind, place) WHERE state IN ('queued', 'delivering');
CREATE INDEX writes_parked ON writes (place) WHERE state = 'parked';
CREATE INDEX writes_deleting ON writes (lane) WHERE kind = 'delete';

-- Apart from `writes`, so that a change of state does not rewrite megabytes, and erasing is a DELETE.
CREATE TABLE texts (
    write_id TEXT PRIMARY KEY REFERENCES writes (id) ON DELETE CASCADE,
    said TEXT NOT NULL,
    body TEXT NOT NULL
);

-- The memories that each write made, in every delivery.
CREATE TABLE made (
    memory_id TEXT NOT NULL,
    write_id TEXT NOT NULL REFERENCES writes (id) ON DELETE CASCADE,
    user_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    UNIQUE (memory_id, write_id)
);
CREATE INDEX made_by_write ON made (write_id);

-- The memories of each import, by a hash. `placed` is set for one that became a row of the bank.
CREATE TABLE imports (
    write_id TEXT NOT NULL REFERENCES writes (id) ON DELETE CASCADE,
    key TEXT NOT NULL,
    placed INTEGER NOT NULL DEFAULT 0,
    UNIQUE (write_id, key)
);
CREATE INDEX imports_by_key ON imports (key);

-- Each change to the bank: a stored write, or a restore that went back to the position `base`.
CREATE TABLE changes (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    write_id TEXT REFERENCES writes (id) ON DELETE CASCADE,
    window_id TEXT,
    base INTEGER
);
CREATE INDEX changes_by_write ON changes (write_id);

CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, body TEXT NOT NULL);
CREATE TABLE windows (id TEXT PRIMARY KEY, started REAL NOT NULL, record TEXT NOT NULL);
CREATE TABLE usage (
    hour REAL NOT NULL,
    agent TEXT NOT NULL,
    stage TEXT NOT NULL,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    cap_hits INTEGER NOT NULL,
    cost REAL,
    PRIMARY KEY (hour, agent, stage)
);
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO notes VALUES ('id', lower(hex(randomblob(16))));
