"""The goals of unfinished jobs on disk. A finished job's result replaces them."""

import hashlib
from collections.abc import Iterable
from functools import cache, partial
from sqlite3 import Connection

from portfolio.scheduler.model import GoalState
from portfolio.scheduler.results import Result
from portfolio.storage import records
from portfolio.storage.job import JobKey
from portfolio_protocol.reports import GoalSpec

_SHARED_FRAME_NAMES = ("signals", "top")
"""Usually equal in all traces of a job, so a goal's row refers to them by hash."""


def save_goals(sql: Connection, key: JobKey, goals: Iterable[GoalState], goal_count: int) -> None:
    for goal in goals:
        fields, frames = (
            goal.result if goal.result and (goal.result.is_answer or goal.disagreed) else (None, [])
        )
        hashes = {
            index: _save_shared_frame(sql, key, frames[index])
            for index, name in enumerate(fields.get("frames", ()) if fields else ())
            if name in _SHARED_FRAME_NAMES
        }
        frames = [b"" if index in hashes else frame for index, frame in enumerate(frames)]
        state = [
            goal_count,
            goal.spec.description,
            goal.spec.optional,
            goal.spec.role,
            fields,
            goal.bound and goal.bound.fields,
            goal.disagreed,
            [*hashes.items()],
        ]
        record = records.write_record(sql, _make_context(key, goal.index), state, frames)
        sql.execute("INSERT OR REPLACE INTO goals VALUES (?, ?, ?, ?, ?)", [*key, goal.index, *record])


def load_goals(sql: Connection, key: JobKey) -> list[GoalState]:
    """Raises `ChecksumError` also if a goal is missing, since the rest could add up to a wrong status."""
    goals, load_shared_frame = [], cache(partial(_load_shared_frame, sql, key))
    rows = sql.execute(
        "SELECT head, body FROM goals WHERE id = ? AND owner = ? ORDER BY number", key
    ).fetchall()
    for index, row in enumerate(rows):
        state, frames = records.read_record(sql, _make_context(key, index), *row)
        goal_count, description, optional, role, fields, bound, disagreed, hashes = state
        for frame_index, sha256 in hashes:
            frames[frame_index] = load_shared_frame(sha256)
        if goal_count != len(rows):
            raise records.ChecksumError(f"expected {goal_count} goals, got {len(rows)}")
        result, spec = fields and Result(fields, frames), GoalSpec(description, optional=optional, role=role)
        goals.append(GoalState(index, spec, result, bound and Result(bound, []), disagreed=disagreed))
    return goals


def delete_goals(sql: Connection, key: JobKey) -> None:
    sql.execute("DELETE FROM goals WHERE id = ? AND owner = ?", key)
    sql.execute("DELETE FROM shared_frames WHERE id = ? AND owner = ?", key)


def _save_shared_frame(sql: Connection, key: JobKey, frame: bytes) -> str:
    sha256 = hashlib.sha256(frame).hexdigest()
    query = "SELECT 1 FROM shared_frames WHERE id = ? AND owner = ? AND sha256 = ?"
    if not sql.execute(query, [*key, sha256]).fetchall():
        record = records.write_record(sql, sha256, None, [frame])
        sql.execute("INSERT INTO shared_frames VALUES (?, ?, ?, ?, ?)", [*key, sha256, *record])
    return sha256


def _load_shared_frame(sql: Connection, key: JobKey, sha256: str) -> bytes:
    query = "SELECT head, body FROM shared_frames WHERE id = ? AND owner = ? AND sha256 = ?"
    head, body = sql.execute(query, [*key, sha256]).fetchone() or (None, None)
    return records.read_record(sql, sha256, head, body)[1][0]


def _make_context(key: JobKey, index: int) -> str:
    return f"{key.id} {key.owner} goal {index}"
