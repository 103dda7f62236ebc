-- The rows that have changed since the replica last got them. Triggers fill it, on a host that has a replica.
CREATE TABLE unshipped (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,  -- of the row's table
    number INTEGER NOT NULL,  -- its rowid
    at REAL NOT NULL DEFAULT ((julianday('now') - 2440587.5) * 86400)
);
