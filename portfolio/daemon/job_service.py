"""The job life cycle: ownership, attached connections and deadlines."""

import heapq
import math
from collections.abc import Callable, Sequence
from typing import Protocol

from portfolio.config import Config
from portfolio.daemon import backup
from portfolio.daemon.admission import create_job
from portfolio.daemon.deduplicator import JobDeduplicator
from portfolio.daemon.input_repair import DAMAGED_INPUT_MESSAGE, InputRepair
from portfolio.daemon.job_writer import JobWriter
from portfolio.daemon.keyring import Rights
from portfolio.daemon.observer import Observer
from portfolio.daemon.uploads import Uploads
from portfolio.scheduler.events import Event
from portfolio.scheduler.model import Execution, GoalState
from portfolio.scheduler.results import Result
from portfolio.scheduler.snapshots import describe_goal
from portfolio.storage.cache import Cache
from portfolio.storage.database import Database, RunInBackground
from portfolio.storage.job import LOCAL_OWNER, Job, JobKey
from portfolio.storage.job_store import JobStore
from portfolio.storage.retention import ResultPruner
from portfolio_protocol.frames import Header, ProtocolError
from portfolio_protocol.messages import Submit

REATTACH_SECONDS = 30.0
"""After a restart, the timeout for a job's client to reconnect."""

ABANDONED = Result.from_status("cancelled", "the client disconnected", abandoned=True)


class SendMessage(Protocol):
    def __call__(self, peer: bytes, header: Header, frames: Sequence[bytes] = ()) -> None: ...


