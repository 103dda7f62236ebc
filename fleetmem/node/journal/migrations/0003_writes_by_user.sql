-- Without it, a canary or a delete_all reads the whole journal while the gate waits.
CREATE INDEX writes_by_user ON writes (user_id);
