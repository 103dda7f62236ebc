-- Each attempt at a write, and what its model calls cost.
CREATE TABLE attempts (
    write_id TEXT NOT NULL REFERENCES writes (id) ON DELETE CASCADE,
    at REAL NOT NULL,
    seconds REAL NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL
);
CREATE INDEX attempts_by_write ON attempts (write_id);

-- The writes from which secrets were taken.
CREATE TABLE redactions (
    write_id TEXT PRIMARY KEY REFERENCES writes (id) ON DELETE CASCADE,
    secrets INTEGER NOT NULL,
    fingerprints TEXT NOT NULL  -- of the user's messages as they came, by which Hermes's turns are known
);

CREATE INDEX writes_editing ON writes (user_id, ended_at) WHERE kind IN ('update', 'delete', 'delete_all');
