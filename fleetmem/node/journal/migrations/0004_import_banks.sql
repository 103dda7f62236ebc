-- Which bank took the imports that ended from each time on. NULL where that is not known yet.
CREATE TABLE import_banks (since REAL NOT NULL, bank TEXT);
