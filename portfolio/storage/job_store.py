"""Jobs on disk. A damaged row is reported, and is read as a job that ended with an error."""

import sqlite3
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from sqlite3 import Connection

from portfolio.scheduler.model import GoalState
from portfolio.scheduler.results import Result
from portfolio.storage import goal_store, input_store, records
from portfolio.storage.database import Database, Value
from portfolio.storage.job import LOCAL_OWNER, Job, JobKey
from portfolio.storage.job_rows import JobRow, Submission, write_job
from portfolio.storage.retention import ResultPruner
from portfolio_protocol.messages import Submit


class JobStore:
    """Times are on the caller's clock, and are stored as wall time. `epoch` is the difference."""

    def __init__(self, database: Database, pruner: ResultPruner, epoch: float) -> None:
        self._database, self._pruner, self._epoch = database, pruner, epoch

    def load_unfinished_jobs(self, now: float) -> list[Job]:
        jobs = self._load_jobs("WHERE finished IS NULL ORDER BY number", (), now)
        if damaged_jobs := [job for job in jobs if job.is_damaged]:
            # If this fails, the next start repeats it.
            with suppress(sqlite3.Error):
                self._database.run_transaction(partial(self._finish_damaged_jobs, damaged_jobs, now))
                self._pruner.measure_results()
        return [job for job in jobs if not job.is_damaged]

    def find_job(self, key: JobKey, now: float) -> Job | None:
        jobs = self._load_jobs("WHERE id = ? AND owner = ?", key, now)
        return jobs[0] if jobs else None

    def find_owners(self, job_id: str) -> list[str]:
        return [row[0] for row in self._database.fetch_rows("SELECT owner FROM jobs WHERE id = ?", [job_id])]

    def list_jobs(self, owner: str, limit: int, now: float) -> list[Job]:
        """Return up to `limit` jobs of `owner`, newest first, without result frames."""
        owner_filter = "" if owner == LOCAL_OWNER else "WHERE owner = ?1"
        return self._load_jobs(f"{owner_filter} ORDER BY number DESC LIMIT ?2", [owner, limit], now, False)

    def load_goals(self, job: Job) -> list[GoalState]:
        try:
            return self._database.run_queries(lambda sql: goal_store.load_goals(sql, job.key))
        except records.ChecksumError as error:
            self._database.damage_log.report_damage(f"the verdicts of job {job.id} are damaged: {error}")
            job.warnings.append("the verdicts that the daemon had stored were damaged, and were discarded")
            return []

    def save_jobs(
        self, jobs: Collection[Job], now: float, write_callback: Callable[[Connection], Value]
    ) -> Value:
        """Write the rows of `jobs` and call `write_callback` in one transaction. Raises `sqlite3.Error`."""
        row_sizes, value = self._database.run_transaction(
            lambda sql: ([self._write_job(sql, job, now) for job in jobs], write_callback(sql))
        )
        for job, row_bytes in zip(jobs, row_sizes, strict=True):
            job.stored, job.data, job.staged_frames = True, None, None
            if row_bytes is not None:
                self._pruner.add_result(job, row_bytes, now)
        return value

    def _write_job(self, sql: Connection, job: Job, now: float) -> int | None:
        request_json = job.request.model_dump_json(exclude_defaults=True)
        submission = Submission(request_json, job.owner_name, job.submitted_at + self._epoch, job.warnings)
        row = JobRow(job.id, job.owner, job.sha256)
        fields, frames = job.result or (None, [])
        row_bytes = write_job(sql, row, submission, now + self._epoch, fields, frames, job.staged_frames)
        if job.result and job.stored:
            self._release_job(sql, job)
        elif job.result is None and job.data is not None:
            input_store.save_input(sql, job.sha256, job.data)
        return row_bytes

    def _finish_damaged_jobs(self, jobs: list[Job], now: float, sql: Connection) -> None:
        for job in jobs:
            query = "UPDATE jobs SET finished = ?, bytes = 0 WHERE id = ? AND owner = ?"
            sql.execute(query, [now + self._epoch, *job.key])
            self._release_job(sql, job)

    def _release_job(self, sql: Connection, job: Job) -> None:
        goal_store.delete_goals(sql, job.key)
        input_store.release_input(sql, job.sha256)

    def _load_jobs(
        self, clauses: str, parameters: Sequence[object], now: float, with_frames: bool = True
    ) -> list[Job]:
        query = (
            f"SELECT id, owner, sha256, request, finished, head{', body' * with_frames} FROM jobs {clauses}"
        )
        return self._database.run_queries(
            lambda sql: [
                self._decode_job(sql, now, JobRow(*map(str, row[:3])), *row[3:])
                for row in sql.execute(query, parameters).fetchall()
            ]
        )

    def _decode_job(
        self, sql: Connection, now: float, row: JobRow, request: object, finished: object, *record: object
    ) -> Job:
        """`record` is the result's head, with its body if the frames are needed."""
        job = None
        try:
            submission = Submission(*records.decode_head(row.context, request))
            job = Job(
                Submit.model_validate_json(submission.request_json),
                row.owner,
                row.sha256,
                submission.submitted_at - self._epoch,
                owner_name=submission.owner_name,
                warnings=submission.warnings,
                stored=True,
            )
            if finished is not None and len(record) == 1:
                job.result = Result(records.read_value(row.context, *record), [])
            elif finished is not None:
                job.result = Result(*records.read_record(sql, row.context, *record))
        except records.ChecksumError as error:
            cause = f"job {row.id} is damaged in the daemon's store: {error}"
            self._database.damage_log.report_damage(cause)
            job = job or Job(Submit.model_construct(job=row.id, kind="solve"), row.owner, row.sha256, now)
            job.result = job.format_result(Result.from_status("error", f"{cause}; submit it again"), now)
            job.stored = job.is_damaged = True
        return job
