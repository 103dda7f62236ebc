-- What the console plots. `at` comes early in the key, so that a pass changes few pages.
CREATE TABLE samples (
    step INTEGER NOT NULL,  -- the length of the bucket, in seconds
    at INTEGER NOT NULL,
    host TEXT NOT NULL,
    agent TEXT NOT NULL,  -- '' for the whole host
    measure TEXT NOT NULL,
    readings INTEGER NOT NULL,
    total REAL NOT NULL,
    peak REAL NOT NULL,
    PRIMARY KEY (step, at, host, agent, measure)
) WITHOUT ROWID;

-- The nodes' windows, so that they can be shown while a host is away.
CREATE TABLE windows (
    started REAL NOT NULL,
    host TEXT NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (started, host, id)
);
