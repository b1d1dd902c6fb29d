"""Copies what is readable of an older or a damaged store into a new one."""

import bisect
import json
import sqlite3
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from sqlite3 import Connection
from typing import Any

from portfolio.storage.job import LOCAL_OWNER
from portfolio.storage.job_rows import JobRow, Submission, write_job, write_placeholder
from portfolio.storage.schema import BODY_TABLES, SCHEMA
from portfolio_protocol.messages import Submit

READ_ERRORS = (sqlite3.Error, MemoryError, UnicodeError)
"""A damaged size can exceed the memory, and an error message can quote damaged text."""

_MAX_ROWID = 2**62


def copy_store(source: Connection | None, target: Connection, public_keys: Mapping[str, str]) -> bool:
    """Return whether every job was readable. `public_keys` has the key of each client name."""
    target.executescript(f"BEGIN; {SCHEMA} INSERT INTO store VALUES (randomblob(16), 0);")
    is_complete = source is None or _Copier(source, target, public_keys).copy_tables()
    target.execute("COMMIT")
    return is_complete


class _Copier:
    def __init__(self, source: Connection, target: Connection, public_keys: Mapping[str, str]) -> None:
        self._source, self._target, self._public_keys = source, target, public_keys
        self._damaged_tables: set[str] = set()

    def copy_tables(self) -> bool:
        with suppress(*READ_ERRORS):
            # This lets SQLite read a truncated file, and skip the damaged parts of a schema.
            self._source.execute("PRAGMA writable_schema = ON")
        if self._try_query("SELECT 1 FROM sqlite_master WHERE name = 'secret'"):
            self._copy_format_1()
        else:
            self._copy_current_format()
        return "jobs" not in self._damaged_tables

    def _copy_current_format(self) -> None:
        for row in self._try_query("SELECT * FROM store WHERE length(secret) = 16 AND sync_count >= 0"):
            self._target.execute(
                "UPDATE store SET secret = CAST(? AS BLOB), sync_count = CAST(? AS INT)", row
            )
        for table in (*BODY_TABLES, "chunks"):
            columns = [column[1] for column in self._target.execute(f"PRAGMA table_info({table})")]
            insertion = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(columns))})"
            self._target.executemany(insertion, self._read_rows(table, ", ".join(columns)))
        self._mark_lost_jobs()

    def _copy_format_1(self) -> None:
        """The cache is not copied: it has answers to misread inputs, and records no engine's trust."""
        inputs = self._read_rows("inputs", "sha256, data")
        self._target.executemany("INSERT OR IGNORE INTO inputs VALUES (?, ?)", inputs)
        columns = "id, owner, sha256, submitted, request, finished, result, frames"
        for job_id, name, sha256, submitted, request, finished, result, blob in self._read_rows(
            "jobs", columns
        ):
            row = JobRow(job_id, self._find_owner(name), sha256)
            try:
                Submit.model_validate_json(request)
                result_columns = (
                    () if finished is None else (finished, json.loads(result), _split_frames(blob))
                )
                write_job(self._target, row, Submission(request, name, float(submitted), []), *result_columns)
            except (ValueError, TypeError, struct.error, sqlite3.IntegrityError):
                write_placeholder(self._target, job_id, row.owner)
                self._damaged_tables.add("jobs")

    def _find_owner(self, name: str) -> str:
        """Format 1 has the key's name. No public key has a space, so no key owns a revoked name's jobs."""
        return name if name == LOCAL_OWNER else self._public_keys.get(name, f"revoked {name}")

    def _mark_lost_jobs(self) -> None:
        """The index may still name a job whose row is lost. Its owner then gets an error that says so."""
        for job_id, owner in self._try_query("SELECT id, owner FROM jobs INDEXED BY jobs_by_id"):
            if write_placeholder(self._target, job_id, owner):
                self._damaged_tables.add("jobs")

    def _try_query(self, query: str) -> list[Any]:
        """Return the rows that precede the first error."""
        rows: list[Any] = []
        with suppress(*READ_ERRORS):
            rows.extend(self._source.execute(query))
        return rows

    def _read_rows(self, table: str, columns: str) -> Iterator[tuple[Any, ...]]:
        """One query per row, so that a damaged page loses only its own rows."""
        query = f"SELECT rowid, {columns} FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"

        def is_readable(rowid: int) -> bool:
            try:
                self._source.execute(query, [rowid]).fetchall()
            except READ_ERRORS:
                return False
            return True

        rowid = 0
        while rowid < _MAX_ROWID:
            try:
                rows = self._source.execute(query, [rowid]).fetchall()
            except READ_ERRORS:
                self._damaged_tables.add(table)
                rowid = _find_next_rowid(rowid, is_readable)
                continue
            if not rows:
                return
            rowid = max(rowid, rows[0][0]) + 1
            yield rows[0][1:]


def _find_next_rowid(damaged_rowid: int, is_readable: Callable[[int], bool]) -> int:
    """Find the end of a damaged range by exponential search. Return `_MAX_ROWID` if it has none."""
    distance = 1
    while not is_readable(damaged_rowid + distance):
        if damaged_rowid + (distance := 2 * distance) >= _MAX_ROWID:
            return _MAX_ROWID
    rowids = range(damaged_rowid + 1, damaged_rowid + distance + 1)
    return rowids.start + bisect.bisect_left(rowids, True, key=is_readable)


def _split_frames(blob: bytes) -> list[bytes]:
    frames, end = [], 0
    while end < len(blob):
        start = end + 4
        end = start + struct.unpack_from("<I", blob, end)[0]
        frames.append(blob[start:end])
    return frames
