"""A damaged or missing input is fetched again from a waiting client, or else fails its job."""

import sqlite3
from collections.abc import Callable

from portfolio.daemon.uploads import Uploads
from portfolio.scheduler.model import Execution
from portfolio.scheduler.results import Result
from portfolio.scheduler.snapshots import build_result
from portfolio.storage import input_store
from portfolio.storage.database import Database
from portfolio.storage.job import Job

DAMAGED_INPUT_MESSAGE = (
    "the daemon's copy of the input is missing or does not match its SHA-256: submit it again"
)


class InputRepair:
    def __init__(
        self,
        database: Database,
        uploads: Uploads,
        start_job: Callable[[Job], None],
        complete_job: Callable[[Job, Result], None],
    ) -> None:
        self._database, self._uploads = database, uploads
        self._start_job, self._complete_job = start_job, complete_job

    def report_damage(self, job: Job) -> None:
        self._database.damage_log.report_damage(f"the input of job {job.id} is missing or damaged")

    def load_inline_input(self, jobs: list[Job]) -> bytes | None:
        """Return the input that `jobs` share, or None if it is damaged."""
        for job in jobs:
            if job.data is not None:
                return job.data
        try:
            return self._database.run_queries(lambda sql: input_store.load_input(sql, jobs[0].sha256))
        except sqlite3.Error:
            return None

    def complete_jobs(self, execution: Execution, jobs: list[Job], result: Result) -> None:
        """A worker refuses an upload that does not match its hash, so after an error the file is verified."""

        def handle_verdict(was_damaged: bool) -> None:
            for job in jobs:
                if job.result or job.execution or self._uploads.is_pending(job):
                    continue
                if was_damaged:
                    self._retry_job(job, execution)
                else:
                    self._complete_job(job, result)

        reason = execution.stop_reason
        # An error with a line comes from the parser, which reads only verified input.
        is_suspect = reason and reason.fields["status"] == "error" and reason.fields.get("line") is None
        if is_suspect and execution.request.sha256:
            self._uploads.verify_input(execution.request.sha256, handle_verdict)
        else:
            for job in jobs:
                self._complete_job(job, result)

    def _retry_job(self, job: Job, execution: Execution) -> None:
        self.report_damage(job)
        may_retry, job.is_input_repaired = not job.is_input_repaired, True
        if may_retry and self._uploads.has_input(job):
            self._start_job(job)
        elif may_retry and job.submitter in job.peers and not job.request.detach:
            self._uploads.request_input(job, job.submitter)
        else:
            self._complete_job(
                job, build_result(execution, Result.from_status("error", DAMAGED_INPUT_MESSAGE))
            )
