"""Stores jobs and verdicts before clients are notified, so that acknowledged data is never lost.

One transaction covers an iteration of the event loop. The first write of a job whose client waits is delayed,
since the job may finish first and then be written only once. That client resubmits it after a restart.
A large result is the exception: it is sent at once, and is written over many iterations.
"""

import logging
import math
import sqlite3
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from portfolio.scheduler.model import GoalState
from portfolio.storage import input_store, records
from portfolio.storage.cache import Cache
from portfolio.storage.database import Database, RunInBackground
from portfolio.storage.goal_store import save_goals
from portfolio.storage.job import Job
from portfolio.storage.job_store import JobStore
from portfolio.storage.retention import ResultPruner
from portfolio.storage.store_file import sync_files
from portfolio_protocol.frames import Header

WRITE_BEHIND_SECONDS = 0.02
DEFERRAL_SECONDS, MAX_DEFERRED_BYTES = 5.0, 16 * 1024
BOUND_WRITE_BEHIND_SECONDS = 0.25
RETRY_SECONDS = 1.0
LARGE_WRITE_BYTES, LARGE_RETRY_SECONDS = 16 << 20, 30.0
"""A job with more to write has transactions of its own, so that its failure rejects no other job."""

log = logging.getLogger(__name__)


class JobWriter:
    def __init__(
        self,
        database: Database,
        store: JobStore,
        pruner: ResultPruner,
        cache: Cache,
        input_directory: Path,
        run_in_background: RunInBackground,
        send_message: Callable[[bytes, Header], None],
    ) -> None:
        self.next_wakeup = math.inf
        self.unsaved: dict[Job, dict[int, GoalState]] = {}
        """Each modified job, with its modified goals."""
        self.deferred: OrderedDict[Job, None] = OrderedDict()
        """New jobs with a small input, oldest first."""
        self._database, self._store, self._pruner, self._cache = database, store, pruner, cache
        self._input_directory, self._run_in_background = input_directory, run_in_background
        self._send_message = send_message
        self._acknowledgements: list[tuple[bytes, Job]] = []
        self._batch_fault: str | None = None
        self._large_fault: str | None = None
        self._large_retry_at = -math.inf

    @property
    def fault(self) -> str | None:
        """The error of the last write, or None if it succeeded."""
        return self._batch_fault or self._large_fault

    @property
    def is_staging(self) -> bool:
        return any(job.staged_frames for job in self.unsaved)

    def queue_job(self, job: Job, now: float) -> None:
        """Call this when `job` is new, or has its result."""
        if not job.is_durable:
            return
        if not (job.result or job.request.detach) and job.data and len(job.data) <= MAX_DEFERRED_BYTES:
            self.deferred[job] = None
        else:
            self.deferred.pop(job, None)
            self.unsaved.setdefault(job, {})
            self.next_wakeup = min(self.next_wakeup, now if job.result else now + WRITE_BEHIND_SECONDS)

    def queue_deferred_jobs(self, now: float) -> None:
        while self.deferred and next(iter(self.deferred)).submitted_at + DEFERRAL_SECONDS <= now:
            self.unsaved.setdefault(self.deferred.popitem(last=False)[0], {})
            self.next_wakeup = -math.inf

    def queue_goals(self, job: Job, goals: list[GoalState], now: float) -> None:
        if job.is_durable and not job.result:
            self.deferred.pop(job, None)
            self.unsaved.setdefault(job, {}).update({goal.index: goal for goal in goals})
            delay_seconds = 0.0 if any(goal.result for goal in goals) else BOUND_WRITE_BEHIND_SECONDS
            self.next_wakeup = min(self.next_wakeup, now + delay_seconds)

    def queue_acknowledgement(self, job: Job, peer: bytes, now: float) -> None:
        """Send `accepted` to `peer` once the detached `job` is synced to disk."""
        self._acknowledgements.append((peer, job))
        self.next_wakeup = now

    def write_changes(self, now: float) -> tuple[list[Job], list[Job]]:
        """Return the saved jobs, and the new jobs whose write failed, which must be rejected."""
        self.queue_deferred_jobs(now)
        if now < self.next_wakeup:
            return [], []
        acknowledgements, self._acknowledgements = self._acknowledgements, []
        acknowledged_jobs = {job for _, job in acknowledgements}
        large_jobs = [
            job
            for job in self.unsaved
            if job.staged_frames or (job not in acknowledged_jobs and self._is_large(job))
        ]
        jobs = [job for job in self.unsaved if job not in large_jobs]
        saved_jobs = self._write_large_jobs(large_jobs, now)
        try:
            sync_log = self._write_jobs(jobs, now, needs_sync=bool(acknowledgements))
            if self._batch_fault and not jobs:
                self._probe_writability()
        except sqlite3.Error as error:
            self._record_fault(error, now)
            rejected_jobs = [job for job in jobs if not job.stored]
            for job in rejected_jobs:
                del self.unsaved[job]
            self._send_acknowledgements(acknowledgements, error)
            return saved_jobs, rejected_jobs
        self.next_wakeup, self._batch_fault = self._large_retry_at if self.unsaved else math.inf, None
        if sync_log:
            input_paths = [
                self._input_directory / job.sha256
                for job in acknowledged_jobs
                if job.request.sha256 and not job.result
            ]
            self._run_in_background(
                partial(self._sync_to_disk, sync_log, input_paths),
                partial(self._send_acknowledgements, acknowledgements),
            )
        return saved_jobs + jobs, []

    def expedite_writes(self) -> None:
        """Make the next `write_changes` start every write."""
        self.queue_deferred_jobs(math.inf)
        self.next_wakeup = self._large_retry_at = -math.inf

    def prepare_store(self, now: float) -> None:
        """Call this at start-up, when no frames are staged."""
        try:
            self._database.run_transaction(records.delete_unreferenced_chunks)
            self._probe_writability()
        except sqlite3.Error as error:
            self._record_fault(error, now)

    def apply_retention(self, now: float) -> None:
        try:
            self._cache.prune_entries()
            self._pruner.prune_results(now)
        except sqlite3.Error as error:
            self._record_fault(error, now)

    def _is_large(self, job: Job) -> bool:
        results = [job.result] if job.result else [goal.result for goal in self.unsaved[job].values()]
        return sum(len(frame) for result in results if result for frame in result.frames) > LARGE_WRITE_BYTES

    def _write_large_jobs(self, jobs: list[Job], now: float) -> list[Job]:
        if jobs and now < self._large_retry_at:
            return []
        self._large_fault = None
        for job in jobs:
            try:
                self._continue_large_write(job, now)
            except sqlite3.Error as error:
                log.error("a large result cannot be written", extra={"job": job.id, "cause": str(error)})
                self._large_fault, self._large_retry_at = str(error), now + LARGE_RETRY_SECONDS
                self._discard_staged_frames(job)
        return [job for job in jobs if job not in self.unsaved]

    def _continue_large_write(self, job: Job, now: float) -> None:
        if job.result and job.staged_frames is None:
            # The cache's copy of the result must not fail the batch of small jobs either.
            self._write_jobs([], now)
            job.staged_frames = records.StagedFrames(job.result.frames)
        if job.staged_frames:
            job.staged_frames.write_batch(self._database.run_transaction)
        if job.staged_frames is None or job.staged_frames.is_complete:
            self._write_jobs([job], now)

    def _discard_staged_frames(self, job: Job) -> None:
        """Free the disk space for other jobs."""
        staged, job.staged_frames = job.staged_frames, None
        self._database.truncate_log()
        if staged:
            with suppress(sqlite3.Error):
                self._database.run_transaction(partial(records.delete_chunks, body=staged.body))

    def _write_jobs(self, jobs: list[Job], now: float, needs_sync: bool = False) -> Callable[[], None] | None:
        """Write `jobs` and the cache's changes. If `needs_sync`, return the function that syncs them."""
        write_cache = self._cache.take_changes()

        def write_other_rows(sql: sqlite3.Connection) -> Callable[[], None] | None:
            for job in jobs:
                if job.execution and (goals := self.unsaved[job]):
                    save_goals(sql, job.key, goals.values(), len(job.execution.goals))
            write_cache(sql)
            return self._database.prepare_sync(sql) if needs_sync else None

        sync_log = self._store.save_jobs(jobs, now, write_other_rows)
        for job in jobs:
            del self.unsaved[job]
        return sync_log

    def _probe_writability(self) -> None:
        self._database.run_transaction(input_store.probe_writability)
        self._database.run_transaction(input_store.delete_probe)

    def _record_fault(self, error: sqlite3.Error, now: float) -> None:
        if self._batch_fault is None:
            log.error("the store cannot be written", extra={"cause": str(error)})
        self._batch_fault = str(error)
        retry_at = now + RETRY_SECONDS
        self.next_wakeup = min(self.next_wakeup, retry_at) if self.next_wakeup > now else retry_at

    def _sync_to_disk(self, sync_log: Callable[[], None], input_paths: list[Path]) -> None:
        sync_log()
        if input_paths:
            sync_files(*filter(Path.exists, input_paths), self._input_directory)

    def _send_acknowledgements(
        self, acknowledgements: list[tuple[bytes, Job]], error: Exception | None
    ) -> None:
        for peer, job in acknowledgements:
            rejection = {
                "type": "error",
                "job": job.id,
                "message": f"the daemon cannot store the job: {error}",
            }
            self._send_message(peer, rejection if error else {"type": "accepted", "job": job.id})
