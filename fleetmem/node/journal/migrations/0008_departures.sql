-- The agents that are moving, or have moved, to another host or name.
CREATE TABLE departures (
    reason TEXT PRIMARY KEY,  -- for which their writes are parked here, until a move passes them on
    user_id TEXT NOT NULL,
    agent_id TEXT,  -- NULL for all of the user's
    record TEXT NOT NULL
);

-- What concerns only the old copy passes: the delete_all that removes it, and what a later restore repeats.
CREATE VIEW held_for_moves AS
SELECT place, departures.reason FROM departures JOIN writes ON writes.user_id = departures.user_id
WHERE (departures.agent_id IS NULL OR departures.agent_id = writes.agent_id)
AND NOT (kind = 'delete_all' AND session_id IS 'moved away') AND NOT (replay AND json_extract(record, '$.arrived'));

-- As triggers, these hold however a write comes to be queued, and under an older node too.
CREATE TRIGGER new_writes_wait_for_a_move AFTER INSERT ON writes WHEN NEW.state IN ('queued', 'parked')
BEGIN
    UPDATE writes SET state = 'parked', reason = (SELECT reason FROM held_for_moves WHERE place = NEW.place)
    WHERE place = NEW.place AND EXISTS (SELECT 1 FROM held_for_moves WHERE place = NEW.place);
END;

CREATE TRIGGER requeued_writes_wait_for_a_move AFTER UPDATE OF state ON writes
WHEN NEW.state = 'queued' OR NEW.state = 'parked' AND OLD.state = 'delivering'
BEGIN
    UPDATE writes SET state = 'parked', reason = (SELECT reason FROM held_for_moves WHERE place = NEW.place)
    WHERE place = NEW.place AND EXISTS (SELECT 1 FROM held_for_moves WHERE place = NEW.place);
END;