class JobService:
    """The caller must set `now` before each call."""

    def __init__(
        self,
        config: Config,
        database: Database,
        run_in_background: RunInBackground,
        dispatch_event: Callable[[Event], None],
        send_message: SendMessage,
        observer: Observer,
        epoch: float,
        private: bool,
    ) -> None:
        self.now = 0.0
        self.jobs: dict[JobKey, Job] = {}
        """The jobs that are unfinished, or whose result is not yet saved."""
        self.attached: dict[bytes, set[Job]] = {}
        self._pruner = ResultPruner(database, config.retention, epoch, private)
        self.store = JobStore(database, self._pruner, epoch)
        self.cache = Cache(database, config.retention.cache_bytes, epoch)
        input_directory = config.state / "inputs"
        self.uploads = Uploads(
            input_directory, run_in_background, send_message, self._start_uploaded_job, self._fail_job
        )
        self.input_repair = InputRepair(database, self.uploads, self._start_job, self._complete_job)
        self.writer = JobWriter(
            database, self.store, self._pruner, self.cache, input_directory, run_in_background, send_message
        )
        cache, secret = None if private else self.cache, database.secret.hex()
        self.deduplicator = JobDeduplicator(dispatch_event, self._complete_job, cache, secret)
        self._config, self._database, self._private = config, database, private
        self._send_message, self._observer = send_message, observer
        self._completed_jobs: list[Job] = []
        self._resolved_goals: list[tuple[Job, GoalState]] = []
        self._deadlines: list[tuple[float, JobKey]] = []
        self._reattach_deadline, self._rebuild_count = math.inf, database.rebuild_count

    def recover_jobs(self, now: float) -> None:
        self.now, self._reattach_deadline = now, now + REATTACH_SECONDS
        jobs = self.store.load_unfinished_jobs(now)
        backup.restore_inputs(self._database, jobs, self.uploads.directory)
        jobs_without_input = set(self.uploads.recover_inputs(jobs))
        for job in jobs:
            self._register_job(job)
            if job not in jobs_without_input:
                job.is_started = True
                self.deduplicator.start_job(job, now, self.store.load_goals(job))
                continue
            self.input_repair.report_damage(job)
            # A waiting client uploads the input again when it reconnects.
            if job.request.detach:
                self._fail_job(job, DAMAGED_INPUT_MESSAGE)
        if not self._private:
            self.writer.prepare_store(now)

    def save_backup(self) -> None:
        """The last call before a clean stop."""
        self.writer.expedite_writes()
        self.commit_changes()
        while self.writer.is_staging:
            self.writer.expedite_writes()
            self.commit_changes()
        if not self._private:
            backup.complete_backup(self._database, self.jobs.values(), self.uploads.directory)

    @property
    def next_wakeup(self) -> float:
        deadline = self._deadlines[0][0] if self._deadlines else math.inf
        has_output = self._completed_jobs or self._resolved_goals
        return self.now if has_output else min(deadline, self.writer.next_wakeup, self._reattach_deadline)

    def submit_job(
        self,
        peer: bytes,
        rights: Rights,
        request: Submit,
        frames: list[bytes],
        solver: str | None,
        is_draining: bool,
    ) -> None:
        job = create_job(request, frames, rights, self._config.limits.input_bytes, self.now)
        job.solver = solver
        existing_job = self._find_own_job(job.key)
        if existing_job and self._is_retry(job, existing_job):
            if frames and not existing_job.request.sha256:
                existing_job.data = job.data
            self._resume_job(existing_job, peer)
            return
        if is_draining:
            raise ProtocolError(f"job {job.id} rejected: the daemon is shutting down")
        cached_result = self.deduplicator.look_up_job(job, bool(frames), self.now)
        if cached_result is None and len(self.jobs) >= self._config.queue_jobs:
            raise ProtocolError(
                f"the queue is full: {len(self.jobs):,} jobs, queue_jobs={self._config.queue_jobs}"
            )
        job.submitter = peer
        self._register_job(job)
        self._attach_peer(job, peer)
        if cached_result:
            self._complete_job(job, cached_result)
            self._acknowledge_job(job)
        elif request.sha256:
            self.uploads.request_input(job, peer)
        else:
            self._start_job(job)

    def find_job(self, job_id: str, owner: str) -> Job:
        """A key finds only its own jobs. The local owner finds any job whose id is unambiguous."""
        if job := self._find_own_job(JobKey(job_id, owner)):
            return job
        owners: set[str] = set()
        if owner == LOCAL_OWNER:
            owners = {*self.store.find_owners(job_id), *(key.owner for key in self.jobs if key.id == job_id)}
        jobs = [job for job_owner in owners if (job := self._find_own_job(JobKey(job_id, job_owner)))]
        if len(jobs) > 1:
            names = ", ".join(sorted(job.owner_name for job in jobs))
            raise ProtocolError(f"job id {job_id} is ambiguous: the keys {names} each have such a job")
        if not jobs:
            fault = self._database.damage_log.get_fault()
            raise ProtocolError(f"there is no job {job_id}" + (f"; {fault}" if fault else ""))
        return jobs[0]

    def take_snapshot(self, job: Job) -> Result:
        """Return the job's state, which the caller must send to a client."""
        if job.result:
            self._pruner.record_delivery(job, self.now)
        return job.take_snapshot(self.now)

    def list_jobs(self, owner: str, limit: int) -> list[Job]:
        unsaved_jobs = {*self.writer.unsaved, *self.writer.deferred, *self.uploads.pending_jobs}
        new_jobs = [
            job for job in unsaved_jobs if job.is_durable and not job.stored and job.is_visible_to(owner)
        ]
        stored_jobs = [self.jobs.get(job.key, job) for job in self.store.list_jobs(owner, limit, self.now)]
        return heapq.nlargest(limit, new_jobs + stored_jobs, key=lambda job: job.submitted_at)

    def watch_job(self, job: Job, peer: bytes) -> None:
        if job.result and job not in self._completed_jobs:
            self._send_message(peer, *self.take_snapshot(job))
        else:
            self._attach_peer(job, peer)

    def cancel_job(self, job: Job) -> None:
        self._stop_job(job, Result.from_status("cancelled", "the job was cancelled"))

    def detach_peer(self, peer: bytes) -> None:
        for job in self.attached.pop(peer, ()):
            job.peers.remove(peer)
            if not job.peers and not (job.request.detach and job.is_started):
                self._stop_job(job, ABANDONED)

    def finish_execution(self, execution: Execution) -> None:
        self.input_repair.complete_jobs(execution, *self.deduplicator.finish_execution(execution, self.now))

    def update_goals(self, execution: Execution, goals: list[GoalState]) -> None:
        """If `execution.open_count` is 0, the job's result supersedes this update."""
        self.deduplicator.cache_goals(execution, goals, self.now)
        for job in self.deduplicator.jobs_by_execution[execution] if execution.open_count else ():
            self._resolved_goals += [(job, goal) for goal in goals if goal.result and goal.is_reported]
            if not self._private:
                self.writer.queue_goals(job, goals, self.now)

    def expire_jobs(self) -> None:
        while self._deadlines and self._deadlines[0][0] <= self.now:
            job = self.jobs.get(heapq.heappop(self._deadlines)[1])
            if job and job.deadline <= self.now:
                self._stop_job(job, Result.from_status("timeout", "no answer within the timeout"))
        if len(self._deadlines) > 2 * len(self.jobs) + 64:
            self._deadlines = sorted(entry for entry in self._deadlines if entry[1] in self.jobs)
        if self._reattach_deadline <= self.now:
            self._reattach_deadline = math.inf
            for job in list(self.jobs.values()):
                if not job.peers and not job.request.detach:
                    self._stop_job(job, ABANDONED)
                elif not (job.is_started or job.submitter):
                    self._fail_job(job, DAMAGED_INPUT_MESSAGE)

    def commit_changes(self) -> None:
        """Save the changes, and only then send verdicts and results."""
        if self._rebuild_count != self._database.rebuild_count:
            self._refill_store()
        saved_jobs, rejected_jobs = self.writer.write_changes(self.now)
        completed_jobs, self._completed_jobs = self._completed_jobs, []
        resolved_goals, self._resolved_goals = self._resolved_goals, []
        for job, goal in resolved_goals:
            if job.peers and not job.result:
                fields, frames = describe_goal(goal)
                for peer in job.peers:
                    self._send_message(
                        peer,
                        {"type": "settled", "job": job.id, "goal": goal.report_index, "fields": fields},
                        frames,
                    )
        for job in rejected_jobs:
            self._reject_job(job)
        for job in dict.fromkeys(completed_jobs + rejected_jobs):
            self._send_result(job)
        for job in saved_jobs + rejected_jobs + [job for job in completed_jobs if not job.is_durable]:
            if job.result and self.jobs.get(job.key) is job:
                del self.jobs[job.key]
                self.uploads.release_input(job)

    def _refill_store(self) -> None:
        """The store was rebuilt from its readable rows. The jobs in memory replace any that were lost."""
        self._rebuild_count = self._database.rebuild_count
        self._pruner.measure_results()
        self.cache.measure_size()
        for job in self.jobs.values():
            job.staged_frames = None
            if job.stored and not job.result:
                execution = job.execution
                self.writer.queue_goals(
                    job, execution.goals if execution and execution.is_multi_goal else [], self.now
                )

    def _find_own_job(self, key: JobKey) -> Job | None:
        return self.jobs.get(key) or self.store.find_job(key, self.now)

    def _is_retry(self, job: Job, existing_job: Job) -> bool:
        """False if `existing_job` was abandoned by its client or is damaged, and so should run again."""
        if not existing_job.is_damaged and job.idempotency_key != existing_job.idempotency_key:
            raise ProtocolError(f"job id {job.id} already belongs to another job")
        is_abandoned = existing_job.result and existing_job.result.fields.get("abandoned")
        if job.key in self.jobs or not (is_abandoned or existing_job.is_damaged):
            return True
        self._pruner.remove_results([job.key])
        return False

    def _resume_job(self, job: Job, peer: bytes) -> None:
        job.submitter = peer
        if job.result is None and job.execution is None:
            self._attach_peer(job, peer)
            self.uploads.request_input(job, peer)
        elif job.request.detach:
            self.writer.queue_acknowledgement(job, peer, self.now)
        else:
            self.watch_job(job, peer)
            if job.request.sha256 and not job.result:
                self._send_message(peer, {"type": "received", "job": job.id})

    def _register_job(self, job: Job) -> None:
        self.jobs[job.key] = job
        if job.deadline < math.inf:
            heapq.heappush(self._deadlines, (job.deadline, job.key))

    def _attach_peer(self, job: Job, peer: bytes) -> None:
        job.peers.add(peer)
        self.attached.setdefault(peer, set()).add(job)

    def _detach_peers(self, job: Job) -> set[bytes]:
        peers, job.peers = job.peers, set()
        for peer in peers:
            self.attached[peer].remove(job)
            if not self.attached[peer]:
                del self.attached[peer]
        return peers

    def _start_uploaded_job(self, job: Job) -> None:
        if job.result:
            return
        if cached_result := self.deduplicator.adopt_cached_result(job, self.now):
            self._complete_job(job, cached_result)
            self._acknowledge_job(job)
        else:
            self._start_job(job)

    def _start_job(self, job: Job) -> None:
        job.is_started = True
        self.writer.queue_job(job, self.now)
        execution = self.deduplicator.start_job(
            job, self.now, self.store.load_goals(job) if job.stored else []
        )
        if execution.is_multi_goal:
            self.writer.queue_goals(job, execution.goals, self.now)
        self._acknowledge_job(job)
        for peer in job.peers if job.request.sha256 else ():
            self._send_message(peer, {"type": "received", "job": job.id})

    def _acknowledge_job(self, job: Job) -> None:
        for peer in self._detach_peers(job) if job.request.detach else ():
            self.writer.queue_acknowledgement(job, peer, self.now)

    def _fail_job(self, job: Job, message: str) -> None:
        self._stop_job(job, Result.from_status("error", message))

    def _stop_job(self, job: Job, result: Result) -> None:
        if job.result is None:
            self.deduplicator.stop_job(job, result)

    def _complete_job(self, job: Job, result: Result) -> None:
        if job.result is None:
            job.result, job.execution = job.format_result(result, self.now), None
            self.writer.queue_job(job, self.now)
            self._completed_jobs.append(job)

    def _reject_job(self, job: Job) -> None:
        result = Result.from_status("error", f"the daemon cannot store the job: {self.writer.fault}")
        was_unfinished, job.result = job.result is None, job.format_result(result, self.now)
        if was_unfinished:
            self.deduplicator.stop_job(job, result)

    def _send_result(self, job: Job) -> None:
        if self.writer.fault and job in self.writer.unsaved and job.status == "cancelled":
            cause = f"the job was cancelled, but would run again after a restart: {self.writer.fault}"
            job.result, job.staged_frames = (
                job.format_result(Result.from_status("error", cause), self.now),
                None,
            )
        for peer in self._detach_peers(job):
            self._send_message(peer, *self.take_snapshot(job))
        self._observer.record_job(job)
