-- The models' good answers to a write or a digest that has not ended, so that its next attempt pays for none again.
CREATE TABLE answers (
    owner TEXT NOT NULL,  -- a write's id, or the namespace of a digest
    write_id TEXT REFERENCES texts (write_id) ON DELETE CASCADE,
    user_id TEXT,
    stage TEXT NOT NULL,
    key TEXT NOT NULL,  -- a hash of the request
    shape TEXT NOT NULL,  -- and one that leaves its memory ids out
    ids TEXT NOT NULL,  -- those ids, in order
    reply BLOB NOT NULL,
    seconds REAL NOT NULL,
    at REAL NOT NULL,
    UNIQUE (owner, key)
);
CREATE INDEX answers_by_write ON answers (write_id);

-- Answers hold memories' text. Triggers erase them, so that it happens under an older node too.
CREATE TRIGGER answers_end_with_their_write AFTER UPDATE OF state ON writes
WHEN NEW.state IN ('stored', 'nothing_to_store', 'dropped')
BEGIN
    DELETE FROM answers WHERE write_id = NEW.id;
END;

CREATE TRIGGER answers_go_with_deleted_memories AFTER UPDATE OF state, user_id ON writes
WHEN NEW.kind IN ('delete', 'delete_all') AND NEW.state IN ('stored', 'nothing_to_store')
BEGIN
    DELETE FROM answers WHERE user_id = NEW.user_id;
END;

-- A repair may fill the bank with other vectors under the same model's name.
CREATE TRIGGER vectors_go_with_a_repair AFTER INSERT ON windows
WHEN json_extract(NEW.record, '$.kind') IN ('repair', 'restore')
BEGIN
    DELETE FROM answers WHERE stage = 'embed';
END;

-- No digest may ever come for an agent that was removed.
CREATE TRIGGER digests_answers_expire AFTER INSERT ON windows
BEGIN
    DELETE FROM answers WHERE write_id IS NULL AND at < NEW.started - 7 * 86400;
END;
