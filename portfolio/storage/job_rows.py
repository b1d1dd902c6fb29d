"""The encoding of a row of the table `jobs`."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from portfolio.storage import records


class JobRow(NamedTuple):
    """The columns that identify a job. Both of its checksums cover them."""

    id: str
    owner: str
    sha256: str

    @property
    def context(self) -> str:
        return f"{self.id} {self.owner} {self.sha256}"


class Submission(NamedTuple):
    request_json: str
    owner_name: str
    submitted_at: float
    warnings: list[str]


def write_job(
    sql: Connection,
    row: JobRow,
    submission: Submission,
    finished_at: float | None = None,
    fields: dict[str, Any] | None = None,
    frames: Sequence[bytes] = (),
    staged: records.StagedFrames | None = None,
) -> int | None:
    """Insert or update the row. Return its size in bytes, or None if the job has no result `fields`."""
    context = row.context
    request = records.encode_head(context, submission)
    result_columns: tuple[Any, ...] = (None,) * 4
    if fields is not None:
        head, body = records.write_record(sql, context, fields, frames, staged)
        result_columns = len(request) + len(head) + sum(map(len, {*frames})), finished_at, head, body
    sql.execute(
        "INSERT INTO jobs (id, owner, sha256, request, bytes, finished, head, body)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id, owner) DO UPDATE"
        " SET sha256 = ?3, request = ?4, bytes = ?5, finished = ?6, head = ?7, body = ?8",
        (*row, request, *result_columns),
    )
    row_bytes: int | None = result_columns[0]
    return row_bytes


def write_placeholder(sql: Connection, job_id: object, owner: object) -> bool:
    """Insert a row that reads as damaged, unless the job has a row. Return whether it was inserted."""
    query = "INSERT OR IGNORE INTO jobs (id, owner, sha256, request) VALUES (?, ?, '', x'')"
    return sql.execute(query, [job_id, owner]).rowcount > 0
