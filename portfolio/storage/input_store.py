"""Unfinished jobs' inputs in the store: inline inputs and, after a clean stop, copies of uploaded ones."""

import hashlib
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from portfolio.storage import records
from portfolio_protocol.frames import INLINE_BYTES


def save_input(sql: Connection, sha256: str, data: bytes) -> None:
    """An equal row is not written again, and a damaged one is replaced."""
    if not sql.execute("SELECT 1 FROM inputs WHERE sha256 = ? AND body = ?", [sha256, data]).fetchall():
        sql.execute("INSERT OR REPLACE INTO inputs VALUES (?, ?)", [sha256, data])


def load_input(sql: Connection, sha256: str) -> bytes | None:
    """Return None if the input is missing, or does not match `sha256`."""
    data = b"".join(records.read_chunks(sql, _find_body(sql, sha256)))
    return data if hashlib.sha256(data).hexdigest() == sha256 else None


def release_input(sql: Connection, sha256: str) -> None:
    """Delete the input unless an unfinished job needs it."""
    sql.execute(
        "DELETE FROM inputs WHERE sha256 = ?1 AND NOT EXISTS"
        " (SELECT 1 FROM jobs INDEXED BY jobs_by_input WHERE sha256 = ?1 AND finished IS NULL)",
        [sha256],
    )


def archive_file(sql: Connection, path: Path) -> None:
    """The file's name is its SHA-256."""
    if _find_body(sql, path.name) is None:
        with path.open("rb") as file:
            body = records.write_chunks(sql, iter(partial(file.read, records.CHUNK_BYTES), b""))
        sql.execute("INSERT INTO inputs VALUES (?, ?)", [path.name, body])


def restore_file(sql: Connection, path: Path) -> None:
    """Workers verify the file, like any other input."""
    if (body := _find_body(sql, path.name)) is not None:
        with path.open("wb") as file:
            file.writelines(records.read_chunks(sql, body))


def probe_writability(sql: Connection) -> None:
    """Write as much as a new job could."""
    sql.execute("INSERT OR REPLACE INTO inputs VALUES ('', randomblob(?))", [INLINE_BYTES])


def delete_probe(sql: Connection) -> None:
    sql.execute("DELETE FROM inputs WHERE sha256 = ''")


def _find_body(sql: Connection, sha256: str) -> object:
    rows = sql.execute("SELECT body FROM inputs WHERE sha256 = ?", [sha256]).fetchall()
    return rows[0][0] if rows else None
