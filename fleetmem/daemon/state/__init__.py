"""The daemon's SQLite file, which commands share with it."""
