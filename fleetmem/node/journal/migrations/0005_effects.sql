-- What a write or a digest did to the bank, packed by the runner. Empty for a delete_all, which is repeated.
CREATE TABLE effects (
    origin INTEGER PRIMARY KEY,  -- the position at which they were first applied
    write_id TEXT REFERENCES texts (write_id) ON DELETE CASCADE,  -- NULL for a digest
    user_id TEXT NOT NULL,
    at REAL NOT NULL,  -- when the write came, or the digest ended
    layout TEXT NOT NULL,  -- the Hy-Memory version and the mode that they fit
    body BLOB NOT NULL
);
CREATE INDEX effects_by_write ON effects (write_id);

-- Which effects each change applied. It holds no text, and outlives them. A repair has no user, and no effects
-- but the snapshot that it leaves.
CREATE TABLE applications (
    position INTEGER PRIMARY KEY REFERENCES changes (position) ON DELETE CASCADE,
    origin INTEGER NOT NULL,
    user_id TEXT
);

-- Any of a user's effects may quote a memory that is erased. As a trigger, this happens under an older node too.
CREATE TRIGGER effects_go_with_a_delete_all AFTER UPDATE OF state ON writes
WHEN NEW.kind = 'delete_all' AND NEW.state = 'stored' AND OLD.state = 'delivering'
BEGIN
    DELETE FROM effects WHERE user_id = NEW.user_id AND length(body) > 0;
END;
