"""The tables of the current store format. `portfolio.storage.records` describes each `head` and `body`."""

FORMAT = 2

_TABLES = """
CREATE TABLE store (secret BLOB NOT NULL, sync_count INTEGER NOT NULL);
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, owner TEXT NOT NULL, sha256 TEXT NOT NULL,
    finished REAL, bytes INTEGER, request BLOB NOT NULL, head BLOB, body
);
CREATE UNIQUE INDEX jobs_by_id ON jobs (id, owner);
CREATE INDEX jobs_by_owner ON jobs (owner);
CREATE INDEX jobs_by_end ON jobs (finished, bytes);
CREATE INDEX jobs_by_input ON jobs (sha256) WHERE finished IS NULL;
CREATE TABLE goals (
    id TEXT NOT NULL, owner TEXT NOT NULL, number INTEGER NOT NULL, head BLOB NOT NULL, body NOT NULL,
    PRIMARY KEY (id, owner, number)
);
CREATE TABLE shared_frames (
    id TEXT NOT NULL, owner TEXT NOT NULL, sha256 TEXT NOT NULL, head BLOB NOT NULL, body NOT NULL,
    PRIMARY KEY (id, owner, sha256)
);
CREATE TABLE inputs (sha256 TEXT PRIMARY KEY, body NOT NULL);
CREATE TABLE cache (
    number INTEGER PRIMARY KEY, key BLOB NOT NULL, fingerprint TEXT, owner TEXT NOT NULL,
    engine TEXT NOT NULL, trust INTEGER NOT NULL, unchecked_by TEXT,
    used REAL NOT NULL, bytes INTEGER NOT NULL, head BLOB NOT NULL, body NOT NULL,
    UNIQUE (key, trust, owner, engine)
);
CREATE INDEX cache_by_fingerprint ON cache (fingerprint, trust);
CREATE INDEX cache_by_use ON cache (used, bytes);
CREATE INDEX cache_by_engine ON cache (unchecked_by, trust, engine) WHERE unchecked_by IS NOT NULL;
CREATE TABLE chunks (
    body INTEGER NOT NULL, number INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (body, number)
);
"""

BODY_TABLES = ("jobs", "goals", "shared_frames", "inputs", "cache")

_TRIGGER = """
CREATE TRIGGER {table}_{name} AFTER {event} ON {table} WHEN typeof(old.body) = 'integer'
BEGIN DELETE FROM chunks WHERE body = old.body; END;
"""

SCHEMA = (
    _TABLES
    + "".join(_TRIGGER.format(table=table, name="delete", event="DELETE") for table in BODY_TABLES)
    + _TRIGGER.format(table="jobs", name="update", event="UPDATE OF body")
    + f"PRAGMA user_version = {FORMAT};"
)
