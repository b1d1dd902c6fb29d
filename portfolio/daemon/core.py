"""The daemon's logic, without sockets or a clock: maps incoming messages to outgoing messages."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Callable, Sequence

from portfolio.config import Config
from portfolio.daemon.cache_validity import invalidate_by_config, invalidate_by_workers
from portfolio.daemon.input_repair import DAMAGED_INPUT_MESSAGE
from portfolio.daemon.job_service import JobService
from portfolio.daemon.keyring import GRANTS, Rights
from portfolio.daemon.observer import Observer
from portfolio.scheduler import events, snapshots
from portfolio.scheduler.core import Scheduler
from portfolio.scheduler.forecast import RaceRecord
from portfolio.storage.database import Database, RunInBackground
from portfolio.storage.history import History
from portfolio.storage.job import LOCAL_OWNER
from portfolio_protocol import commands, messages, reports
from portfolio_protocol.frames import (
    CHUNK_BYTES,
    HEADER_BYTES,
    INLINE_BYTES,
    REQUEST_HEADER_BYTES,
    Header,
    ProtocolError,
    decode_message,
)
from portfolio_protocol.routing import CLIENT_MODELS, REPORT_TYPES, parse_request
from portfolio_protocol.structs import Parser, to_wire

HEARTBEAT_SECONDS = 0.25
LOCAL_TIMEOUT_SECONDS = 5.0
"""After this long with no message, the local worker is reported as unresponsive."""

LOCAL_RIGHTS = Rights(LOCAL_OWNER, client=True, worker=True, grants=GRANTS)

_MAX_QUEUED_PROGRESS_JOBS = 100
"""A client attached to more jobs than this receives progress only for running jobs."""

log = logging.getLogger(__name__)


class Core:
    def __init__(
        self,
        config: Config,
        database: Database,
        run_in_background: RunInBackground,
        transmit: Callable[[bytes, Header, Sequence[bytes]], bool],
        observer: Observer,
        now: float,
        epoch: float,
        private: bool = False,
    ) -> None:
        """`transmit` returns whether the peer is still connected. `epoch` is wall time minus `now`."""
        self.scheduler = Scheduler(config.worker_losses)
        self.service = JobService(
            config,
            database,
            run_in_background,
            self._dispatch_event,
            self._send_message,
            observer,
            epoch,
            private,
        )
        self.local_worker_expired = False
        """Set when the local worker's lease expires. The caller replaces the worker, and clears it."""
        self.is_local_worker_stopped = False
        """Set by the caller."""
        self._config, self._transmit, self._observer, self._private = config, transmit, observer, private
        self._history = (
            None
            if private or not config.learn
            else History(config.state / "history.jsonl", run_in_background)
        )
        self._state, self._report_parser = self.scheduler.state, Parser(reports.Report)
        self._instance_id = os.urandom(16)
        self._last_report_at: dict[bytes, float] = {}
        """The time of each worker's last report."""
        self._solvers: dict[bytes, set[str]] = {}
        self._disconnected: set[bytes] = set()
        self._deferred_queries: list[tuple[bytes, messages.Question]] = []
        self._refused_loads: list[events.Reported] = []
        """Reports on behalf of workers, for loads that were not sent because their input is damaged."""
        self._next_heartbeat = now
        self._awaits_local_worker = config.cores > 0
        self.service.cache.serves_unchecked = not self._awaits_local_worker
        self._damage_log = database.damage_log
        invalidate_by_config(self.service.cache, config)
        self.service.recover_jobs(now)
        models: list[type[messages.Message]] = [*CLIENT_MODELS.values(), messages.Params, RaceRecord]
        for model in () if private else models:
            # Build the validators at start-up, to reduce the first job's latency.
            model.model_rebuild()

    @property
    def next_wakeup(self) -> float:
        return min(self._next_heartbeat, self.service.next_wakeup, self.scheduler.next_wakeup)

    @property
    def faults(self) -> list[str]:
        """The failed health checks."""
        faults = ["the daemon is shutting down"] if self._state.draining else []
        faults += [] if self._state.workers else ["no worker is connected"]
        if write_fault := self.service.writer.fault:
            faults.append(f"the store cannot be written: {write_fault}")
        if damage_fault := self._damage_log.get_fault():
            faults.append(damage_fault)
        is_frozen = self.is_local_worker_stopped
        for peer, worker in self._state.workers.items():
            faults += [f"worker {worker.offer.name}: {fault}" for fault in worker.offer.faults]
            is_frozen |= (
                worker.offer.local and self.service.now - self._last_report_at[peer] > LOCAL_TIMEOUT_SECONDS
            )
        faults += ["the local worker is frozen"] if is_frozen else []
        return faults

    def receive_message(self, peer: bytes, rights: Rights, parts: list[bytes], now: float) -> None:
        self.service.now = now
        header: Header = {}
        try:
            header, frames = decode_message(
                parts, HEADER_BYTES if peer in self._last_report_at else REQUEST_HEADER_BYTES
            )
            role = "worker" if header["type"] in REPORT_TYPES else "client"
            if not getattr(rights, role):
                raise ProtocolError(f"the key of {rights.name!r} is not allowed the {role} role")
            if role == "worker":
                self._handle_report(peer, self._report_parser.parse_message(header, frames))
            elif isinstance(request := parse_request(header), messages.Question):
                self._handle_query(peer, rights, request)
            else:
                self._handle_request(peer, rights, request, frames)
        except (ProtocolError, sqlite3.Error) as error:
            self._observer.record_refusal()
            if not header and rights.worker:
                log.warning("a peer was rejected", extra={"owner": rights.name, "cause": str(error)})
            echoed_fields = {key: header[key] for key in ("job", "ref") if isinstance(header.get(key), str)}
            self._send_message(peer, {"type": "error", "message": str(error), **echoed_fields})

    def advance_time(self, now: float) -> None:
        self.service.now = now
        if now >= self._next_heartbeat:
            self._next_heartbeat = now + HEARTBEAT_SECONDS
            self._send_heartbeats(now)
        self.service.expire_jobs()
        while True:
            self._dispatch_event(events.Tick())
            self.service.commit_changes()
            if self._refused_loads:
                self._dispatch_event(self._refused_loads.pop())
            elif self._disconnected:
                self._remove_peer(self._disconnected.pop())
            else:
                return

    def start_draining(self) -> None:
        self._dispatch_event(events.DrainStarted())

    def _dispatch_event(self, event: events.Event) -> None:
        for command in self.scheduler.handle_event(event, self.service.now):
            match command:
                case events.Send(worker_id, commands.Load() as load) if not load.job.sha256:
                    self._send_inline_load(worker_id, load)
                case events.Send(worker_id, message):
                    self._send_message(worker_id, *to_wire(message))
                case events.GoalsUpdated(execution, goals):
                    self.service.update_goals(execution, goals)
                case events.Finished(execution):
                    self.service.finish_execution(execution)
                    self._observer.record_execution(execution)
                    if self._history:
                        self._history.record_execution(execution)

    def _send_inline_load(self, worker_id: bytes, load: commands.Load) -> None:
        jobs = self.service.deduplicator.jobs_by_execution[self._state.executions[load.execution]]
        if (data := self.service.input_repair.load_inline_input(jobs)) is not None:
            self._send_message(worker_id, to_wire(load)[0], [data])
        else:
            for job in jobs:
                self.service.input_repair.report_damage(job)
            refusal = reports.Refused(load.task, "error", DAMAGED_INPUT_MESSAGE)
            self._refused_loads.append(events.Reported(worker_id, refusal))

    def _remove_peer(self, peer: bytes) -> None:
        self.service.detach_peer(peer)
        for solver in self._solvers.pop(peer, ()):
            self._dispatch_event(events.SolverClosed(solver))
        if self._last_report_at.pop(peer, None) is not None:
            worker = self._state.workers[peer]
            if worker.execution_count or not worker.offer.draining:
                self._observer.record_lost_worker()
            self._dispatch_event(events.WorkerLost(peer))
            invalidate_by_workers(self.service.cache, self._state.workers.values())

    def _handle_query(self, peer: bytes, rights: Rights, query: messages.Question) -> None:
        reply: Header
        frames: list[bytes] = []
        workers, now = self._state.workers.values(), self.service.now
        match query:
            case messages.Hello():
                limits = {
                    **vars(self._config.limits),
                    "inline_bytes": INLINE_BYTES,
                    "chunk_bytes": CHUNK_BYTES,
                }
                reply = {"type": "welcome", "connection": self._get_connection_id(peer), "limits": limits}
            case messages.Look():
                reply, frames = self.service.take_snapshot(self.service.find_job(query.job, rights.owner))
            case messages.ListJobs():
                jobs = self.service.list_jobs(rights.owner, query.limit)
                reply = {"type": "jobs", "jobs": [job.to_summary(now) for job in jobs]}
            case messages.Health():
                load = snapshots.measure_load(self._state)
                reply = {"type": "health", "health": {"faults": self.faults, **load._asdict()}}
            case messages.ClearCache():
                may_clear_all = "clear-cache" in rights.grants
                for worker in workers if may_clear_all else ():
                    self._send_message(worker.id, *to_wire(commands.ClearArtifacts()))
                removed_count = self.service.cache.clear_entries(None if may_clear_all else rights.owner)
                reply = {"type": "cache-cleared", "removed": removed_count}
            case messages.ListWorkers():
                reply = {"type": "workers", "workers": [*map(snapshots.describe_worker, workers)]}
            case _ if self._awaits_local_worker:
                self._deferred_queries.append((peer, query))
                return
            case _:
                offers = [to_wire(worker.offer)[0] | snapshots.describe_worker(worker) for worker in workers]
                fields = "name", "cores", "draining", "jobs", "engines", "broken", "waiting"
                reply = {
                    "type": "engines",
                    "workers": [{key: offer[key] for key in fields} for offer in offers],
                }
        self._send_message(peer, {**reply, "ref": query.ref}, frames)

    def _handle_request(
        self, peer: bytes, rights: Rights, request: messages.Message, frames: list[bytes]
    ) -> None:
        match request:
            case messages.Submit():
                if request.detach and self._private:
                    raise ProtocolError("a detached job cannot run on a private daemon: pass --connect")
                # The connection is part of a solver's name, so no other client can refer to it.
                solver = request.solver and f"{self._get_connection_id(peer)}-{request.solver}"
                self.service.submit_job(peer, rights, request, frames, solver, self._state.draining)
                if solver:
                    self._solvers.setdefault(peer, set()).add(solver)
            case messages.Chunk():
                self.service.uploads.receive_chunk(peer, request, b"".join(frames))
            case messages.Watch():
                job = self.service.find_job(request.job, rights.owner)
                job.request.progress |= request.progress
                self.service.watch_job(job, peer)
            case messages.Cancel():
                self.service.cancel_job(self.service.find_job(request.job, rights.owner))
            case messages.CloseSolver():
                solver = f"{self._get_connection_id(peer)}-{request.solver}"
                self._solvers.get(peer, set()).discard(solver)
                self._dispatch_event(events.SolverClosed(solver))

    def _handle_report(self, peer: bytes, report: reports.Report) -> None:
        if isinstance(report, reports.Join):
            self._register_worker(peer, report)
        elif peer not in self._last_report_at:
            self._send_message(peer, *to_wire(commands.Rejoin()))
            return
        self._last_report_at[peer] = now = self.service.now
        match report:
            case reports.Planned() if task := self._state.tasks.get(report.task):
                request = task.execution.request
                cached_goals = self.service.deduplicator.look_up_goals(task.execution, report, now)
                forecast = self._history.make_forecast(request, report) if self._history else None
                self._dispatch_event(events.Reported(peer, report, cached_goals, forecast))
            case reports.TaskReport() | reports.Released():
                self._dispatch_event(events.Reported(peer, report))
            case reports.Fetch(sha256, offset):
                chunk = self.service.uploads.read_chunk(sha256, offset)
                self._send_message(peer, *to_wire(commands.Chunk(sha256, offset, frames=[chunk])))

    def _register_worker(self, peer: bytes, offer: reports.Join) -> None:
        if offer.task_protocol != reports.TASK_PROTOCOL:
            raise ProtocolError(
                f"expected task_protocol {reports.TASK_PROTOCOL}, got {offer.task_protocol}: "
                "run the same release on the daemon and its workers"
            )
        if peer not in self._last_report_at:
            log.info("a worker joined", extra={"cores": offer.cores, "broken": offer.broken})
        self._dispatch_event(events.WorkerJoined(peer, offer))
        self._observer.register_engines(engine.name for engine in offer.engines)
        invalidate_by_workers(self.service.cache, self._state.workers.values())
        self.service.cache.serves_unchecked, self._awaits_local_worker = True, False
        while self._deferred_queries:
            client_peer, query = self._deferred_queries.pop()
            self._handle_query(client_peer, LOCAL_RIGHTS, query)

    def _send_heartbeats(self, now: float) -> None:
        # ZeroMQ does not report disconnections, but sending to a disconnected peer fails.
        for peer in {*self.service.attached, *self._solvers, *self._last_report_at}:
            self._send_message(peer, {"type": "beat"})
        for peer, jobs in self.service.attached.items():
            for job in jobs:
                if job.request.progress and (
                    len(jobs) <= _MAX_QUEUED_PROGRESS_JOBS or job.status == "running"
                ):
                    self._send_message(peer, job.to_progress(now))
        for peer, reported_at in self._last_report_at.items():
            if now - reported_at > self._config.lease_seconds:
                self._disconnected.add(peer)
                self.local_worker_expired |= self._state.workers[peer].offer.local
        self.service.writer.apply_retention(now)
        self._observer.update_gauges(snapshots.measure_load(self._state), len(self.service.jobs), self.faults)

    def _get_connection_id(self, peer: bytes) -> str:
        return hashlib.sha256(self._instance_id + peer).hexdigest()[:16]

    def _send_message(self, peer: bytes, header: Header, frames: Sequence[bytes] = ()) -> None:
        if not self._transmit(peer, header, frames):
            self._disconnected.add(peer)
