"""The worker's event loop: it executes the daemon's commands, and forwards its children's reports."""

import importlib
import logging
import math
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq

from portfolio.watchdog import Watchdog
from portfolio.worker import limits, linux, usage
from portfolio.worker.drain import DrainController
from portfolio.worker.file_cache import FileCache
from portfolio.worker.inputs import Inputs
from portfolio.worker.job_runner import JobRunner, Services
from portfolio.worker.launcher import ForkServerProcess
from portfolio.worker.outbox import Outbox
from portfolio.worker.pool import Pool, WorkerError
from portfolio.worker.sessions import SolverSessions
from portfolio_protocol import commands, reports, sockets
from portfolio_protocol.children import Configure
from portfolio_protocol.frames import encode_message
from portfolio_protocol.keys import Key
from portfolio_protocol.kinds import JOB_KINDS
from portfolio_protocol.structs import ExecutionId, Parser, to_wire

BEAT_SECONDS = 1.0
LIMIT_CHECK_SECONDS = 0.05
COALESCING_SECONDS = 0.003
"""While children have a backlog of small jobs, handling their reports in batches saves context switches."""

_UNREACHABLE_MESSAGE = "the daemon is unreachable, or does not accept this worker's key"

log = logging.getLogger(__name__)


class Worker:
    _socket: sockets.Socket
    _is_accepted: bool

    def __init__(
        self,
        fork_server: ForkServerProcess,
        endpoint: str,
        cores: int,
        memory_bytes: int | None,
        lease_seconds: float,
        drain_seconds: float,
        kept_input_bytes: int,
        fork_server_settings: dict[str, Any],
        shared_inputs: str | None = None,
        key: Sequence[str] | None = None,
        name: str | None = None,
        lifetime: float | None = None,
        absent_seconds: float = math.inf,
        pulse: Path | None = None,
    ) -> None:
        self._name = name or f"{os.uname().nodename}-{os.getpid()}"
        self._endpoint, self._key, self._is_local = endpoint, Key(*key) if key else None, bool(shared_inputs)
        self._cores, self._memory_bytes = cores, memory_bytes or usage.get_usable_memory() * 4 // 5
        self._lease_seconds, self._drain_seconds = lease_seconds, drain_seconds
        self._absent_seconds, self._liveness_file = absent_seconds, pulse
        self._drain = DrainController(time.monotonic() + (math.inf if lifetime is None else lifetime))
        self._outbox = Outbox(self._transmit_report, delays_failures=not self._is_local)
        self._terminated_at, self._has_loaded = -math.inf, False
        self._poller, self._parser = zmq.Poller(), Parser(commands.Command)
        self._connect_socket()
        settings, watchdog = Configure(**fork_server_settings), Watchdog(lease_seconds)
        if settings.warm:
            importlib.import_module("psutil")
        self._pool = pool = Pool(
            fork_server, self._poller, settings, cores, watchdog, self._send_join, self._rejoin_daemon
        )
        self._services = Services(
            pool,
            Inputs(shared_inputs, kept_input_bytes, self._send_report),
            FileCache(self._memory_bytes // 8),
            SolverSessions(cores, pool.kill_child),
            self._send_report,
            lambda execution: self._runners.pop(execution, None),
        )
        self._poller.register(self._services.inputs.event_descriptor, zmq.POLLIN)
        self._runners: dict[ExecutionId, JobRunner] = {}
        self._last_received_at = self._next_heartbeat = self._next_limit_check = time.monotonic()

    def serve_forever(self, parent_pipe: int | None = None) -> None:
        """Return after draining, or when `parent_pipe` becomes readable."""
        linux.set_process_name("portfolio-work")
        linux.become_subreaper()
        signal.signal(signal.SIGTERM, self._handle_sigterm)
        signal.signal(signal.SIGUSR1, lambda *_: self._drain.request_drain(time.monotonic()))
        if parent_pipe is not None:
            self._poller.register(parent_pipe, zmq.POLLIN)
            # A stopped process cannot detect EOF on `parent_pipe`, so resume it when the parent exits.
            linux.set_parent_death_signal(signal.SIGCONT)
        try:
            while not self._drain.should_exit(time.monotonic(), bool(self._runners)):
                self._pool.dispatch_tasks()
                if self._pool.has_quick_backlog:
                    time.sleep(COALESCING_SECONDS)
                next_deadline = min(
                    self._next_heartbeat,
                    self._outbox.due_at,
                    self._next_limit_check if self._runners else math.inf,
                )
                for source, _ in self._poller.poll(
                    max(0, int((next_deadline - time.monotonic()) * 1000) + 1)
                ):
                    if source is self._socket:
                        self._read_commands()
                    elif source == parent_pipe:
                        return
                    elif source == self._services.inputs.event_descriptor:
                        self._services.inputs.deliver_verified_files()
                    else:
                        self._pool.read_descriptor(source)
                self._run_timers(time.monotonic())
        finally:
            self._pool.close()
            self._services.inputs.close()

    def _handle_sigterm(self, *_: object) -> None:
        self._terminated_at = time.monotonic()
        self._drain.request_drain(self._terminated_at, self._drain_seconds)

    def _run_timers(self, now: float) -> None:
        if now >= self._outbox.due_at:
            if now - self._terminated_at < BEAT_SECONDS:
                self._rejoin_daemon()
            self._outbox.flush_reports()
        if self._drain.start_drain_if_due(now):
            log.info("draining", extra={"worker": self._name, "jobs": len(self._runners)})
            self._send_join()
        if not self._runners:
            self._next_limit_check = now + LIMIT_CHECK_SECONDS
        elif now >= self._next_limit_check:
            start_cpu_seconds, runners = time.thread_time(), list(self._runners.values())
            limits.enforce_limits(runners, self._services.sessions, self._pool, self._memory_bytes, now)
            # Scale the interval with the check's CPU time, which grows with the process count.
            self._next_limit_check = now + max(
                LIMIT_CHECK_SECONDS, 50 * (time.thread_time() - start_cpu_seconds)
            )
        if now < self._next_heartbeat:
            return
        self._next_heartbeat = now + BEAT_SECONDS
        self._pool.replace_frozen_processes(now)
        if not self._pool.inventory:
            self._last_received_at = now
        elif now - self._last_received_at > self._absent_seconds:
            raise WorkerError(
                f"{_UNREACHABLE_MESSAGE}: gave up after {self._absent_seconds:g} s (absent_seconds)"
            )
        elif now - max(self._last_received_at, self._connected_at) > self._lease_seconds:
            log.warning(f"{_UNREACHABLE_MESSAGE}; reconnecting")
            self._rejoin_daemon()
        else:
            self._send_report(reports.Beat())
            if self._liveness_file and self._is_accepted and now - self._last_received_at < BEAT_SECONDS:
                with suppress(OSError):
                    self._liveness_file.touch()

    def _read_commands(self) -> None:
        self._last_received_at = time.monotonic()
        for header, frames in sockets.receive_messages(self._socket):
            command = self._parser.parse_message(header, frames)
            if isinstance(command, commands.Error) and not self._is_accepted:
                raise WorkerError(f"the daemon rejected this worker: {command.message}")
            if isinstance(command, commands.Error | commands.Rejoin):
                log.warning(
                    "rejoining",
                    extra={"cause": header.get("message", "this worker is not registered with the daemon")},
                )
                self._rejoin_daemon()
                return
            self._is_accepted, socket = True, self._socket
            self._execute_command(command)
            if socket.closed:
                return

    def _execute_command(self, command: commands.Command) -> None:
        match command:
            case commands.Load():
                # A cold worker's first job may be its only one, and may need no kernels.
                self._pool.request_kernels(
                    [JOB_KINDS[command.job.kind].engine_task] if self._has_loaded else []
                )
                self._has_loaded = True
                if command.execution not in self._runners:
                    self._runners[command.execution] = JobRunner(command, self._services)
                self._runners[command.execution].start_load(command)
            case commands.Release(execution, confirm):
                if runner := self._runners.pop(execution, None):
                    runner.release_resources()
                if confirm:
                    self._send_report(reports.Released(execution))
            case commands.Solve() | commands.Subtask() | commands.Verify() if (
                command.execution in self._runners
            ):
                self._runners[command.execution].start_task(command)
            case commands.Run() if command.execution in self._runners:
                self._runners[command.execution].switch_tasks(command)
            case commands.DropGoal(execution, goal) if execution in self._runners:
                self._runners[execution].drop_artifacts(goal)
            case commands.DropSolver(solver):
                self._services.sessions.drop_solvers(solver)
            case commands.ClearArtifacts():
                self._services.artifact_cache.clear()
            case commands.Chunk(sha256, offset):
                self._services.inputs.receive_chunk(sha256, offset, command.frames[0])

    def _rejoin_daemon(self) -> None:
        """Drop every job and join as a new worker. The daemon reschedules a lost worker's jobs."""
        if self._socket.closed:
            return
        self._poller.unregister(self._socket)
        self._socket.close()
        while self._runners:
            self._runners.popitem()[1].release_resources()
        self._services.sessions.drop_solvers(*self._services.sessions)
        self._services.artifact_cache.clear()
        self._outbox.discard_reports()
        self._connect_socket()
        self._send_join()

    def _connect_socket(self) -> None:
        self._is_accepted, self._connected_at = False, time.monotonic()
        self._socket = sockets.connect_socket(self._endpoint, self._key)
        self._poller.register(self._socket, zmq.POLLIN)

    def _send_join(self) -> None:
        if inventory := self._pool.inventory:
            join_message = reports.Join(
                self._cores, inventory.engines, inventory.broken, reports.TASK_PROTOCOL, self._name
            )
            join_message.local, join_message.draining, join_message.faults = (
                self._is_local,
                self._drain.draining,
                self._pool.faults,
            )
            join_message.waiting = [
                engine.name
                for engine in join_message.engines
                if engine.compiled and engine.enabled and engine.name not in inventory.loaded
            ]
            self._send_report(join_message)

    def _send_report(self, report: reports.Report) -> None:
        self._outbox.send_report(report, time.monotonic())

    def _transmit_report(self, report: reports.Report) -> None:
        if not self._socket.closed:
            sockets.send_parts(self._socket, encode_message(*to_wire(report)))
