CREATE TABLE records (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON, by the model that state.py gives its kind
    PRIMARY KEY (kind, key)
);
